/* Reads a path from a stopped process, and follows it through that process's mounts. */
#include "keeper/stopped_paths.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/bpf/syscalls.h"

#include <linux/openat2.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

enum { SMALLEST_PAGE = 4096 };

/* It reads page by page, because the one after the string may not be mapped. */
bool stopped_path_read(const struct seccomp_notif *notice, int dir, int path,
                       struct stopped_path *out)
{
    out->pid = (pid_t)notice->pid;
    out->dir = dir == NO_ARGUMENT ? AT_FDCWD : (int)notice->data.args[dir];
    out->text[0] = '\0';
    if (path == NO_ARGUMENT)
        return true;
    uint64_t pointer = notice->data.args[path];
    if (notice->data.arch != abis[0].audit)
        pointer = (uint32_t)pointer;
    for (size_t length = 0; length < PATH_MAX;) {
        size_t size =
            smaller(SMALLEST_PAGE - (pointer + length) % SMALLEST_PAGE, PATH_MAX - length);
        struct iovec here = {out->text + length, size};
        struct iovec there = {(void *)(uintptr_t)(pointer + length), size};
        if (process_vm_readv(out->pid, &here, 1, &there, 1, 0) != (ssize_t)size)
            return false;
        if (memchr(out->text + length, '\0', size))
            return true;
        length += size;
    }
    return false;
}

static const char *link_to_start(struct arena *arena, const struct stopped_path *stopped)
{
    if (stopped->dir == AT_FDCWD)
        return arena_printf(arena, "/proc/%d/cwd", stopped->pid);
    return arena_printf(arena, "/proc/%d/fd/%d", stopped->pid, stopped->dir);
}

const char *stopped_path_whole(struct arena *arena, const struct stopped_path *stopped,
                               const char *path)
{
    if (*path == '/')
        return path;
    const char *start = path_link(arena, AT_FDCWD, link_to_start(arena, stopped));
    if (!start || *start != '/')
        return NULL;
    return path_join(arena, start, path);
}

static int open_from_start(struct arena *arena, const struct stopped_path *stopped,
                           const char *path, int flags)
{
    cleanup_fd int start = open(link_to_start(arena, stopped), O_PATH | O_CLOEXEC);
    if (start < 0)
        return fail_with(EBADF);
    if (!*path)
        return fd_take(&start);
    return open_resolved(start, path, O_PATH | flags, RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS);
}

int stopped_path_open(const struct stopped_path *stopped, const char *path, int flags)
{
    cleanup_arena struct arena arena = {0};
    if (*path != '/') {
        int fd = open_from_start(&arena, stopped, path, flags);
        if (fd >= 0 || errno != EXDEV)
            return fd;
    }
    const char *whole = stopped_path_whole(&arena, stopped, path);
    cleanup_fd int root =
        open(arena_printf(&arena, "/proc/%d/root", stopped->pid), O_PATH | O_CLOEXEC);
    if (!whole || root < 0 || arena.failed)
        return fail_with(EACCES);
    return open_resolved(root, whole, O_PATH | flags, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
}

bool stopped_call_waits(int listener, const struct seccomp_notif *notice)
{
    return ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &notice->id) == 0;
}

/* The keeper may switch to these because it keeps them as its saved ids: keeper_rights.c. */
static void act_as(uid_t uid, gid_t gid)
{
    int saved = errno;
    (void)setfsgid(gid);
    (void)setfsuid(uid);
    errno = saved;
}

void act_as_command(const struct identity *identity)
{
    if (identity->remapped)
        act_as(identity->host_uid, identity->host_gid);
}

void act_as_keeper(const struct identity *identity)
{
    if (identity->remapped)
        act_as(geteuid(), getegid());
}
