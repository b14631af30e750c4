/*
 * Gives a folder a mode with the setgid bit, for a command. The filter refuses that bit because it
 * cannot tell a folder from a program, and `chmod -R` passes it wherever a group shares a project.
 */
#include "common/base/file.h"
#include "keeper/keeper.h"
#include "keeper/stopped_paths.h"

static const struct chmod_shape {
    const char *name;
    int dir, path, mode, flags;
} shapes[] = {
    {"chmod", NO_ARGUMENT, 0, 1, NO_ARGUMENT},
    {"fchmod", 0, NO_ARGUMENT, 1, NO_ARGUMENT},
    {"fchmodat", 0, 1, 2, NO_ARGUMENT},
    {"fchmodat2", 0, 1, 2, 3},
};

/* The operator's profile may refuse the call for reasons of its own. */
static const struct chmod_shape *refused_only_for_setgid(const struct plan *plan, const char *name,
                                                         struct seccomp_data call)
{
    for (const struct chmod_shape *shape = shapes; shape < shapes + COUNT(shapes); shape++) {
        if (!equal(shape->name, name) || !(call.args[shape->mode] & S_ISGID))
            continue;
        call.args[shape->mode] &= ~(uint64_t)S_ISGID;
        return program_run(&plan->filter, &call) == SECCOMP_RET_ALLOW ? shape : NULL;
    }
    return NULL;
}

/* The C library names a descriptor in this way, where it must not follow a link. */
static void take_own_descriptor(struct stopped_path *path)
{
    const char *number = after(path->text, "/proc/self/fd/");
    if (!number || strspn(number, "0123456789") != strlen(number))
        return;
    path->dir = (int)strtol(number, NULL, 10);
    path->text[0] = '\0';
}

bool setgid_folder_serve(const struct plan *plan, int listener, const char *name,
                         const struct seccomp_notif *notice, int *answer)
{
    const struct chmod_shape *shape = refused_only_for_setgid(plan, name, notice->data);
    struct stopped_path path;
    struct stat status;
    char link[32];
    if (!shape || !stopped_path_read(notice, shape->dir, shape->path, &path))
        return false;
    bool stops_at_link =
        shape->flags != NO_ARGUMENT && (notice->data.args[shape->flags] & AT_SYMLINK_NOFOLLOW);
    take_own_descriptor(&path);
    cleanup_fd int folder = stopped_path_open(&path, path.text, stops_at_link ? O_NOFOLLOW : 0);
    if (folder < 0 || fstat(folder, &status) < 0 || !S_ISDIR(status.st_mode))
        return false;
    if (!stopped_call_waits(listener, notice))
        return false;
    snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
    act_as_command(&plan->identity);
    *answer = chmod(link, (mode_t)notice->data.args[shape->mode] & 07777) < 0 ? errno : 0;
    act_as_keeper(&plan->identity);
    return true;
}
