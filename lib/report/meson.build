caller_sources += files(
  'audit.c',
  'hints.c',
  'matcher.c',
  'record_file.c',
  'records.c',
  'redact.c',
  'report.c',
)
