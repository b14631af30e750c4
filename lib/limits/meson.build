keeper_sources += files(
  'cgroup1.c',
  'cgroup2.c',
  'fallback.c',
  'groups.c',
  'limiter.c',
)
