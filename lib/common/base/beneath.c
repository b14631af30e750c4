/* Opens paths in a tree that a command can change, where a link or ".." could lead out of it. */
#include "common/base/file.h"
#include "common/base/lookup_log.h"

#include <linux/openat2.h>
#include <sys/syscall.h>

/* Moves *path past its next component, which goes to `name`. If there is none, that is ".". */
static int take_component(const char **path, char name[NAME_MAX + 1])
{
    const char *start = *path + strspn(*path, "/");
    size_t length = strcspn(start, "/");
    if (length > NAME_MAX)
        return fail_with(ENAMETOOLONG);
    if (length == 0)
        snprintf(name, NAME_MAX + 1, ".");
    else
        snprintf(name, NAME_MAX + 1, "%.*s", (int)length, start);
    if (equal(name, ".."))
        return fail_with(EXDEV);
    *path = start + length;
    return 0;
}

/* O_PATH with O_NOFOLLOW opens a link itself. That is refused, unless `flags` asked for it. */
static int open_component(int dir, const char *name, int flags)
{
    struct stat status;
    cleanup_fd int fd = openat(dir, name, flags | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return -1;
    if (flags & O_NOFOLLOW)
        return fd_take(&fd);
    if (fstat(fd, &status) < 0 || S_ISLNK(status.st_mode))
        return fail_with(ELOOP);
    return fd_take(&fd);
}

/* One component at a time, for gVisor, which lacks openat2. */
static int open_without_links(int dir, const char *path, int flags)
{
    cleanup_fd int here = openat(dir, *path == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
    while (here >= 0) {
        char name[NAME_MAX + 1];
        if (take_component(&path, name) < 0)
            return -1;
        bool is_last = path[strspn(path, "/")] == '\0';
        if (is_last)
            return open_component(here, name, flags);
        cleanup_fd int parent = fd_take(&here);
        here = open_component(parent, name, O_PATH);
    }
    return -1;
}

int open_resolved(int dir, const char *path, int flags, uint64_t resolve)
{
    struct open_how how = {.flags = (unsigned)(flags | O_CLOEXEC), .resolve = resolve};
    bool only_looks = (flags & O_PATH) && !(resolve & RESOLVE_IN_ROOT);
    lookup_note(dir, path, only_looks ? LOOKUP_STATUS : LOOKUP_OTHER);
    int fd = (int)syscall(SYS_openat2, dir, path, &how, sizeof how);
    bool lacks_openat2 = fd < 0 && errno == ENOSYS;
    if (lacks_openat2 && (resolve & RESOLVE_NO_SYMLINKS))
        return open_without_links(dir, path, flags);
    return fd;
}

int open_beneath(int dir, const char *path, int flags)
{
    path += strspn(path, "/");
    if (!*path)
        path = ".";
    return open_resolved(dir, path, flags, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
}

int open_parent(int dir, const char *path, const char **name)
{
    char parent[PATH_MAX];
    const char *slash = strrchr(path, '/');
    size_t length = 0;
    *name = path;
    if (slash) {
        length = (size_t)(slash - path);
        *name = slash + 1;
    }
    if (length >= sizeof parent)
        return fail_with(ENAMETOOLONG);
    memcpy(parent, path, length);
    parent[length] = '\0';
    return open_beneath(dir, parent, O_PATH | O_DIRECTORY);
}
