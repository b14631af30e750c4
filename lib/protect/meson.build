shared_sources += files(
  'backups.c',
  'glob.c',
  'protected.c',
)
