# sbx-unpack, which reads an image's archives with no rights. The library embeds it.
embedded_unpack = files('no_unpacker.c')
if libarchive.found()
  unpack_filter = custom_target(
    input: files('../../seccomp-profiles/own/unpack.json'),
    output: 'unpack_filter.c',
    command: [make_filters, '@INPUT@'],
    capture: true,
  )
  unpack = executable(
    'sbx-unpack', 'archive_reader.c', 'extract.c', 'sbx-unpack.c', 'unpack_confinement.c', unpack_filter,
    include_directories: private_include,
    link_with: [init_code, rights_code, common_code],
    dependencies: [
      libarchive.partial_dependency(compile_args: true), nettle, libcap, threads, cc.find_library('dl', required: false),
    ],
  )
  embedded_unpack = custom_target(
    input: unpack,
    output: 'embedded_unpack.c',
    command: [embed, '--strip', find_program('strip'), '@INPUT@'],
    capture: true,
  )
endif
