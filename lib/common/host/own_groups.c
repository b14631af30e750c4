/* Finds the caller's own cgroups in the file system. */
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/host/placement.h"

const char *const controller_names[CG_COUNT + 1] = {"memory", "pids", "cpu", "cpuacct", "cpuset"};

/* A line of /proc/self/mountinfo has at least ten fields. The last has the controllers. */
enum { FIELD_ROOT = 3, FIELD_MOUNT_POINT = 4, FIELDS_MIN = 10 };

static bool list_has(struct arena *arena, const char *list, const char *name)
{
    strings words = strings_split(arena, list, ',');
    return strings_have(&words, name);
}

/*
 * The caller's path in the v1 hierarchy of `controller`, or in v2 if that is "". Each line of
 * /proc/self/cgroup has the form NUMBER:CONTROLLERS:PATH.
 */
static const char *path_in(struct arena *arena, const strings *lines, const char *controller)
{
    each (line, *lines) {
        const char *colon = strchr(*line, ':');
        if (!colon)
            continue;
        const char *controllers = colon + 1;
        size_t length = strcspn(controllers, ":");
        if (controllers[length] != ':')
            continue;
        if (list_has(arena, arena_slice(arena, controllers, length), controller))
            return controllers + length + 1;
    }
    return NULL;
}

static bool is_octal_escape(const char *text)
{
    return *text == '\\' && strspn(text + 1, "01234567") >= 3;
}

/* The table of mounts writes a space, a tab, a newline and a backslash in octal, as "\134". */
static const char *unescaped(struct arena *arena, const char *field)
{
    char *plain = arena_alloc(arena, strlen(field) + 1);
    if (!plain)
        return "";
    for (char *out = plain; *field; out++) {
        if (is_octal_escape(field)) {
            *out = (char)((field[1] & 3) << 6 | (field[2] & 7) << 3 | (field[3] & 7));
            field += 4;
        } else {
            *out = *field;
            field++;
        }
    }
    return plain;
}

/*
 * The folder at which a mount shows the group `path`, or NULL. In a container, a mount's root is
 * often the caller's own group and not the hierarchy's.
 */
static const char *folder_of(struct arena *arena, const strings *mount, const char *path)
{
    /* Such a path lies outside the caller's cgroup namespace. */
    if (!path || after(path, "/.."))
        return NULL;
    const char *rest = path_within(path, unescaped(arena, mount->items[FIELD_ROOT]));
    if (!rest)
        return NULL;
    return path_join(arena, unescaped(arena, mount->items[FIELD_MOUNT_POINT]), rest);
}

static void look_in_v1_mount(struct arena *arena, const strings *mount, const strings *groups,
                             struct own_groups *own)
{
    const char *controllers = mount->items[mount->count - 1];
    for (size_t i = 0; i < CG_COUNT; i++)
        if (!own->v1[i] && list_has(arena, controllers, controller_names[i]))
            own->v1[i] = folder_of(arena, mount, path_in(arena, groups, controller_names[i]));
}

/* The fields of the line of `table` into which `place` points. */
static strings fields_around(struct arena *arena, const char *table, const char *place)
{
    const char *line = place;
    while (line > table && line[-1] != '\n')
        line--;
    return strings_split(arena, arena_slice(arena, line, strcspn(line, "\n")), ' ');
}

/* A host may have thousands of mounts, so only the lines of cgroups are taken apart. */
struct own_groups own_groups_parse(struct arena *arena, const char *groups, const char *mounts)
{
    static const char marker[] = " - cgroup";
    struct own_groups own = {0};
    strings lines = strings_split(arena, groups, '\n');
    for (const char *type = strstr(mounts, marker); type; type = strstr(type + 1, marker)) {
        strings mount = fields_around(arena, mounts, type);
        if (mount.count < FIELDS_MIN)
            continue;
        if (after(type, " - cgroup "))
            look_in_v1_mount(arena, &mount, &lines, &own);
        else if (after(type, " - cgroup2 ") && !own.v2)
            own.v2 = folder_of(arena, &mount, path_in(arena, &lines, ""));
    }
    return own;
}

/* A host without these files has no groups, but a lack of memory must not look like that. */
static int read_table(struct arena *arena, const char *path, struct buf *text, size_t limit)
{
    if (file_read(AT_FDCWD, path, text, limit) == 0)
        return 0;
    if (errno == ENOMEM)
        arena->failed = true;
    return -1;
}

struct own_groups own_groups_read(struct arena *arena)
{
    cleanup_buf struct buf groups = {0};
    cleanup_buf struct buf mounts = {0};
    if (read_table(arena, "/proc/self/cgroup", &groups, MIB) == 0)
        (void)read_table(arena, "/proc/self/mountinfo", &mounts, 64 * MIB);
    return own_groups_parse(arena, buf_text(&groups), buf_text(&mounts));
}
