# The process outside each sandbox.
keeper_sources = files(
  'budget.c',
  'findings.c',
  'init_process.c',
  'leftovers.c',
  'lifecycle.c',
  'limits/cgroup1.c',
  'limits/cgroup2.c',
  'limits/cpu_accounts.c',
  'limits/fallback.c',
  'limits/groups.c',
  'limits/limiter.c',
  'limits/memory_use.c',
  'listener.c',
  'loop.c',
  'memory_folders.c',
  'overlay_mount.c',
  'protection.c',
  'pump.c',
  'runs.c',
  'streams.c',
)
keeper_code = static_library('keeper', keeper_sources, kwargs: internal)
