profiles = files('default.json', 'strict.json')
profile_parts = files(
  'parts/no-setuid.json', 'parts/pairs-only.json', 'parts/quiet-chown.json', 'parts/stand-ins.json',
  'parts/learn.json', 'parts/nested-writes.json', 'parts/nesting.json', 'parts/no-openat2.json',
  'parts/shared-host.json', 'parts/tcp-only.json', 'parts/watch.json',
)
keeper_profiles = files('own/keeper.json', 'own/history.json')
relay_profiles = files('own/relay.json', 'own/relay-no-unix.json', 'own/relay-offline.json')
install_data(profiles, install_dir: get_option('datadir') / 'libsandbox/seccomp')
