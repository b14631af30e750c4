shared_sources += files(
  'environment.c',
  'rules.c',
)
caller_sources += files(
  'arguments.c',
  'file.c',
  'options.c',
  'policy.c',
  'recipes.c',
  'values.c',
)
