sbx_run = executable('sbx-run', 'sbx-run.c', dependencies: libsandbox_static_dep, install: true)
