caller_sources += files(
  'host_program.c',
  'import.c',
  'pull.c',
  'store.c',
  'tool.c',
  'unpack.c',
  'vm.c',
)
