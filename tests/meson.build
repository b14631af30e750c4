check = dependency('check', required: get_option('tests'))
libcap = dependency('libcap', required: get_option('tests'))
if not check.found() or not libcap.found()
  subdir_done()
endif

probe = executable('probe', 'probe.c', dependencies: libcap)
