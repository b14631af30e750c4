shared_sources += files(
  'plan.c',
  'root.c',
)
caller_sources += files(
  'basis.c',
  'generated.c',
  'guest.c',
  'identity.c',
  'index.c',
  'make.c',
  'masks.c',
  'microvm.c',
  'no_mounts.c',
  'runsc.c',
  'searched.c',
  'stores.c',
  'tiers.c',
  'toolchains.c',
  'user_mounts.c',
)
