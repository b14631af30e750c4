shared_sources += files(
  'proxy.c',
)
keeper_sources += files(
  'dial.c',
  'dns.c',
  'foreign.c',
  'hello.c',
  'link.c',
  'lookup.c',
  'relay.c',
  'resolver.c',
)
