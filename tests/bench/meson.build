executable('floor', 'floor.c')
executable('caller', 'caller.c', dependencies: libsandbox_static_dep)
executable(
  'print-filter', 'print-filter.c',
  include_directories: private_include,
  link_with: library_parts,
  dependencies: system_libraries,
)
