# The process that parses a command's network traffic. It calls only common/.
relay_filters = custom_target(
  input: relay_profiles,
  output: 'relay_filters.c',
  command: [make_filters, '--each', '@INPUT@'],
  capture: true,
)
relay_sources = files(
  'connection.c',
  'dial.c',
  'dns.c',
  'hello.c',
  'http_fields.c',
  'http_head.c',
  'lookup.c',
  'plain_http.c',
  'plain_reply.c',
  'plain_request.c',
  'record_rules.c',
  'relay.c',
  'relay_rights.c',
  'resolver.c',
  'tell_keeper.c',
  'tls_hello.c',
) + [relay_filters]
relay_code = static_library('relay', relay_sources, kwargs: internal)
