caller_sources += files(
  'audit.c',
  'hints.c',
  'hints_files.c',
  'hints_programs.c',
  'matcher.c',
  'record_file.c',
  'records.c',
  'redact.c',
  'report.c',
  'screen.c',
  'stores.c',
  'violations.c',
)
