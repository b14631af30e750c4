keeper_sources += files(
  'cgroup1.c',
  'cgroup2.c',
  'cpu_accounts.c',
  'fallback.c',
  'groups.c',
  'limiter.c',
  'memory_use.c',
)
