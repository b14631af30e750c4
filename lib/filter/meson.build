caller_sources += files(
  'filter.c',
)
