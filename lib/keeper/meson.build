keeper_sources += files(
  'budget.c',
  'findings.c',
  'guest_runs.c',
  'memory_folders.c',
  'overlay.c',
  'protection.c',
  'pump.c',
  'runs.c',
  'sandbox.c',
  'serve.c',
  'streams.c',
  'violations.c',
)
