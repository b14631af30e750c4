shared_sources += files(
  'proxy.c',
)
keeper_sources += files(
  'dial.c',
  'dns.c',
  'foreign.c',
  'hello.c',
  'http_head.c',
  'link.c',
  'lookup.c',
  'relay.c',
  'resolver.c',
)
