# What runs inside the sandbox.
init_sources = files(
  'apparmor_advice.c',
  'attach.c',
  'cpus.c',
  'descriptors.c',
  'file_draft.c',
  'file_jobs.c',
  'guards.c',
  'init.c',
  'loopback.c',
  'mount_api.c',
  'new_root.c',
  'old_mounts.c',
  'owner_map.c',
  'privileges.c',
  'program_path.c',
  'ruleset.c',
  'scope.c',
  'spawn.c',
  'stages.c',
  'userns.c',
)
init_code = static_library('init', init_sources, kwargs: internal)
