# Only its header is needed: the library is loaded for --http.
microhttpd = dependency('libmicrohttpd', version: '>= 0.9.74', required: get_option('http'))
mcp_includes = include_directories('.')
mcp_sources = files(
  'http/header_rules.c',
  'incoming.c',
  'json_span.c',
  'lines.c',
  'mcp_options.c',
  'protocol.c',
  'request.c',
  'revision.c',
  'rpc.c',
  'server.c',
  'server_clients.c',
  'server_name.c',
  'server_rounds.c',
  'stderr_log.c',
  'stdio.c',
  'transport.c',
  'wrap.c',
  'wrap/forward.c',
  'wrap/open_requests.c',
)
subdir('calls')
http_sources = files('http/no_http.c')
if microhttpd.found()
  http_sources = files(
    'http/admission.c',
    'http/exchange.c',
    'http/first_client.c',
    'http/http_daemon.c',
    'http/json_log.c',
    'http/metrics.c',
    'http/quotas.c',
    'http/readiness.c',
    'http/responses.c',
    'http/serve.c',
    'http/tokens.c',
  )
endif

sbx_mcp = executable(
  'sbx-mcp', 'sbx-mcp.c', mcp_sources, http_sources,
  include_directories: [mcp_includes, private_include],
  link_with: common_code,
  dependencies: [program_library, system_libraries, microhttpd.partial_dependency(compile_args: true)],
  install: true,
  install_rpath: program_rpath,
)
