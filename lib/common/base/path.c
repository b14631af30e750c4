/* Joins, compares and resolves paths. */
#include "common/base/path.h"

#include "common/base/buf.h"

const char *path_within(const char *path, const char *folder)
{
    if (equal(folder, "/"))
        return equal(path, "/") ? "" : path;
    const char *rest = after(path, folder);
    return rest && (*rest == '/' || !*rest) ? rest : NULL;
}

bool path_below(const char *path, const char *folder)
{
    const char *rest = path_within(path, folder);
    return rest && *rest;
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_parent(struct arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return "";
    return slash == path ? "/" : arena_slice(arena, path, (size_t)(slash - path));
}

const char *path_join(struct arena *arena, const char *folder, const char *rest)
{
    rest += strspn(rest, "/");
    bool joint = *rest && *folder && !ends_with(folder, "/");
    /* A start joins thousands of paths, and printf would take most of its planning. */
    char *path = arena_alloc(arena, strlen(folder) + 1 + strlen(rest) + 1);
    if (!path)
        return "";
    char *end = stpcpy(path, folder);
    if (joint)
        end = stpcpy(end, "/");
    stpcpy(end, rest);
    return path;
}

static void append_components(struct buf *out, const char *path)
{
    while (*(path += strspn(path, "/"))) {
        size_t length = strcspn(path, "/");
        if (length == 2 && after(path, "..")) {
            const char *slash = strrchr(buf_text(out), '/');
            buf_truncate(out, slash ? (size_t)(slash - out->data) : 0);
        } else if (length != 1 || *path != '.') {
            buf_puts(out, "/");
            buf_add(out, path, length);
        }
        path += length;
    }
}

const char *path_clean(struct arena *arena, const char *base, const char *path)
{
    cleanup_buf struct buf out = {0};
    if (*path != '/')
        append_components(&out, base);
    append_components(&out, path);
    arena->failed |= out.failed;
    return out.length ? arena_copy(arena, out.data) : "/";
}

const char *path_real(struct arena *arena, const char *path)
{
    char real[PATH_MAX];
    return sticky_error_if(!realpath(path, real)) ? NULL : arena_copy(arena, real);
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
    ssize_t length = readlinkat(dir, path, text, sizeof text);
    return sticky_error_if(length < 0) ? NULL : arena_slice(arena, text, (size_t)length);
}
