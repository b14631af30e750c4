caller_sources += files(
  'capture.c',
  'command.c',
  'describe.c',
  'keeper_process.c',
  'launch.c',
  'library.c',
  'pool.c',
  'process.c',
  'sandbox.c',
  'script.c',
  'spares.c',
)
