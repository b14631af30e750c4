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

/* Only a real open shows what a security module, such as an outer Landlock, allows. */
static bool writable(struct arena *arena, const char *group)
{
    cleanup_fd int members =
        group && faccessat(AT_FDCWD, group, W_OK, AT_EACCESS) == 0
            ? open(path_join(arena, group, "cgroup.procs"), O_WRONLY | O_CLOEXEC)
            : -1;
    return members >= 0;
}

static strings read_words(struct arena *arena, const char *group, const char *file)
{
    char text[256];
    (void)file_read_short(AT_FDCWD, path_join(arena, group, file), text, sizeof text);
    return strings_split(arena, text_trim(arena, text), ' ');
}

/* systemd would undo changes to a unit's group that it has not delegated. */
static bool ours_to_arrange(const char *group)
{
    const char *name = path_name(group);
    char mark;
    bool unit =
        ends_with(name, ".scope") || ends_with(name, ".service") || ends_with(name, ".slice");
    return !unit || after(name, SCOPE_PREFIX) || getxattr(group, "user.delegate", &mark, 1) == 1 ||
           getxattr(group, "trusted.delegate", &mark, 1) == 1;
}

static void move_processes_to_leaf(struct arena *arena, const char *group)
{
    cleanup_buf struct buf pids = {0};
    const char *leaf = path_join(arena, group, LEAF);
    const char *destination = path_join(arena, leaf, "cgroup.procs");
    (void)mkdir(leaf, 0755);
    (void)file_read(AT_FDCWD, path_join(arena, group, "cgroup.procs"), &pids, 16 * MIB);
    char *at = pids.data;
    for (long pid; at && (pid = strtol(at, &at, 10)) > 0;)
        (void)file_printf(AT_FDCWD, destination, "%ld", pid);
}

static bool hand_down(struct arena *arena, const char *group, bool cpu)
{
    const char *control = path_join(arena, group, "cgroup.subtree_control");
    /* Processes that fork while they are being moved need another round. */
    for (int round = 0; round < 20; round++) {
        if (file_printf(AT_FDCWD, control, "+memory +pids%s", cpu ? " +cpu" : "") == 0)
            return true;
        if (errno != EBUSY)
            return false;
        move_processes_to_leaf(arena, group);
    }
    return false;
}

static bool try_v2(struct arena *arena, const char *group, struct placement *placement)
{
    if (equal(path_name(group), LEAF))
        group = path_parent(arena, group);
    if (!writable(arena, group))
        return false;
    strings offered = read_words(arena, group, "cgroup.controllers");
    strings handed = read_words(arena, group, "cgroup.subtree_control");
    if (!strings_have(&offered, "memory") || !strings_have(&offered, "pids"))
        return false;
    bool cpu = strings_have(&handed, "cpu");
    bool ready = strings_have(&handed, "memory") && strings_have(&handed, "pids");
    if ((!ready || (!cpu && strings_have(&offered, "cpu"))) && ours_to_arrange(group)) {
        cpu = strings_have(&offered, "cpu") && hand_down(arena, group, true);
        ready = ready || cpu || hand_down(arena, group, false);
    }
    if (ready)
        *placement = (struct placement){ENFORCE_CGROUP2, {group}, !cpu, NULL};
    return ready;
}

static bool try_scope(struct arena *arena, struct placement *placement)
{
    cleanup_error sbx_error *error = NULL;
    if (systemd_request_scope(&error) < 0) {
        placement->obstacle =
            arena_printf(arena, "%s, and %s", placement->obstacle, error_message(error));
        return false;
    }
    /* The reply only says that the job is queued. */
    for (uint64_t deadline = clock_now() + 10 * SECOND; clock_now() < deadline;) {
        cleanup_arena struct arena scratch = {0};
        const char *group = own_groups_read(&scratch).v2;
        if (group && after(path_name(group), SCOPE_PREFIX)) {
            if (try_v2(arena, arena_copy(arena, group), placement))
                return true;
            break;
        }
        clock_sleep(MILLISECOND);
    }
    placement->obstacle = "systemd did not delegate the memory and pids controllers";
    return false;
}

struct placement placement_find(struct arena *arena)
{
    struct own_groups own = own_groups_read(arena);
    struct placement placement = {.obstacle = "no cgroup is writable"};
    if (writable(arena, own.v1[CG_MEMORY]) && writable(arena, own.v1[CG_PIDS]) &&
        writable(arena, own.v1[CG_CPU]) && writable(arena, own.v1[CG_CPUACCT])) {
        placement = (struct placement){.enforcement = ENFORCE_CGROUP1};
        memcpy(placement.parents, own.v1, sizeof own.v1);
    } else if (own.v2 && !own.v1[CG_MEMORY] && !try_v2(arena, own.v2, &placement) &&
               !strstr(own.v2, "/" SCOPE_PREFIX)) {
        try_scope(arena, &placement);
    }
    return placement;
}

uint64_t placement_memory(void)
{
    cleanup_arena struct arena arena = {0};
    struct own_groups own = own_groups_read(&arena);
    struct sysinfo machine = {0};
    char text[4096];
    sysinfo(&machine);
    uint64_t least = (uint64_t)machine.totalram * machine.mem_unit;
    const char *file = own.v1[CG_MEMORY] ? "memory.limit_in_bytes" : "memory.max";
    for (const char *group = own.v1[CG_MEMORY] ? own.v1[CG_MEMORY] : own.v2;
         group && group[0] && group[1]; group = path_parent(&arena, group)) {
        (void)file_read_short(AT_FDCWD, path_join(&arena, group, file), text, sizeof text);
        if (keyed_number(text, ""))
            least = smaller(least, keyed_number(text, ""));
    }
    return least;
}
