install_man('sbx-run.1', 'sbx-mcp.1', 'sbx-ctl.1', 'libsandbox.3')
