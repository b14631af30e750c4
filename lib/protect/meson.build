shared_sources += files(
  'glob.c',
  'protected.c',
)
