/* Chooses between cgroup v2, a scope from systemd, cgroup v1 and the fallback. */
#include "common/host/placement.h"

#include "caller/plan/systemd.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <sys/sysinfo.h>
#include <sys/xattr.h>

/* A v2 group that hands controllers down cannot hold processes, so they move into this leaf. */
#define LEAF "sbx.callers"
#define SCOPE_PATIENCE (10 * SECOND)
enum { MOVE_ROUNDS = 20 };

/* Only a real open shows what a security module, such as an outer Landlock, allows. */
static bool is_writable(struct arena *arena, const char *group)
{
    if (!group)
        return false;
    if (faccessat(AT_FDCWD, group, W_OK, AT_EACCESS) < 0)
        return false;
    cleanup_fd int members = open(path_join(arena, group, "cgroup.procs"), O_WRONLY | O_CLOEXEC);
    return members >= 0;
}

static bool is_systemd_unit(const char *name)
{
    return ends_with(name, ".scope") || ends_with(name, ".service") || ends_with(name, ".slice");
}

static bool has_mark(const char *group, const char *attribute)
{
    char mark;
    return getxattr(group, attribute, &mark, sizeof mark) == sizeof mark;
}

/* systemd would undo changes to a unit's group that it has not delegated. */
static bool may_arrange(const char *group)
{
    const char *name = path_name(group);
    if (!is_systemd_unit(name) || after(name, SCOPE_PREFIX))
        return true;
    return has_mark(group, "user.delegate") || has_mark(group, "trusted.delegate");
}

static void move_processes_to_leaf(struct arena *arena, const char *group)
{
    cleanup_buf struct buf pids = {0};
    const char *leaf = path_join(arena, group, LEAF);
    const char *destination = path_join(arena, leaf, "cgroup.procs");
    (void)mkdir(leaf, 0755);
    (void)file_read(AT_FDCWD, path_join(arena, group, "cgroup.procs"), &pids, 16 * MIB);
    char *at = pids.data;
    while (at) {
        long pid = strtol(at, &at, 10);
        if (pid <= 0)
            return;
        (void)file_printf(AT_FDCWD, destination, "%ld", pid);
    }
}

/* Lets the group's children use `controllers`. */
static bool hand_down(struct arena *arena, const char *group, const char *controllers)
{
    const char *control = path_join(arena, group, "cgroup.subtree_control");
    /* Processes that fork while they are being moved need another round. */
    for (int round = 0; round < MOVE_ROUNDS; round++) {
        if (file_printf(AT_FDCWD, control, "%s", controllers) == 0)
            return true;
        if (errno != EBUSY)
            return false;
        move_processes_to_leaf(arena, group);
    }
    return false;
}

/* Which controllers a list in a v2 group names. */
struct v2_controllers {
    bool memory_and_pids, cpu;
};

static struct v2_controllers read_controllers(struct arena *arena, const char *group,
                                              const char *file)
{
    char text[256];
    (void)file_read_short(AT_FDCWD, path_join(arena, group, file), text, sizeof text);
    strings names = strings_split(arena, text_trim(arena, text), ' ');
    return (struct v2_controllers){.memory_and_pids = strings_have(&names, "memory") &&
                                                      strings_have(&names, "pids"),
                                   .cpu = strings_have(&names, "cpu")};
}

/* Hands down what the group offers, if it may. Returns what its children have afterwards. */
static struct v2_controllers arrange(struct arena *arena, const char *group, bool offers_cpu)
{
    struct v2_controllers handed = read_controllers(arena, group, "cgroup.subtree_control");
    bool lacks_cpu = offers_cpu && !handed.cpu;
    if (handed.memory_and_pids && !lacks_cpu)
        return handed;
    if (!may_arrange(group))
        return handed;
    if (offers_cpu && hand_down(arena, group, "+memory +pids +cpu"))
        return (struct v2_controllers){.memory_and_pids = true, .cpu = true};
    if (handed.memory_and_pids)
        return handed;
    return (struct v2_controllers){.memory_and_pids = hand_down(arena, group, "+memory +pids")};
}

static bool try_v2(struct arena *arena, const char *group, struct placement *placement)
{
    if (equal(path_name(group), LEAF))
        group = path_parent(arena, group);
    if (!is_writable(arena, group))
        return false;
    struct v2_controllers offered = read_controllers(arena, group, "cgroup.controllers");
    if (!offered.memory_and_pids)
        return false;
    struct v2_controllers handed = arrange(arena, group, offered.cpu);
    if (!handed.memory_and_pids)
        return false;
    *placement = (struct placement){
        .enforcement = ENFORCE_CGROUP2, .parents = {group}, .lacks_cpu = !handed.cpu};
    return true;
}

/* systemd's reply only says that the job is queued. Returns the scope's group, or NULL. */
static const char *await_scope(struct arena *arena)
{
    uint64_t deadline = clock_now() + SCOPE_PATIENCE;
    while (clock_now() < deadline) {
        cleanup_arena struct arena scratch = {0};
        const char *group = own_groups_read(&scratch).v2;
        if (group && after(path_name(group), SCOPE_PREFIX))
            return arena_copy(arena, group);
        clock_sleep(MILLISECOND);
    }
    return NULL;
}

static void try_scope(struct arena *arena, struct placement *placement)
{
    cleanup_error sbx_error *error = NULL;
    if (systemd_request_scope(&error) < 0) {
        placement->obstacle =
            arena_printf(arena, "%s, and %s", placement->obstacle, error_message(error));
        return;
    }
    const char *group = await_scope(arena);
    if (!group || !try_v2(arena, group, placement))
        placement->obstacle = "systemd did not delegate the memory and pids controllers";
}

static bool try_v1(struct arena *arena, const struct own_groups *own, struct placement *placement)
{
    static const enum controller needed[] = {CG_MEMORY, CG_PIDS, CG_CPU, CG_CPUACCT};
    for (size_t i = 0; i < COUNT(needed); i++)
        if (!is_writable(arena, own->v1[needed[i]]))
            return false;
    *placement = (struct placement){.enforcement = ENFORCE_CGROUP1};
    memcpy(placement->parents, own->v1, sizeof own->v1);
    return true;
}

struct placement placement_find(struct arena *arena)
{
    struct own_groups own = own_groups_read(arena);
    struct placement placement = {.obstacle = "no cgroup is writable"};
    if (try_v1(arena, &own, &placement))
        return placement;
    /* A controller that a v1 hierarchy has is missing from v2. */
    if (!own.v2 || own.v1[CG_MEMORY])
        return placement;
    if (try_v2(arena, own.v2, &placement))
        return placement;
    /* A second scope would offer no more than the first. */
    if (!strstr(own.v2, "/" SCOPE_PREFIX))
        try_scope(arena, &placement);
    return placement;
}

/* The lowest of `least` and the numbers in `file` of a group and those above it. */
static uint64_t lowest_limit(struct arena *arena, const char *group, const char *file,
                             uint64_t least)
{
    for (; strlen(group) > 1; group = path_parent(arena, group)) {
        char text[4096];
        (void)file_read_short(AT_FDCWD, path_join(arena, group, file), text, sizeof text);
        uint64_t limit = keyed_number(text, "");
        if (limit)
            least = smaller(least, limit);
    }
    return least;
}

uint64_t placement_memory(void)
{
    cleanup_arena struct arena arena = {0};
    struct own_groups own = own_groups_read(&arena);
    struct sysinfo machine = {0};
    sysinfo(&machine);
    uint64_t installed = (uint64_t)machine.totalram * machine.mem_unit;
    if (own.v1[CG_MEMORY])
        return lowest_limit(&arena, own.v1[CG_MEMORY], "memory.limit_in_bytes", installed);
    if (own.v2)
        return lowest_limit(&arena, own.v2, "memory.max", installed);
    return installed;
}
