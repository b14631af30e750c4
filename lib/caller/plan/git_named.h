/* Shows the files and programs that the user's git settings name. */
#pragma once

#include "caller/plan/planner.h"

/* A path as git expands it on the host: absolute, or NULL if it is relative or starts "~NAME". */
const char *git_host_path(struct planner *planner, const char *value);
/* Anything else, such as /dev/null, is git's way to say "none". */
bool is_file_or_folder(const char *path);
/* Whether the way to the host's `path` leads through a folder that commands may have written. */
bool git_path_is_exposed(struct planner *planner, const char *path);
/* The path at which the mounts so far show the host's `path`, or NULL. */
const char *git_path_inside(struct planner *planner, const char *path);

/* Shows the host's file or folder, and sets *inside to its path there. A refusal is a shortfall. */
int git_show_file(struct planner *planner, const char *path, const char **inside);
/* Shows what the links in the host's folder of hooks lead to. Git skips a hook that is missing. */
int git_show_linked_hooks(struct planner *planner, const char *folder);
/* Shows the program that starts a command line, and nothing that its arguments name. */
int git_show_program(struct planner *planner, const char *command);

/* Says in the report that git will do without the host's `path`, and why. */
void git_note_missing(struct planner *planner, const char *path, const char *reason);
