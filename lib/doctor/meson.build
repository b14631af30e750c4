caller_sources += files(
  'doctor.c',
)
