caller_sources += files(
  'apply.c',
  'changes.c',
  'diff.c',
  'hunks_binary.c',
  'hunks_text.c',
  'overlay.c',
  'survey.c',
)
