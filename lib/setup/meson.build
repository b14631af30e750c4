caller_sources += files(
  'document.c',
  'hosts.c',
  'jsonc.c',
  'toml.c',
)
