/*
 * Finds out whether a command's unlink, rmdir or rename is about a file with a stand-in.
 *
 * This is no wall. The command can change a path after the keeper has read it, and then its call
 * meets the mount.
 */
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "keeper/network/network_hooks.h"
#include "keeper/protect/protect_parts.h"
#include "keeper/removal_shapes.h"

#include <sys/statvfs.h>

/* What a command writes in place of a removed file is exposed, so the next look comes sooner. */
#define LOOK_AFTER_REMOVAL (25 * MILLISECOND)

/* A folder such as ".git" takes the person's settings and hooks with it when it is renamed. */
static bool is_held_in_place(const struct watched *file)
{
    return file->guard == GUARD_STAND_IN && !file->is_nested && protected_is_gits_own(file->kind);
}

/* Most calls end here. */
static bool may_concern_stand_in(const struct protector *protector, const struct removal_call *call)
{
    each_watched (file, protector) {
        if (file->guard != GUARD_STAND_IN)
            continue;
        const char *name = path_name(file->path);
        if (equal(name, call->source.name))
            return true;
        if (call->is_rename && equal(name, call->target.name))
            return true;
    }
    return call->is_rename && equal(call->source.name, ".git");
}

/* The id of the folder's mount, or 0 if that is read-only. */
static uint64_t writable_mount_of(int folder)
{
    struct statvfs mounted;
    struct statx status;
    if (fstatvfs(folder, &mounted) < 0 || (mounted.f_flag & ST_RDONLY))
        return 0;
    if (statx(folder, "", AT_EMPTY_PATH, STATX_MNT_ID, &status) < 0)
        return 0;
    return status.stx_mnt_id;
}

/* Otherwise the kernel will say EROFS or EXDEV. */
static bool lies_in_one_writable_mount(const struct removal_call *call)
{
    uint64_t mount = writable_mount_of(call->source.folder);
    return mount && (!call->is_rename || mount == writable_mount_of(call->target.folder));
}

/* Whether the host's `path` is what the operand names. */
static bool is_named_by(const char *path, const struct operand *operand)
{
    cleanup_arena struct arena arena = {0};
    struct stat host, inside;
    if (!equal(path_name(path), operand->name))
        return false;
    if (lstat(path_parent(&arena, path), &host) < 0 || fstat(operand->folder, &inside) < 0)
        return false;
    return host.st_dev == inside.st_dev && host.st_ino == inside.st_ino;
}

static struct watched *find_stand_in(const struct protector *protector,
                                     const struct operand *operand)
{
    each_watched (file, protector)
        if (file->guard == GUARD_STAND_IN && is_named_by(file->path, operand))
            return file;
    return NULL;
}

static bool moves_top_repository(struct protector *protector, const struct removal_call *call)
{
    cleanup_arena struct arena arena = {0};
    each_watched (file, protector) {
        const char *folder = path_parent(&arena, file->path);
        if (!is_held_in_place(file) || !is_named_by(folder, &call->source))
            continue;
        news_note(protector, "%s holds protected files, so only the host can rename it",
                  news_path(protector, folder));
        return true;
    }
    return false;
}

static int serve_rename(struct protector *protector, const struct removal_call *call)
{
    struct watched *source = find_stand_in(protector, &call->source);
    struct watched *target = find_stand_in(protector, &call->target);
    if (moves_top_repository(protector, call))
        return EBUSY;
    /* The kernel needs no help to refuse these. */
    if ((call->flags & ~(unsigned)RENAME_NOREPLACE) || source == target)
        return CALL_CONTINUES;
    if (call->flags && file_exists(call->target.folder, call->target.name))
        return CALL_CONTINUES;
    if (source) {
        int answer = removal_release(protector, source);
        if (answer != CALL_CONTINUES || !target)
            return answer;
    }
    return removal_replace(protector, target, call->source.folder, call->source.name);
}

static int serve_unlink(struct protector *protector, const struct removal_call *call)
{
    struct watched *file = find_stand_in(protector, &call->source);
    if (!file)
        return CALL_CONTINUES;
    return removal_unlink(protector, file, call->flags & AT_REMOVEDIR);
}

/* The stand-in's last changes must be taken first, and its folder may have been renamed. */
static int look_and_serve(struct protector *protector, const struct removal_call *call)
{
    cleanup_error sbx_error *error = NULL;
    int answer = CALL_CONTINUES;
    if (projects_lock(protector, &error) == 0) {
        protector->is_hurried = true;
        activity_begin_look(protector, false);
        if (look(protector, &error) == 0)
            answer =
                call->is_rename ? serve_rename(protector, call) : serve_unlink(protector, call);
        projects_unlock(protector);
    }
    if (error)
        news_loss(protector, "%s", error_message(error));
    protector->next_look = clock_now() + LOOK_AFTER_REMOVAL;
    return answer;
}

/* Other files are called "config" too, and a look for each of those would be felt. */
static bool names_mount(const struct operand *operand)
{
    struct statx status;
    if (operand->folder < 0)
        return false;
    if (statx(operand->folder, operand->name, AT_SYMLINK_NOFOLLOW, STATX_TYPE, &status) < 0)
        return false;
    return status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

static bool replaces_index(const struct removal_call *call)
{
    return call->is_rename && equal(call->source.name, "index.lock") &&
           equal(call->target.name, "index");
}

/* Git writes the inodes that it remembers, and so would undo an earlier refresh. */
static void refresh_new_index(struct protector *protector, const struct removal_call *call)
{
    cleanup_arena struct arena arena = {0};
    each (checkout, protector->view.checkouts)
        if (is_named_by(path_join(&arena, checkout->folder, "index.lock"), &call->source))
            index_refresh_replacement(protector, checkout);
}

int protector_serve_removal(struct protector *protector, int listener, const char *name,
                            const struct seccomp_notif *notice)
{
    cleanup_removal_call struct removal_call call;
    if (!removal_call_read(&call, name, notice))
        return CALL_CONTINUES;
    if (!call.is_rename && worktree_removal_is_refused(protector, &call.source))
        return EBUSY;
    bool needs_refresh = protector->has_outdated_git && replaces_index(&call);
    if (!needs_refresh && !may_concern_stand_in(protector, &call))
        return CALL_CONTINUES;
    if (removal_call_open_folders(&call) < 0 || !lies_in_one_writable_mount(&call))
        return CALL_CONTINUES;
    if (!stopped_call_waits(listener, notice))
        return CALL_CONTINUES;
    if (needs_refresh)
        refresh_new_index(protector, &call);
    if (names_mount(&call.source) || names_mount(&call.target))
        return look_and_serve(protector, &call);
    if (call.is_rename && moves_top_repository(protector, &call))
        return EBUSY;
    return CALL_CONTINUES;
}
