tier = {
  'caller': files('monitor_plan.c', 'payload.c'),
  'keeper': files(
    'bridge.c',
    'guest_runs.c',
    'link.c',
    'mirror/mirror_commit.c',
    'mirror/mirror_describe.c',
    'mirror/mirror_file.c',
    'mirror/mirror_known.c',
    'mirror/mirror_notes.c',
    'mirror/mirror_paths.c',
    'mirror/mirror_receive.c',
    'mirror/mirror_send.c',
    'mirror/mirror_stage.c',
    'monitor_log.c',
    'monitor_spawn.c',
    'tunnel.c',
  ),
}
guest_server_sources = files('server/no_resolver.c', 'server/sbx-guest.c')
