/*
 * Lays out /sys/fs/cgroup for a sandbox that has no cgroup.
 *
 * Node reads the limit from fixed paths, so plain files do for it. The JVM reads them only where
 * the mount table lists a cgroup file system. So the caller's own groups are mounted, read-only,
 * and plain files are laid over them. JAVA_TOOL_OPTIONS would be simpler, but every JVM would
 * then print a line of its own to standard error.
 */
#include "keeper/limits/fallback_view.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "keeper/limits/groups.h"

#include <inttypes.h>

#define GROUPS "/sys/fs/cgroup"
/* Holds the plain files that are mounted over the groups. */
#define COVERS "/sys/fs/.limits"

static const char *limit_as_text(struct limiter *limiter)
{
    return arena_printf(limiter->arena, "%" PRIu64 "\n", limiter->plan->limits.memory);
}

static void write_file(struct limiter *limiter, const char *folder, const char *name,
                       const char *text)
{
    const char *target = path_join(limiter->arena, folder, name);
    *vec_push(limiter->arena, &limiter->inside.view) =
        (struct mount){.kind = MOUNT_FILE, .flags = MOUNT_OPTIONAL, .target = target, .text = text};
}

static void write_limit_files(struct limiter *limiter, const char *folder)
{
    const char *bytes = limit_as_text(limiter);
    write_file(limiter, folder, "memory.max", bytes);
    write_file(limiter, folder, "memory.high", "max\n");
    write_file(limiter, folder, "memory/memory.limit_in_bytes", bytes);
    write_file(limiter, folder, "memory/memory.soft_limit_in_bytes", bytes);
}

/* Mounts `name` of COVERS over the same name of GROUPS. An empty name is the whole folder. */
static void cover(struct limiter *limiter, const char *name, unsigned flags)
{
    const char *source = path_clean(limiter->arena, COVERS, name);
    *vec_push(limiter->arena, &limiter->inside.view) =
        (struct mount){.kind = MOUNT_BIND,
                       .flags = flags | MOUNT_NOEXEC,
                       .source = after(source, "/"),
                       .target = path_clean(limiter->arena, GROUPS, name)};
}

/* The JVM wants all of these in the mount table, and the table also lists what is covered. */
static void show_v1(struct limiter *limiter, const struct own_groups *own)
{
    static const enum controller wanted[] = {CG_MEMORY, CG_CPU, CG_CPUACCT, CG_CPUSET};
    for (size_t i = 0; i < COUNT(wanted); i++) {
        const char *target = path_join(limiter->arena, GROUPS, controller_names[wanted[i]]);
        if (own->v1[wanted[i]])
            group_show(limiter, own->v1[wanted[i]], target);
    }
    write_limit_files(limiter, COVERS);
    cover(limiter, "", MOUNT_IS_FOLDER);
}

static void cover_file(struct limiter *limiter, const char *name, const char *text)
{
    write_file(limiter, COVERS, name, text);
    cover(limiter, name, MOUNT_OPTIONAL);
}

/* A newer JVM also asks for the type of the folder's file system, so only files are covered. */
static void show_v2(struct limiter *limiter, const char *group)
{
    group_show(limiter, group, GROUPS);
    cover_file(limiter, "memory.max", limit_as_text(limiter));
    cover_file(limiter, "memory.high", "max\n");
    /* The caller's group may use more than this limit, and no memory would seem to be left. */
    cover_file(limiter, "memory.current", "0\n");
    /* The JVM ignores a group that lacks the cpu controller. */
    cover_file(limiter, "cgroup.controllers", "cpu memory pids\n");
}

static bool has_v2_limit(struct limiter *limiter, const char *group)
{
    return group && access(path_join(limiter->arena, group, "memory.max"), R_OK) == 0;
}

static bool may_show_groups(const struct plan *plan)
{
    /* A monitor runs no JVM, and mount(2) cannot take a source in the new root. */
    if (plan->monitor.argv.count || plan->kernel.old_mount_api)
        return false;
    /* The operator may have mounted the host's /sys. */
    return !plan_mount_at(plan, GROUPS);
}

void fallback_show_memory_limit(struct limiter *limiter)
{
    struct own_groups own = {0};
    if (may_show_groups(limiter->plan))
        own = own_groups_read(limiter->arena);
    if (own.v1[CG_MEMORY])
        show_v1(limiter, &own);
    else if (has_v2_limit(limiter, own.v2))
        show_v2(limiter, own.v2);
    else
        write_limit_files(limiter, GROUPS);
}
