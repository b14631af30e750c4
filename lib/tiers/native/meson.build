tier = {
  'runtimes': ['native'],
  'caller': files('native_plan.c'),
  'keeper': files('native_setup.c', 'native_start.c'),
}
