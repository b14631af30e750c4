# The tools, and the sessions and tasks that serve their calls.
mcp_sources += files('../arguments.c', '../results.c', '../sessions.c', '../tasks.c', '../tools.c')
