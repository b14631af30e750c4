# Only its header is needed: the library is loaded for --http.
microhttpd = dependency('libmicrohttpd', version: '>= 0.9.74', required: get_option('http'))
mcp_includes = include_directories('.')
mcp_sources = files('http/rules.c', 'lines.c', 'options.c', 'protocol.c', 'rpc.c', 'stdio.c', 'waits.c', 'wrap.c')
subdir('calls')
http_sources = files('http/absent.c')
if microhttpd.found()
  http_sources = files('http/exchange.c', 'http/operations.c', 'http/serve.c', 'http/tokens.c')
endif

sbx_mcp = executable(
  'sbx-mcp', 'main.c', mcp_sources, http_sources,
  include_directories: mcp_includes,
  dependencies: [libsandbox_static_dep, microhttpd.partial_dependency(compile_args: true)],
  install: true,
)
