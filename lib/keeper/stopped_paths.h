/*
 * The paths that a stopped call names, as its process sees them. The process can change its own
 * copy afterwards, so a wall must act on the keeper's copy, and not let the call go on.
 */
#pragma once

#include "common/plan/plan.h"

enum { NO_ARGUMENT = -1 };

struct stopped_path {
    pid_t pid;
    int dir; /* The process's descriptor, or AT_FDCWD. */
    char text[PATH_MAX];
};

/* `dir` and `path` say which arguments those are. Returns false if the memory cannot be read. */
bool stopped_path_read(const struct seccomp_notif *notice, int dir, int path,
                       struct stopped_path *out);
/* The absolute form of `path`, which starts where the call's own does; or NULL. */
const char *stopped_path_whole(struct arena *arena, const struct stopped_path *stopped,
                               const char *path);
/* Opens `path` in the same way, with O_PATH. It cannot lead out of the process's root. */
int stopped_path_open(const struct stopped_path *stopped, const char *path, int flags);
/* Whether the call still waits. Otherwise its process's id may be another's by now. */
bool stopped_call_waits(int listener, const struct seccomp_notif *notice);

/* Root's keeper uses files with the command's ids and rights, until it turns back. */
void act_as_command(const struct identity *identity);
void act_as_keeper(const struct identity *identity);
