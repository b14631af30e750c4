project(
  'libsandbox', 'c',
  version: '0.2.0',
  license: 'MIT',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'],
)

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', language: 'c', native: true)
add_project_arguments('-D_GNU_SOURCE', language: 'c')
add_project_arguments(
  cc.get_supported_arguments(
    '-Wconversion', '-Wformat=2', '-Wimplicit-fallthrough', '-Wmissing-prototypes', '-Wshadow',
    '-Wstrict-prototypes', '-Wundef', '-Wvla', '-Wwrite-strings',
    '-Wno-format-nonliteral', '-Wno-missing-field-initializers',
    '-fstack-protector-strong', '-fstack-clash-protection', '-ffunction-sections', '-fdata-sections',
  ),
  language: 'c',
)
if get_option('optimization') not in ['0', 'plain'] and get_option('b_sanitize') == 'none'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now', '-Wl,--gc-sections', language: 'c')

json_c = dependency('json-c', version: '>= 0.15')
# Only Nettle's headers are needed: the library is loaded for the first digest or base64 text.
nettle = dependency('nettle', version: '>= 3.6').partial_dependency(compile_args: true)
threads = dependency('threads')

subdir('seccomp-profiles')
subdir('lib')
subdir('cli')
subdir('mcp')
subdir('man')
subdir('packaging')
if not get_option('tests').disabled() and not meson.is_subproject()
  subdir('tests')
endif
