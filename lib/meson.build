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

# What the caller's side and the keeper both use.
shared_sources = [base_sources, compiler_sources, syscall_table, lists] + files(
  'base/channel.c', 'base/codec.c', 'base/process.c', 'base/units.c', 'base/watch.c',
  'host/git.c', 'host/own_groups.c',
  'net/proxy.c',
  'plan/plan.c', 'plan/root.c',
  'policy/environment.c', 'policy/rules.c',
  'wire/messages.c',
  'workspace/protected.c',
)
keeper_sources = files(
  'guest/bridge.c', 'guest/link.c', 'guest/log.c', 'guest/mirror_receive.c', 'guest/mirror_send.c',
  'guest/monitor.c', 'guest/tunnel.c',
  'inside/guards.c', 'inside/init.c', 'inside/landlock.c', 'inside/loopback.c',
  'inside/mount_api.c', 'inside/old_mounts.c', 'inside/privileges.c', 'inside/root.c', 'inside/scope.c',
  'inside/setup_in_gvisor.c', 'inside/setup_namespaces.c', 'inside/setup_shared_host.c',
  'inside/spawn.c', 'inside/userns.c',
  'keeper/budget.c', 'keeper/guest_runs.c', 'keeper/overlay.c', 'keeper/protection.c', 'keeper/pump.c',
  'keeper/runs.c', 'keeper/sandbox.c', 'keeper/serve.c', 'keeper/streams.c', 'keeper/violations.c',
  'limits/cgroup1.c', 'limits/cgroup2.c', 'limits/fallback.c', 'limits/groups.c',
  'limits/limiter.c',
  'net/dial.c', 'net/dns.c', 'net/foreign.c', 'net/hello.c', 'net/link.c', 'net/lookup.c',
  'net/relay.c', 'net/resolver.c',
  'tiers/fork.c', 'tiers/guest.c', 'tiers/jail.c', 'tiers/landlock.c', 'tiers/native.c',
)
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
  'caller-code', builtin_filters, embedded_agent, embedded_keeper,
  'base/dynamic.c', 'base/sha256.c', 'base/user.c',
  'doctor/doctor.c',
  'filter/filter.c',
  'host/placement.c', 'host/systemd.c',
  'image/import.c', 'image/pull.c', 'image/store.c', 'image/tool.c', 'image/unpack.c', 'image/vm.c',
  'plan/basis.c', 'plan/generated.c', 'plan/guest.c', 'plan/identity.c', 'plan/make.c',
  'plan/masks.c', 'plan/microvm.c', 'plan/no_mounts.c', 'plan/runsc.c', 'plan/tiers.c',
  'plan/toolchains.c', 'plan/user_mounts.c',
  'policy/arguments.c', 'policy/file.c', 'policy/options.c', 'policy/policy.c', 'policy/recipes.c',
  'policy/values.c',
  'setup/document.c', 'setup/hosts.c', 'setup/jsonc.c', 'setup/toml.c',
  'supervise/capture.c', 'supervise/command.c', 'supervise/describe.c', 'supervise/hints.c',
  'supervise/keeper_process.c', 'supervise/launch.c', 'supervise/library.c', 'supervise/overlay.c',
  'supervise/pool.c', 'supervise/process.c', 'supervise/records.c', 'supervise/report.c',
  'supervise/sandbox.c', 'supervise/script.c', 'supervise/spares.c',
  'workspace/apply.c', 'workspace/changes.c', 'workspace/diff.c', 'workspace/hunks_binary.c',
  'workspace/hunks_text.c', 'workspace/survey.c',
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
