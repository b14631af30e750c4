# Only its header is needed: the library is loaded for --http.
microhttpd = dependency('libmicrohttpd', version: '>= 0.9.74', required: get_option('http'))
mcp_includes = include_directories('.')
mcp_sources = files(
  'http/rules.c', 'incoming.c', 'lines.c', 'log.c', 'options.c', 'printable.c', 'protocol.c', 
  'request.c', 'revision.c', 'rpc.c', 'server.c', 'server_rounds.c',
  'span.c', 'stdio.c', 'waits.c', 'wrap.c', 'wrap/forward.c', 'wrap/requests.c',
)
subdir('calls')
http_sources = files('http/absent.c')
if microhttpd.found()
  http_sources = files(
    'http/exchange.c', 'http/json_log.c', 'http/metrics.c', 'http/readiness.c',
    'http/responses.c', 'http/room.c', 'http/serve.c', 'http/tokens.c',
  )
endif

sbx_mcp = executable(
  'sbx-mcp', 'main.c', mcp_sources, http_sources,
  include_directories: [mcp_includes, private_include],
  link_with: common_code,  # For quoting and workers.
  dependencies: [libsandbox_static_dep, microhttpd.partial_dependency(compile_args: true)],
  install: true,
)
