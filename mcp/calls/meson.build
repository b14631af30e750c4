# The tools, and the sessions and tasks that serve their calls.
mcp_sources += files(
  'arguments.c',
  'cancel.c',
  'change_listing.c',
  'elicitation.c',
  'task_command.c',
  'queue.c',
  'results.c',
  'schedule.c',
  'sessions.c',
  'tasks.c',
  'tools.c',
)
