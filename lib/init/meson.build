# What runs inside the sandbox.
init_sources = files(
  'cpus.c',
  'guards.c',
  'init.c',
  'loopback.c',
  'mount_api.c',
  'new_root.c',
  'old_mounts.c',
  'privileges.c',
  'ruleset.c',
  'scope.c',
  'spawn.c',
  'userns.c',
)
init_code = static_library('init', init_sources, kwargs: internal)
