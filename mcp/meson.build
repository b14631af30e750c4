# Only its header is needed: the library is loaded for --http.
microhttpd = dependency('libmicrohttpd', version: '>= 0.9.74', required: get_option('http'))
mcp_sources = files(
  'arguments.c', 'http/rules.c', 'lines.c', 'options.c', 'protocol.c', 'results.c', 'rpc.c',
  'sessions.c', 'stdio.c', 'tasks.c', 'tools.c', 'waits.c', 'wrap.c',
)
http_sources = files('http/absent.c')
if microhttpd.found()
  http_sources = files('http/exchange.c', 'http/operations.c', 'http/serve.c', 'http/tokens.c')
endif

sbx_mcp = executable(
  'sbx-mcp', 'main.c', mcp_sources, http_sources,
  dependencies: [libsandbox_static_dep, microhttpd.partial_dependency(compile_args: true)],
  install: true,
)
