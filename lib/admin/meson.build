# Host set-up, images, VM building and the doctor.
admin_sources = files(
  'doctor.c',
  'hosts/document.c',
  'hosts/host_file.c',
  'hosts/hosts.c',
  'hosts/jsonc.c',
  'hosts/replace.c',
  'hosts/server_arguments.c',
  'hosts/toml.c',
  'hosts/toml_scanner.c',
  'images/import.c',
  'images/manifest.c',
  'images/pull.c',
  'images/tool.c',
  'images/unpacker.c',
  'images/vm_prepare.c',
)
admin_code = static_library('admin', admin_sources, kwargs: internal)
