# Host set-up, images, VM building and the doctor.
admin_sources = files(
  'doctor.c',
  'hosts/document.c',
  'hosts/hosts.c',
  'hosts/jsonc.c',
  'hosts/replace.c',
  'hosts/toml.c',
  'images/import.c',
  'images/pull.c',
  'images/tool.c',
  'images/unpacker.c',
  'images/vm_prepare.c',
)
admin_code = static_library('admin', admin_sources, kwargs: internal)
