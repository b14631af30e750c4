/* Finds the caller's own cgroups in the file system. */
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/host/placement.h"

const char *const controller_names[CG_COUNT + 1] = {"memory", "pids", "cpu", "cpuacct", "cpuset"};

static bool list_has(struct arena *arena, const char *list, const char *name)
{
    strings words = strings_split(arena, list, ',');
    return strings_have(&words, name);
}

/* The caller's path in the v1 hierarchy of `controller`, or with "" in v2. */
static const char *path_in(struct arena *arena, const strings *lines, const char *controller)
{
    each (line, *lines) {
        const char *first = strchr(*line, ':'), *second = first ? strchr(first + 1, ':') : NULL;
        if (second && list_has(arena, arena_slice(arena, first + 1, (size_t)(second - first - 1)),
                               controller))
            return second + 1;
    }
    return NULL;
}

/* The table of mounts writes a space, a tab, a newline and a backslash in octal, as "\134". */
static const char *unescaped(struct arena *arena, const char *field)
{
    char *plain = arena_alloc(arena, strlen(field) + 1), *out = plain;
    for (; plain && *field; field++) {
        bool octal = *field == '\\' && strspn(field + 1, "01234567") >= 3;
        *out++ =
            (char)(octal ? (field[1] & 3) << 6 | (field[2] & 7) << 3 | (field[3] & 7) : *field);
        field += octal ? 3 : 0;
    }
    return plain ? plain : "";
}

/* In a container, a mount's root is often the caller's own group and not the hierarchy's. */
static void locate(struct arena *arena, const strings *mount, const char *path, const char **folder)
{
    enum { ROOT = 3, MOUNT_POINT };
    const char *rest = path && !after(path, "/..")
                           ? path_within(path, unescaped(arena, mount->items[ROOT]))
                           : NULL;
    if (rest && !*folder)
        *folder = path_join(arena, unescaped(arena, mount->items[MOUNT_POINT]), rest);
}

struct own_groups own_groups_parse(struct arena *arena, const char *groups, const char *mounts)
{
    struct own_groups own = {0};
    strings lines = strings_split(arena, groups, '\n');
    for (const char *type = mounts; (type = strstr(type, " - cgroup")); type++) {
        const char *start = type;
        while (start > mounts && start[-1] != '\n')
            start--;
        strings fields = strings_split(arena, arena_slice(arena, start, strcspn(start, "\n")), ' ');
        if (fields.count < 10)
            continue;
        if (after(type, " - cgroup2 "))
            locate(arena, &fields, path_in(arena, &lines, ""), &own.v2);
        for (size_t i = 0; after(type, " - cgroup ") && i < CG_COUNT; i++)
            if (list_has(arena, fields.items[fields.count - 1], controller_names[i]))
                locate(arena, &fields, path_in(arena, &lines, controller_names[i]), &own.v1[i]);
    }
    return own;
}

struct own_groups own_groups_read(struct arena *arena)
{
    cleanup_buf struct buf groups = {0};
    cleanup_buf struct buf mounts = {0};
    if (file_read(AT_FDCWD, "/proc/self/cgroup", &groups, MIB) < 0 ||
        file_read(AT_FDCWD, "/proc/self/mountinfo", &mounts, 64 * MIB) < 0)
        arena->failed |= errno == ENOMEM;
    return own_groups_parse(arena, buf_text(&groups), buf_text(&mounts));
}
