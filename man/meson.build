install_man('sbx-run.1', 'sbx-mcp.1', 'sbx-ctl.1', 'sbx-sh.1', 'sbx-policy.5', 'libsandbox.3')
