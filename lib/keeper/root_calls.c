/*
 * apk creates a setuid program with its final mode, and its older releases call chroot for
 * each script, even to the root that it is in. The first is done without the bit, and the second
 * is nothing to do.
 */
#include "keeper/root_calls.h"

#include "common/base/file.h"
#include "common/base/path.h"

#include <sys/ioctl.h>

#define SPECIAL_BITS ((uint64_t)(S_ISUID | S_ISGID))

static int look(int file, struct statx *status)
{
    return statx(file, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, status);
}

bool is_in_writable_root(const struct plan *plan, const struct stopped_path *path, int file)
{
    struct statx of_file, of_root;
    if (!plan->root_layer)
        return false;
    cleanup_fd int root = stopped_path_open(path, "/", 0);
    if (root < 0 || look(root, &of_root) < 0 || look(file, &of_file) < 0)
        return false;
    return of_file.stx_mnt_id == of_root.stx_mnt_id;
}

static bool serve_chroot(int listener, const struct seccomp_notif *notice)
{
    struct seccomp_notif_resp success = {.id = notice->id};
    struct stopped_path path;
    if (!stopped_path_read(notice, NO_ARGUMENT, 0, &path) || !*path.text)
        return false;
    cleanup_fd int wanted = stopped_path_open(&path, path.text, O_DIRECTORY);
    cleanup_fd int root = stopped_path_open(&path, "/", 0);
    if (wanted < 0 || root < 0 || !fd_same_file(wanted, root))
        return false;
    return ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &success) == 0;
}

static int read_umask(pid_t pid, mode_t *mask)
{
    char path[32], text[512];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    if (file_read_short(AT_FDCWD, path, text, sizeof text) < 0)
        return -1;
    const char *line = strstr(text, "\nUmask:");
    if (!line)
        return -1;
    *mask = (mode_t)strtoul(after(line, "\nUmask:"), NULL, 8);
    return 0;
}

/* With O_EXCL the file is a new one, so the command gets nothing that it could not have made. */
static int create(const struct plan *plan, int folder, const char *name, int flags, mode_t mode)
{
    act_as_command(&plan->identity);
    cleanup_fd int file = openat(folder, name, flags | O_NOFOLLOW | O_CLOEXEC, 0600);
    bool is_made = file >= 0 && fchmod(file, mode) == 0;
    act_as_keeper(&plan->identity);
    if (!is_made)
        return -1;
    return fd_take(&file);
}

static bool serve_creation(const struct plan *plan, int listener,
                           const struct seccomp_notif *notice, int path_argument)
{
    cleanup_arena struct arena arena = {0};
    struct seccomp_data plain = notice->data;
    int flags = (int)plain.args[path_argument + 1];
    struct stopped_path path;
    mode_t mask;
    plain.args[path_argument + 2] &= ~SPECIAL_BITS;
    /* The operator's profile may refuse the call for reasons of its own. */
    if (program_run(&plan->filter, &plain) != SECCOMP_RET_ALLOW)
        return false;
    if ((flags & (O_CREAT | O_EXCL | O_PATH)) != (O_CREAT | O_EXCL))
        return false;
    if (!stopped_path_read(notice, path_argument > 0 ? 0 : NO_ARGUMENT, path_argument, &path))
        return false;
    cleanup_fd int folder = stopped_path_open(&path, path_parent(&arena, path.text), O_DIRECTORY);
    if (folder < 0 || arena.failed || !is_in_writable_root(plan, &path, folder))
        return false;
    if (read_umask((pid_t)notice->pid, &mask) < 0 || !stopped_call_waits(listener, notice))
        return false;
    mode_t mode = (mode_t)plain.args[path_argument + 2] & 01777 & ~mask;
    cleanup_fd int file = create(plan, folder, path_name(path.text), flags, mode);
    if (file < 0) {
        struct seccomp_notif_resp failure = {.id = notice->id, .error = -errno};
        return ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &failure) == 0;
    }
    struct seccomp_notif_addfd gift = {.id = notice->id,
                                       .flags = SECCOMP_ADDFD_FLAG_SEND,
                                       .srcfd = (unsigned)file,
                                       .newfd_flags = (unsigned)(flags & O_CLOEXEC)};
    return ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift) >= 0;
}

bool root_call_serve(const struct plan *plan, int listener, const char *name,
                     const struct seccomp_notif *notice)
{
    if (!plan->root_layer)
        return false;
    if (equal(name, "chroot"))
        return serve_chroot(listener, notice);
    if (equal(name, "open"))
        return serve_creation(plan, listener, notice, 0);
    if (equal(name, "openat"))
        return serve_creation(plan, listener, notice, 1);
    return false;
}
