/*
 * Gives a folder a mode with the setgid bit, for a command. The filter refuses that bit because it
 * cannot tell a folder from a program, and `chmod -R` passes it wherever a group shares a project.
 * A file of a writable root gets its mode without the setuid and setgid bits: no mount here heeds
 * them, and a package that has such a program would otherwise not install.
 */
#include "common/base/file.h"
#include "keeper/keeper.h"
#include "keeper/root_calls.h"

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
    uint64_t bits = plan->root_layer ? S_ISUID | S_ISGID : S_ISGID;
    for (const struct chmod_shape *shape = shapes; shape < shapes + COUNT(shapes); shape++) {
        if (!equal(shape->name, name) || !(call.args[shape->mode] & bits))
            continue;
        call.args[shape->mode] &= ~bits;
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
    cleanup_fd int file = stopped_path_open(&path, path.text, stops_at_link ? O_NOFOLLOW : 0);
    if (file < 0 || fstat(file, &status) < 0)
        return false;
    mode_t mode = (mode_t)notice->data.args[shape->mode] & 07777;
    if (S_ISREG(status.st_mode) && is_in_writable_root(plan, &path, file))
        mode &= ~(mode_t)(S_ISUID | S_ISGID);
    else if (!S_ISDIR(status.st_mode) || (mode & S_ISUID))
        return false;
    if (!stopped_call_waits(listener, notice))
        return false;
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    act_as_command(&plan->identity);
    *answer = chmod(link, mode) < 0 ? errno : 0;
    act_as_keeper(&plan->identity);
    return true;
}
