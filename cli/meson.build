# How the programs are linked to the library.
program_library = libsandbox_static_dep
program_rpath = ''
if get_option('shared_programs')
  program_library = libsandbox_dep
  # An MCP host starts sbx-mcp without LD_LIBRARY_PATH. Below /usr the loader needs no help.
  if get_option('prefix') != '/usr'
    program_rpath = get_option('prefix') / get_option('libdir')
  endif
endif

cli_program = {
  'include_directories': private_include,
  'link_with': common_code,
  'dependencies': [program_library, system_libraries],
  'install': true,
  'install_rpath': program_rpath,
}
supervision = files('signals.c', 'supervise.c')
sbx_run = executable('sbx-run', 'sbx-run.c', 'named_run.c', supervision, kwargs: cli_program)
sbx_ctl = executable(
  'sbx-ctl', 'sbx-ctl.c', 'ask_terminal.c', 'changes_elsewhere.c', 'changes_verbs.c',
  'live_verbs.c', supervision,
  kwargs: cli_program,
)
# It starts for every command of an agent, so it links no more than the way to a live sandbox.
shell_link_args = []
if has_guest_server and not get_option('shared_programs') and get_option('b_sanitize') == 'none'
  shell_link_args = ['-static-pie']
endif
sbx_sh = executable(
  'sbx-sh', 'sbx-sh.c', 'agent_files.c', 'shell_arguments.c', 'signals.c',
  include_directories: private_include,
  link_with: common_code,
  link_args: shell_link_args,
  dependencies: json_c.partial_dependency(compile_args: true),
  install: true,
)
