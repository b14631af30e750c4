# What every process may use. It calls no other folder.
common_sources = files(
  'base/arena.c',
  'base/base64.c',
  'base/beneath.c',
  'base/buf.c',
  'base/channel.c',
  'base/codec.c',
  'base/dynamic.c',
  'base/error.c',
  'base/fd.c',
  'base/file.c',
  'base/folder.c',
  'base/json.c',
  'base/nettle_calls.c',
  'base/path.c',
  'base/proc.c',
  'base/quote.c',
  'base/random.c',
  'base/sha256.c',
  'base/spelling.c',
  'base/sticky_error.c',
  'base/text.c',
  'base/units.c',
  'base/user.c',
  'base/utf8.c',
  'base/watch.c',
  'base/worker.c',
  'bpf/program.c',
  'bpf/syscalls.c',
  'host/git.c',
  'host/own_groups.c',
  'host/route.c',
  'network/address.c',
  'network/host_rules.c',
  'network/proxy.c',
  'network/proxy_url.c',
  'network/sockets.c',
  'network/traffic.c',
  'plan/environment.c',
  'plan/plan.c',
  'plan/root_mounts.c',
  'protect/backups.c',
  'protect/git_settings.c',
  'protect/glob.c',
  'protect/protected.c',
  'protect/protected_names.c',
  'protect/protected_search.c',
  'protect/set_aside.c',
  'protect/tree_walk.c',
  'wire/messages.c',
)

# The syscall tables are made now, so that no run pays for them.
make_syscalls = executable(
  'make-syscalls', '../../tools/make-syscalls.c',
  dependencies: dependency('libseccomp', native: true),
  native: true,
)
syscall_table = custom_target(
  output: 'syscall_table.c',
  command: [make_syscalls, host_machine.cpu_family()],
  capture: true,
)
lists = custom_target(
  input: files(
    'data/credentials.txt', 'data/docker_flags.txt', 'data/git_settings.txt',
    'data/git_user_settings.txt', 'data/host_sets.txt',
    'data/protected.txt', 'data/prepare_vm.sh', 'data/root.txt', 'data/toolchains.json',
  ),
  output: 'lists.c',
  command: [embed, '@INPUT@'],
  capture: true,
)
common_sources += [syscall_table, lists]
common_code = static_library('common', common_sources, kwargs: internal)

rights_sources = files('host/rights.c')
rights_code = static_library('rights', rights_sources, kwargs: internal)
