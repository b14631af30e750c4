shared_sources += files(
  'messages.c',
)
