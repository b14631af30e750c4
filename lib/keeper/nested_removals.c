/*
 * Keeps a nested sandbox from renaming or removing a hidden file, or a folder on the way to one.
 *
 * The kernel refuses that only where the caller's own mount namespace has the mask, and a nested
 * one can be left without it. So the keeper makes each such call of those processes itself, with
 * its own copy of the paths.
 */
#include "common/base/path.h"
#include "keeper/keeper.h"
#include "keeper/network/network_hooks.h"
#include "keeper/removal_shapes.h"

#include <mntent.h>
#include <strings.h>

struct guarded {
    const char *folder, *name; /* The folder is the host's. */
};

typedef VEC(struct guarded) guarded_list;

static bool is_in_own_namespace(const struct keeper *keeper, pid_t pid)
{
    char path[32];
    struct stat own, its;
    snprintf(path, sizeof path, "/proc/%d/ns/mnt", pid);
    if (fstat(keeper->namespaces[NAMESPACE_MOUNT], &own) < 0 || stat(path, &its) < 0)
        return false;
    return own.st_ino == its.st_ino;
}

static void add_if_guard(const struct keeper *keeper, struct arena *arena, const char *path,
                         guarded_list *list)
{
    const char *parent = path_parent(arena, path);
    const struct mount *around = plan_mount_at(&keeper->plan, parent);
    if (!around || around->kind != MOUNT_BIND || !(around->flags & MOUNT_WRITABLE))
        return;
    struct guarded guarded = {path_join(arena, around->source, path_within(parent, around->target)),
                              arena_copy(arena, path_name(path))};
    /* The protector notices by itself when one of those is taken away. */
    if (!protector_has_stand_in(&keeper->protector,
                                path_clean(arena, guarded.folder, guarded.name)))
        *vec_push(arena, list) = guarded;
}

static int list_guarded(const struct keeper *keeper, struct arena *arena, guarded_list *list)
{
    char line[8 * PATH_MAX];
    struct mntent entry;
    FILE *table = setmntent(arena_printf(arena, "/proc/%d/mounts", keeper->init.pid), "re");
    if (!table)
        return -1;
    while (getmntent_r(table, &entry, line, sizeof line))
        add_if_guard(keeper, arena, entry.mnt_dir, list);
    bool is_whole = feof(table) && !arena->failed;
    endmntent(table);
    return is_whole ? 0 : -1;
}

static bool is_guarded(const guarded_list *list, const struct operand *operand)
{
    struct stat folder, other;
    if (operand->folder < 0)
        return false;
    each (guarded, *list) {
        if (strcasecmp(guarded->name, operand->name) != 0)
            continue;
        if (fstat(operand->folder, &folder) < 0 || stat(guarded->folder, &other) < 0)
            return true;
        if (folder.st_dev == other.st_dev && folder.st_ino == other.st_ino)
            return true;
    }
    return false;
}

/* A slash at the end asks for a folder. The root has no name. */
static const char *last_step(struct arena *arena, const struct operand *operand)
{
    if (!*operand->name)
        return "";
    return arena_printf(arena, "%s%s", operand->name, operand->had_slash ? "/" : "");
}

static int make_call(struct arena *arena, const struct identity *identity,
                     const struct removal_call *call)
{
    const char *source = last_step(arena, &call->source);
    const char *target = last_step(arena, &call->target);
    int result;
    act_as_command(identity);
    if (call->is_rename)
        result = renameat2(call->source.folder, source, call->target.folder, target, call->flags);
    else
        result = unlinkat(call->source.folder, source, (int)call->flags);
    act_as_keeper(identity);
    return result < 0 ? errno : 0;
}

int nested_removal_serve(struct keeper *keeper, int listener, const char *name,
                         const struct seccomp_notif *notice)
{
    cleanup_arena struct arena arena = {0};
    guarded_list guarded = {0};
    if (!keeper->plan.nesting.is_allowed || is_in_own_namespace(keeper, (pid_t)notice->pid))
        return CALL_CONTINUES;
    if (list_guarded(keeper, &arena, &guarded) < 0)
        return EIO;
    if (!guarded.count)
        return CALL_CONTINUES;
    cleanup_removal_call struct removal_call call;
    if (!removal_call_read(&call, name, notice))
        return EFAULT;
    if (removal_call_open_folders(&call) < 0)
        return errno;
    if (!stopped_call_waits(listener, notice))
        return ESRCH;
    if (is_guarded(&guarded, &call.source) || is_guarded(&guarded, &call.target))
        return EBUSY;
    return make_call(&arena, &keeper->plan.identity, &call);
}
