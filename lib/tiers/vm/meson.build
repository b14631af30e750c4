tier = {
  'runtimes': ['qemu', 'firecracker'],
  'has_guest': true,
  'caller': files('cpu_features.c', 'firecracker_plan.c', 'qemu_plan.c', 'vm_files.c', 'vm_plan.c'),
  'keeper': files('jail.c', 'vm_guest.c', 'vm_start.c'),
  'uses': ['guest', 'native'],
}
