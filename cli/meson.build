sbx_run = executable('sbx-run', 'sbx-run.c', dependencies: libsandbox_static_dep, install: true)
sbx_ctl = executable('sbx-ctl', 'sbx-ctl.c', dependencies: libsandbox_static_dep, install: true)
