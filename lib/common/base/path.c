/* Joins, compares and resolves paths. */
#include "common/base/path.h"

#include "common/base/buf.h"
#include "common/base/lookup_log.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

const char *path_within(const char *path, const char *folder)
{
    if (equal(path, folder))
        return path + strlen(path);
    if (equal(folder, "/"))
        return path;
    const char *rest = after(path, folder);
    if (!rest || *rest != '/')
        return NULL;
    return rest;
}

bool path_below(const char *path, const char *folder)
{
    const char *rest = path_within(path, folder);
    return rest && *rest;
}

bool paths_overlap(const char *a, const char *b)
{
    return path_within(a, b) || path_within(b, a);
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return path;
    return slash + 1;
}

const char *path_parent(struct arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return "";
    if (slash == path)
        return "/";
    return arena_slice(arena, path, (size_t)(slash - path));
}

/* A start joins thousands of paths, and printf would take most of the time for its plan. */
const char *path_join(struct arena *arena, const char *folder, const char *rest)
{
    rest += strspn(rest, "/");
    char *path = arena_alloc(arena, strlen(folder) + 1 + strlen(rest) + 1);
    if (!path)
        return "";
    char *end = stpcpy(path, folder);
    bool lacks_slash = *folder && !ends_with(folder, "/");
    if (lacks_slash && *rest)
        end = stpcpy(end, "/");
    stpcpy(end, rest);
    return path;
}

static void drop_last_component(struct buf *path)
{
    const char *slash = strrchr(buf_text(path), '/');
    if (slash)
        buf_truncate(path, (size_t)(slash - path->data));
}

static void append_components(struct buf *out, const char *path)
{
    path += strspn(path, "/");
    while (*path) {
        size_t length = strcspn(path, "/");
        bool is_dot = length == 1 && *path == '.';
        bool is_dot_dot = length == 2 && after(path, "..");
        if (is_dot_dot) {
            drop_last_component(out);
        } else if (!is_dot) {
            buf_puts(out, "/");
            buf_add(out, path, length);
        }
        path += length;
        path += strspn(path, "/");
    }
}

const char *path_clean(struct arena *arena, const char *base, const char *path)
{
    cleanup_buf struct buf out = {0};
    if (*path != '/')
        append_components(&out, base);
    append_components(&out, path);
    if (out.failed)
        arena->failed = true;
    if (out.length == 0)
        return "/";
    return arena_copy(arena, out.data);
}

enum plain_path path_classify(const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    lookup_note(AT_FDCWD, path, LOOKUP_STATUS);
    if (*path != '/' || strstr(path, "/.."))
        return PATH_NOT_PLAIN;
    int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    if (fd < 0)
        return errno == ENOENT ? PATH_PLAIN_MISSING : PATH_NOT_PLAIN;
    close(fd);
    return PATH_PLAIN;
}

const char *path_real(struct arena *arena, const char *path)
{
    char real[PATH_MAX];
    enum plain_path plain = path_classify(path);
    if (plain == PATH_PLAIN)
        return path_clean(arena, "/", path);
    if (plain == PATH_PLAIN_MISSING)
        return NULL;
    if (sticky_error_if(!realpath(path, real)))
        return NULL;
    return arena_copy(arena, real);
}

const char *path_real_so_far(struct arena *arena, const char *path)
{
    for (const char *known = path; *known; known = path_parent(arena, known)) {
        const char *real = path_real(arena, known);
        if (real)
            return path_join(arena, real, path + strlen(known));
        if (equal(known, "/"))
            break;
    }
    return path;
}

const char *path_link(struct arena *arena, int dir, const char *path)
{
    char text[PATH_MAX];
    lookup_note(dir, path, LOOKUP_STATUS);
    ssize_t length = readlinkat(dir, path, text, sizeof text);
    if (sticky_error_if(length < 0))
        return NULL;
    return arena_slice(arena, text, (size_t)length);
}

const char *path_through_fd(struct arena *arena, int fd)
{
    return arena_printf(arena, "/proc/self/fd/%d", fd);
}

const char *path_of_fd(struct arena *arena, int fd)
{
    return path_link(arena, AT_FDCWD, path_through_fd(arena, fd));
}
