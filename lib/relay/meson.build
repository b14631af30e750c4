# All that parses a command's network traffic.
relay_sources = files(
  'borrowed_socket.c',
  'connection.c',
  'dial.c',
  'dns.c',
  'hello.c',
  'http_head.c',
  'lookup.c',
  'relay.c',
  'resolver.c',
)
relay_code = static_library('relay', relay_sources, kwargs: internal)
