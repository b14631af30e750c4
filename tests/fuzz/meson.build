with_libfuzzer = '-fsanitize=fuzzer-no-link' in get_option('c_args')
foreach name, sources : {'library': files('library.c', 'requests.c'), 'mcp': files('mcp.c') + mcp_sources}
  fuzzer = executable(
    'fuzz-' + name, 'driver.c', sources,
    c_args: with_libfuzzer ? ['-DWITH_LIBFUZZER'] : [],
    link_args: with_libfuzzer ? ['-fsanitize=fuzzer'] : [],
    include_directories: [private_include, mcp_includes],
    link_with: library_parts + keeper_parts,
    dependencies: [system_libraries, libcap],
  )
  test('corpus-' + name, fuzzer, args: meson.current_source_dir() / 'corpus', suite: 'unit')
endforeach

# The property test of the VM's copies. It kills and fails the mirror from within these calls.
wrapped = []
foreach name : [
  'fdatasync', 'file_look', 'linkat', 'mkdirat', 'openat64', 'renameat', 'renameat2', 'symlinkat',
  'unlinkat', 'write',
]
  wrapped += '-Wl,--wrap=' + name
endforeach
test('mirror-properties', executable(
  'mirror-properties', '../mirror/edits.c', '../mirror/faults.c', '../mirror/main.c',
  link_args: wrapped,
  include_directories: private_include,
  link_with: keeper_parts,
  dependencies: [system_libraries, libcap],
), suite: 'unit', timeout: 600)
