# How the three programs are linked to the library.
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
  'dependencies': program_library,
  'install': true,
  'install_rpath': program_rpath,
}
sbx_run = executable('sbx-run', 'sbx-run.c', kwargs: cli_program)
sbx_ctl = executable('sbx-ctl', 'sbx-ctl.c', kwargs: cli_program)
