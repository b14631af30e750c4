caller_sources += files(
  'import.c',
  'pull.c',
  'store.c',
  'tool.c',
  'unpack.c',
  'vm.c',
)
