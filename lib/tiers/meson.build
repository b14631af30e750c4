tier_caller_sources = files(
  'guest/monitor_plan.c',
  'guest/payload.c',
  'gvisor/gvisor_plan.c',
  'landlock/landlock_plan.c',
  'traits.c',
  'vm/vm_files.c',
  'vm/vm_plan.c',
)
tier_keeper_sources = files(
  'guest/bridge.c',
  'guest/guest_runs.c',
  'guest/link.c',
  'guest/mirror/mirror_commit.c',
  'guest/mirror/mirror_file.c',
  'guest/mirror/mirror_known.c',
  'guest/mirror/mirror_notes.c',
  'guest/mirror/mirror_receive.c',
  'guest/mirror/mirror_send.c',
  'guest/mirror/mirror_stage.c',
  'guest/mirror/mirror_words.c',
  'guest/monitor.c',
  'guest/monitor_log.c',
  'guest/monitor_start.c',
  'guest/tunnel.c',
  'gvisor/setup_in_gvisor.c',
  'landlock/landlock_start.c',
  'landlock/setup_shared_host.c',
  'native/native_start.c',
  'vm/jail.c',
)
tier_caller_code = static_library('tiers-caller', tier_caller_sources, kwargs: internal)
tier_keeper_code = static_library('tiers-keeper', tier_keeper_sources, kwargs: internal)
