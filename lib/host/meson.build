shared_sources += files(
  'git.c',
  'own_groups.c',
  'route.c',
)
caller_sources += files(
  'placement.c',
  'systemd.c',
)
