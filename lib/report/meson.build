caller_sources += files(
  'hints.c',
  'records.c',
  'report.c',
)
