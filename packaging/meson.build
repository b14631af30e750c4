data = get_option('datadir')
foreach program : ['sbx-run', 'sbx-mcp', 'sbx-ctl']
  install_data('completions/sbx.bash', install_dir: data / 'bash-completion/completions', rename: program)
  install_data('completions/sbx.fish', install_dir: data / 'fish/vendor_completions.d', rename: program + '.fish')
endforeach
install_data('completions/sbx.zsh', install_dir: data / get_option('zsh_completions'), rename: '_sbx-tools')

configure_file(
  input: 'apparmor.in',
  output: 'sbx-tools',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: data / 'libsandbox/apparmor',
)
