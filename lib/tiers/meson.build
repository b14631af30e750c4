keeper_sources += files(
  'fork.c',
  'guest.c',
  'jail.c',
  'landlock.c',
  'native.c',
)
