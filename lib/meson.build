public_include = include_directories('include')
private_include = include_directories('.', 'include')

# Only libarchive's headers are needed: the library is loaded when an image is imported.
libarchive = dependency('libarchive', required: get_option('images'))
# The same goes for zlib and libgit2, which are loaded for a patch or a review.
cc.has_header('zlib.h', required: true)
has_libgit2 = cc.has_header('git2.h', required: get_option('diffs'))
# And for what the relay loads when it is to read requests.
has_interception = (
  cc.has_header('gnutls/x509.h', required: get_option('secrets'))
  and cc.has_header('http_parser.h', required: get_option('secrets'))
)
# libcap is linked statically where it can be: the guest server must be, and the keeper starts sooner.
libcap = dependency('libcap', static: true)
has_guest_server = get_option('guests').require(
  cc.links('int main(void) { return 0; }', args: '-static', dependencies: libcap, name: 'a static libc and libcap'),
  error_message: 'the guest server needs a static libc and a static libcap',
).allowed()
configure_file(
  output: 'config.h',
  configuration: {
    'SBX_BUILD_VERSION': '"@0@"'.format(meson.project_version()),
    'SBX_HAVE_GUEST_SERVER': has_guest_server.to_int(),
    'SBX_HAVE_INTERCEPTION': has_interception.to_int(),
    'SBX_HAVE_LIBGIT2': has_libgit2.to_int(),
  },
)

embed = find_program('../tools/embed.sh')
internal = {
  'include_directories': private_include,
  'dependencies': [nettle, json_c.partial_dependency(compile_args: true)],
  'gnu_symbol_visibility': 'hidden',
  'pic': true,
}

subdir('common')
subdir('caller')
subdir('init')
subdir('relay')
subdir('keeper')
subdir('admin')
subdir('unpack')

# Each folder's library, and those that it may call. The tiers add theirs.
boundaries = {
  'common': {'code': common_code, 'may_call': []},
  'rights': {'code': rights_code, 'may_call': ['common']},
  'init': {'code': init_code, 'may_call': ['rights', 'common']},
  'relay': {'code': relay_code, 'may_call': ['rights', 'common']},
  'keeper': {'code': keeper_code, 'may_call': ['init', 'rights', 'common']},
  'caller': {'code': caller_code, 'may_call': ['common']},
  'admin': {'code': admin_code, 'may_call': ['vm-caller', 'caller', 'common']},
}
subdir('tiers')

keeper_parts = [keeper_code, tiers_for_keeper, relay_code, init_code, rights_code, common_code]

# The guest server runs in any root, so it is static. No sanitizer can be, so then it is compiled apart.
embedded_guest = files('tiers/guest/no_server.c')
if has_guest_server
  plain = ['b_sanitize=none', 'b_coverage=false']
  guest_code = keeper_parts
  if get_option('b_sanitize') != 'none' or get_option('b_coverage')
    guest_code = static_library(
      'guest-code', keeper_sources, tier_keeper_sources, relay_sources, init_sources, rights_sources, common_sources,
      override_options: plain, kwargs: internal,
    )
  endif
  guest_server = executable(
    'sbx-guest', guest_server_sources,
    include_directories: private_include,
    link_with: guest_code,
    link_args: '-static-pie',
    dependencies: [threads, libcap],
    override_options: plain,
  )
  embedded_guest = custom_target(
    input: guest_server,
    output: 'embedded_guest.c',
    command: [embed, '--strip', find_program('strip'), '@INPUT@'],
    capture: true,
  )
endif

keeper = executable(
  'sbx-keeper', 'keeper/sbx-keeper.c',
  include_directories: private_include,
  link_with: keeper_parts,
  dependencies: [threads, libcap, cc.find_library('dl', required: false)],
)
embedded_keeper = custom_target(
  input: keeper,
  output: ['embedded_keeper.c'],
  command: [embed, '--strip', find_program('strip'), '@INPUT@'],
  capture: true,
)

embedded_code = static_library('embedded', embedded_guest, embedded_keeper, embedded_unpack, kwargs: internal)
library_parts = [admin_code, caller_code, tiers_for_caller, embedded_code, common_code]

system_libraries = [json_c, threads, cc.find_library('dl', required: false)]

libsandbox = shared_library(
  'sandbox',
  link_whole: library_parts,
  dependencies: system_libraries,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'libsandbox.map',
  link_depends: 'libsandbox.map',
  version: meson.project_version(),
  install: true,
)
libsandbox_static = custom_target(
  input: library_parts,
  output: ['libsandbox.a', 'libsandbox.o'],
  command: [
    find_program('../tools/archive.sh'), find_program('ld'), find_program('objcopy'),
    find_program('ar'), '@OUTPUT0@', '@OUTPUT1@', '@INPUT@',
  ],
  build_by_default: true,
  install: true,
  install_dir: [get_option('libdir'), false],
)

libsandbox_dep = declare_dependency(include_directories: public_include, link_with: libsandbox)
meson.override_dependency('libsandbox', libsandbox_dep)
# By default the programs link statically: they start sooner, and a copy of one works anywhere. They
# take the object, since for the archive Meson would have them search for libraries in ../lib.
libsandbox_static_dep = declare_dependency(
  include_directories: public_include,
  sources: libsandbox_static[1],
  dependencies: system_libraries,
)

install_headers('include/sandbox/sandbox.h', subdir: 'sandbox')
install_data('common/data/toolchains.json', install_dir: get_option('datadir') / 'libsandbox')
import('pkgconfig').generate(
  libsandbox,
  name: 'libsandbox',
  filebase: 'libsandbox',
  description: 'Run commands in a Linux sandbox, with no daemon',
  subdirs: '.',
  libraries_private: '-ljson-c',
)

# A call across a boundary must fail to link. So each folder is also linked on its own, with only
# the folders that it may call, and with nothing left out as unused.
foreach name, boundary : boundaries
  allowed = [embedded_code]
  foreach other : boundary['may_call']
    allowed += boundaries[other]['code']
  endforeach
  shared_library(
    'boundary-' + name, '../tools/boundary.c',
    link_whole: boundary['code'],
    link_with: allowed,
    link_args: '-Wl,--no-gc-sections',
    dependencies: [system_libraries, libcap.partial_dependency(link_args: true)],
    build_by_default: get_option('b_sanitize') == 'none' and not get_option('b_coverage'),
  )
endforeach
