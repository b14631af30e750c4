shared_sources += files(
  'channel.c',
  'codec.c',
  'process.c',
  'quote.c',
  'units.c',
  'watch.c',
  'worker.c',
)
caller_sources += files(
  'dynamic.c',
  'sha256.c',
  'user.c',
)
