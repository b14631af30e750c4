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
if has_interception
  relay_sources += files(
    'intercept/authority.c',
    'intercept/compression.c',
    'intercept/fill.c',
    'intercept/interceptor.c',
    'intercept/interceptor_start.c',
    'intercept/java_store.c',
    'intercept/libraries.c',
    'intercept/message_reader.c',
    'intercept/own_answers.c',
    'intercept/push_commands.c',
    'intercept/ranges.c',
    'intercept/request_flow.c',
    'intercept/request_head.c',
    'intercept/response_flow.c',
    'intercept/scrub.c',
    'intercept/side.c',
    'intercept/websocket.c',
  )
else
  relay_sources += files('no_interceptor.c')
endif
relay_code = static_library('relay', relay_sources, kwargs: internal)
