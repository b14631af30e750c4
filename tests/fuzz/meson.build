with_libfuzzer = '-fsanitize=fuzzer-no-link' in get_option('c_args')
foreach name, sources : {'library': files('library.c'), 'mcp': files('mcp.c') + mcp_sources}
  fuzzer = executable(
    'fuzz-' + name, 'driver.c', sources,
    c_args: with_libfuzzer ? ['-DWITH_LIBFUZZER'] : [],
    link_args: with_libfuzzer ? ['-fsanitize=fuzzer'] : [],
    include_directories: [private_include, mcp_includes],
    link_with: [caller_code, keeper_code, shared_code],
    dependencies: system_libraries,
  )
  test('corpus-' + name, fuzzer, args: meson.current_source_dir() / 'corpus', suite: 'unit')
endforeach
