shared_sources += files(
  'protected.c',
)
