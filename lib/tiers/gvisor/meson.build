tier = {
  'runtimes': ['runsc'],
  'has_guest': true,
  'caller': files('gvisor_bundle.c', 'gvisor_plan.c'),
  'keeper': files('gvisor_guest.c', 'gvisor_log.c', 'gvisor_start.c'),
  'uses': ['guest', 'native'],
}
