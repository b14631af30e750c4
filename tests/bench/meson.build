executable('floor', 'floor.c')
executable('caller', 'caller.c', dependencies: libsandbox_static_dep)
executable(
  'print-filter', 'print-filter.c',
  include_directories: private_include,
  link_with: [caller_code, shared_code],
  dependencies: system_libraries,
)
