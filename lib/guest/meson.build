keeper_sources += files(
  'bridge.c',
  'link.c',
  'log.c',
  'mirror_receive.c',
  'mirror_send.c',
  'monitor.c',
  'tunnel.c',
)
