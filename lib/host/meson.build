shared_sources += files(
  'git.c',
  'own_groups.c',
)
caller_sources += files(
  'placement.c',
  'systemd.c',
)
