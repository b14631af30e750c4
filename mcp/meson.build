sbx_mcp = executable(
  'sbx-mcp',
  'arguments.c', 'lines.c', 'main.c', 'protocol.c', 'results.c', 'rpc.c', 'sessions.c', 'tasks.c',
  'tools.c', 'transport.c', 'wrap.c',
  dependencies: libsandbox_static_dep,
  install: true,
)
