/* Finds the programs that sbx runs on the host. None may come from where a command can write. */
#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"

#define SYSTEM_PATH "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"

/*
 * The first of `places` that the kernel would pass on its way to the absolute `path`, with every
 * link followed, or NULL. Whoever can write there chooses what the path leads to.
 */
const char *place_on_the_way(struct arena *arena, const char *path, const strings *places);

bool is_program(const char *path);

/*
 * The real path of the first `name` in the absolute folders of `search`, a list like the PATH.
 * Fails with ENOENT if there is none, and with EPERM if the way to it passes one of `places`.
 */
const char *host_program_find(struct arena *arena, const char *name, const char *search,
                              const strings *places, sbx_error **err);

/* The first absolute folder of `search` that has the program, or NULL. It checks nothing more. */
const char *program_folder(struct arena *arena, const char *name, const char *search);

/* The home and the folders above it hold the user's own programs, and are no project. */
bool may_be_project(const char *folder, const char *home);
/* Whether the folder is the top of a package or a project, by the files that mark one. */
bool is_package(struct arena *arena, const char *folder);
/* With no policy at hand, the project around the current folder is the likely workspace. */
strings likely_workspaces(struct arena *arena);
/* SYSTEM_PATH, then the absolute folders of the caller's PATH that pass none of `places`. */
const char *trusted_path(struct arena *arena, const strings *places);
