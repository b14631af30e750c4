tier = {
  'runtimes': ['landlock'],
  'caller': files('landlock_plan.c'),
  'keeper': files('landlock_setup.c', 'landlock_start.c'),
}
