caller_sources += files(
  'document.c',
  'hosts.c',
  'jsonc.c',
  'replace.c',
  'toml.c',
)
