public_include = include_directories('include')
private_include = include_directories('.', 'include')

# Only libarchive's headers are needed: the library is loaded when an image is imported.
libarchive = dependency('libarchive', required: get_option('images'))
has_agent = get_option('guests').require(
  cc.links('int main(void) { return 0; }', args: '-static', name: 'a static libc'),
  error_message: 'the guest agent needs a static libc',
).allowed()
configure_file(
  output: 'config.h',
  configuration: {
    'SBX_BUILD_VERSION': '"@0@"'.format(meson.project_version()),
    'SBX_DATA_FOLDER': '"@0@"'.format(get_option('prefix') / get_option('datadir') / 'libsandbox'),
    'SBX_HAVE_AGENT': has_agent.to_int(),
    'SBX_HAVE_LIBARCHIVE': libarchive.found().to_int(),
  },
)

base_sources = files(
  'base/arena.c', 'base/buf.c', 'base/doubt.c', 'base/error.c', 'base/file.c', 'base/folder.c', 'base/json.c', 'base/path.c',
  'base/random.c', 'base/text.c',
)
compiler_sources = files('filter/compile.c', 'filter/profile.c', 'filter/program.c', 'filter/syscalls.c')

# The syscall tables and the built-in filters are made now, so that no run pays for them.
make_syscalls = executable(
  'make-syscalls', '../tools/make-syscalls.c',
  dependencies: dependency('libseccomp', native: true),
  native: true,
)
syscall_table = custom_target(
  output: 'syscall_table.c',
  command: [make_syscalls, host_machine.cpu_family()],
  capture: true,
)
make_filters = executable(
  'make-filters', '../tools/make-filters.c', base_sources, compiler_sources, syscall_table,
  include_directories: private_include,
  dependencies: dependency('json-c', native: true),
  native: true,
)
builtin_filters = custom_target(
  input: profiles + profile_parts,
  output: 'builtin_filters.c',
  command: [make_filters, '@INPUT@'],
  capture: true,
)

embed = find_program('../tools/embed.sh')
lists = custom_target(
  input: files(
    'data/credentials.txt', 'data/docker_flags.txt', 'data/host_sets.txt', 'data/protected.txt',
    'data/prepare_vm.sh', 'data/root.txt', 'data/toolchains.json',
  ),
  output: 'lists.c',
  command: [embed, '@INPUT@'],
  capture: true,
)

internal = {
  'include_directories': private_include,
  'dependencies': [json_c.partial_dependency(compile_args: true), libarchive.partial_dependency(compile_args: true)],
  'gnu_symbol_visibility': 'hidden',
  'pic': true,
}

# Each folder adds its files to these: for the caller's side, for the keeper, and for both.
shared_sources = [base_sources, compiler_sources, syscall_table, lists]
keeper_sources = []
caller_sources = []
subdir('base')
subdir('doctor')
subdir('filter')
subdir('guest')
subdir('host')
subdir('image')
subdir('inside')
subdir('keeper')
subdir('limits')
subdir('net')
subdir('plan')
subdir('policy')
subdir('protect')
subdir('report')
subdir('setup')
subdir('supervise')
subdir('tiers')
subdir('wire')
subdir('workspace')

shared_code = static_library('shared-code', shared_sources, kwargs: internal)
keeper_code = static_library('keeper-code', keeper_sources, kwargs: internal)

# The agent runs in any root, so it is static. No sanitizer can be, so then it is compiled apart.
embedded_agent = files('agent/absent.c')
if has_agent
  plain = ['b_sanitize=none', 'b_coverage=false']
  agent_code = [keeper_code, shared_code]
  if get_option('b_sanitize') != 'none' or get_option('b_coverage')
    agent_code = static_library(
      'agent-code', keeper_sources, shared_sources, override_options: plain, kwargs: internal,
    )
  endif
  agent = executable(
    'sbx-agent', 'agent/boot.c', 'agent/main.c', 'agent/no_resolver.c',
    include_directories: private_include,
    link_with: agent_code,
    link_args: '-static-pie',
    dependencies: threads,
    override_options: plain,
  )
  embedded_agent = custom_target(
    input: agent,
    output: 'embedded_agent.c',
    command: [embed, '--strip', find_program('strip'), '@INPUT@'],
    capture: true,
  )
endif

keeper = executable(
  'sbx-keeper', 'keeper/main.c',
  include_directories: private_include,
  link_with: [keeper_code, shared_code],
  dependencies: threads,
)
embedded_keeper = custom_target(
  input: keeper,
  output: ['embedded_keeper.c'],
  command: [embed, '--strip', find_program('strip'), '@INPUT@'],
  capture: true,
)

caller_code = static_library(
  'caller-code', caller_sources, builtin_filters, embedded_agent, embedded_keeper,
  kwargs: internal,
)

system_libraries = [json_c, threads, cc.find_library('dl', required: false)]

libsandbox = shared_library(
  'sandbox',
  link_whole: [caller_code, shared_code],
  dependencies: system_libraries,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'libsandbox.map',
  link_depends: 'libsandbox.map',
  version: meson.project_version(),
  install: true,
)
libsandbox_static = custom_target(
  input: [caller_code, shared_code],
  output: ['libsandbox.a', 'libsandbox.o'],
  command: [
    find_program('../tools/archive.sh'), find_program('ld'), find_program('objcopy'),
    find_program('ar'), '@OUTPUT0@', '@OUTPUT1@', '@INPUT@',
  ],
  build_by_default: true,
  install: true,
  install_dir: [get_option('libdir'), false],
)

libsandbox_dep = declare_dependency(include_directories: public_include, link_with: libsandbox)
meson.override_dependency('libsandbox', libsandbox_dep)
# The programs link statically: they start sooner, and a copy of one works anywhere. They take the
# object, since for the archive Meson would have them search for libraries in ../lib.
libsandbox_static_dep = declare_dependency(
  include_directories: public_include,
  sources: libsandbox_static[1],
  dependencies: system_libraries,
)

install_headers('include/sandbox/sandbox.h', subdir: 'sandbox')
install_data('data/toolchains.json', install_dir: get_option('datadir') / 'libsandbox')
import('pkgconfig').generate(
  libsandbox,
  name: 'libsandbox',
  filebase: 'libsandbox',
  description: 'Run commands in a Linux sandbox, with no daemon',
  subdirs: '.',
  libraries_private: '-ljson-c',
)
