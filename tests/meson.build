check = dependency('check', required: get_option('tests'))
if not check.found()
  subdir_done()
endif

# A sanitizer's own memory and threads would spoil what the probe measures.
probe = executable('probe', 'probe.c', dependencies: libcap, override_options: 'b_sanitize=none')
executable('inject', 'inject.c')
shared_module('failing-malloc', 'failing-malloc.c', name_prefix: '', override_options: 'b_sanitize=none')
shared_module('hostile-archive', 'hostile-archive.c', name_prefix: '', override_options: 'b_sanitize=none')
foreach name : ['run', 'event-loop', 'files', 'judge', 'live', 'steps', 'image', 'secret', 'ask']
  executable('example-' + name, '../examples' / name + '.c', dependencies: libsandbox_dep)
endforeach
subdir('bench')
subdir('fuzz')

test('libseccomp', executable(
  'libseccomp-tests', 'unit/main.c', 'unit/reference_filter.c', 'unit/test_filter_libseccomp.c',
  c_args: '-DSOURCE_DIR="@0@"'.format(meson.project_source_root()),
  include_directories: private_include,
  link_with: [caller_code, common_code],
  dependencies: [check, system_libraries, dependency('libseccomp')],
), suite: 'unit', timeout: 300)

test('unit', executable(
  'unit-tests', 'unit/main.c', 'unit/test_embedded.c', 'unit/test_filter.c', 'unit/test_keeper_filter.c',
  'unit/test_net.c', 'unit/test_parsers.c', 'unit/test_plain_http.c', 'unit/test_protect_formats.c', 'unit/test_vm.c',
  c_args: '-DSOURCE_DIR="@0@"'.format(meson.project_source_root()),
  include_directories: private_include,
  link_with: library_parts + keeper_parts,
  dependencies: [check, system_libraries, libcap, dependency('libseccomp')],
), suite: 'unit', timeout: 300)

if has_interception
  test('intercept', executable(
    'intercept-tests', 'unit/main.c', 'unit/test_intercept.c', 'fuzz/requests.c',
    c_args: '-DSOURCE_DIR="@0@"'.format(meson.project_source_root()),
    include_directories: private_include,
    link_with: [relay_code, common_code],
    dependencies: [check, system_libraries],
  ), suite: 'unit', timeout: 300)
endif

test('plan', executable(
  'plan-tests', 'unit/main.c', 'unit/running.c', 'unit/test_ledger.c', 'unit/test_plan.c',
  include_directories: private_include,
  link_with: library_parts,
  dependencies: [check, system_libraries],
), suite: 'unit', timeout: 300)

test('relay', executable(
  'relay-tests', 'unit/main.c', 'unit/test_relay.c', relay_filters,
  c_args: '-DKEEPER_PATH="@0@"'.format(keeper.full_path()),
  include_directories: private_include,
  link_with: [keeper_code, common_code],
  dependencies: check,
), depends: keeper, suite: 'unit', timeout: 300)

library_tests = files(
  'unit/main.c',
  'unit/running.c',
  'unit/test_admin.c',
  'unit/test_agent_tools.c',
  'unit/test_commands.c',
  'unit/test_library.c',
  'unit/test_live.c',
  'unit/test_pending_changes.c',
  'unit/test_policies.c',
  'unit/test_pools.c',
  'unit/test_processes.c',
  'unit/test_reports.c',
  'unit/test_sessions.c',
  'unit/test_steps.c',
)
foreach kind, library : {'shared': libsandbox_dep, 'static': libsandbox_static_dep}
  test('library-' + kind, executable(
    'library-tests-' + kind, library_tests,
    include_directories: private_include,
    dependencies: [check, threads, library],
  ), suite: ['unit', 'threads'], timeout: 300)
endforeach

pytest = find_program('pytest-3', 'pytest', required: false)
if pytest.found()
  # The two lanes run side by side. conftest.py says which cases are in the second.
  lanes = {'system': ['not second_lane', '54321'], 'system-second-lane': ['second_lane', '54322']}
  foreach name, lane : lanes
    test(
      name, pytest,
      args: ['-q', 'system', '-m', lane[0]],
      workdir: meson.current_source_dir(),
      env: {'SBX_BUILD': meson.project_build_root(), 'SBX_TEST_UID': lane[1], 'PYTHONDONTWRITEBYTECODE': '1'},
      depends: [sbx_run, sbx_ctl, sbx_sh, sbx_mcp, probe],
      timeout: 2400,
    )
  endforeach
endif
