/*
 * Finds out whether a command's unlink, rmdir or rename is about a file with a stand-in, and
 * which program it executes.
 *
 * This is no wall. The command can change a path after the keeper has read it, and then its call
 * meets the mount.
 */
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/bpf/syscalls.h"
#include "keeper/network/network_hooks.h"
#include "keeper/protect/protect_parts.h"

#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>
#include <sys/uio.h>

/* What a command writes in place of a removed file is exposed, so the next look comes sooner. */
#define LOOK_AFTER_REMOVAL (25 * MILLISECOND)
enum { NONE = -1, SMALLEST_PAGE = 4096 };

/* Which argument is which. */
static const struct call_shape {
    const char *name;
    int dir, path, new_dir, new_path, flags;
} shapes[] = {
    {"unlink", NONE, 0, NONE, NONE, NONE}, {"unlinkat", 0, 1, NONE, NONE, 2},
    {"rmdir", NONE, 0, NONE, NONE, NONE},  {"rename", NONE, 0, NONE, 1, NONE},
    {"renameat", 0, 1, 2, 3, NONE},        {"renameat2", 0, 1, 2, 3, 4},
};

/* A path that the call names. */
struct operand {
    int dir;
    char path[PATH_MAX];
    const char *name; /* Its last step. */
    int folder;       /* The one that holds it, as the command sees it; or -1. */
    struct statx status;
};

struct removal_call {
    const struct call_shape *shape;
    const struct seccomp_notif *notice;
    unsigned flags;
    struct operand source, target;
};

static const struct call_shape *find_shape(const char *name)
{
    for (size_t i = 0; i < COUNT(shapes); i++)
        if (equal(shapes[i].name, name))
            return &shapes[i];
    return NULL;
}

bool protector_takes_call(const char *name)
{
    return find_shape(name) || equal(name, "execve");
}

static bool is_rename(const struct removal_call *call)
{
    return call->shape->new_path != NONE;
}

/* It reads page by page, because the one after the string may not be mapped. */
static bool read_path(const struct seccomp_notif *notice, int argument, char path[PATH_MAX])
{
    uint64_t pointer = notice->data.args[argument];
    if (notice->data.arch != abis[0].audit)
        pointer = (uint32_t)pointer;
    for (size_t length = 0; length < PATH_MAX;) {
        size_t size =
            smaller(SMALLEST_PAGE - (pointer + length) % SMALLEST_PAGE, PATH_MAX - length);
        struct iovec here = {path + length, size};
        struct iovec there = {(void *)(uintptr_t)(pointer + length), size};
        if (process_vm_readv((pid_t)notice->pid, &here, 1, &there, 1, 0) != (ssize_t)size)
            return false;
        if (memchr(path + length, '\0', size))
            return true;
        length += size;
    }
    return false;
}

static bool read_operand(const struct seccomp_notif *notice, int dir, int path,
                         struct operand *operand)
{
    operand->dir = AT_FDCWD;
    if (dir != NONE)
        operand->dir = (int)notice->data.args[dir];
    if (!read_path(notice, path, operand->path))
        return false;
    for (size_t length = strlen(operand->path); length > 1 && operand->path[length - 1] == '/';) {
        length--;
        operand->path[length] = '\0';
    }
    operand->name = path_name(operand->path);
    return true;
}

/* A folder such as ".git" takes the person's settings and hooks with it when it is renamed. */
static bool is_held_in_place(const struct watched *file)
{
    return file->guard == GUARD_STAND_IN && !file->is_nested && protected_is_gits_own(file->kind);
}

/* Most calls end here. */
static bool may_concern_stand_in(const struct protector *protector, const struct removal_call *call)
{
    each_watched(file, protector)
    {
        if (file->guard != GUARD_STAND_IN)
            continue;
        const char *name = path_name(file->path);
        if (equal(name, call->source.name))
            return true;
        if (is_rename(call) && equal(name, call->target.name))
            return true;
    }
    return is_rename(call) && equal(call->source.name, ".git");
}

static int open_folder(const struct removal_call *call, int root, struct operand *operand)
{
    cleanup_arena struct arena arena = {0};
    struct statvfs mounted;
    const char *folder = path_parent(&arena, operand->path);
    if (*operand->path != '/') {
        const char *link = arena_printf(&arena, "/proc/%u/fd/%d", call->notice->pid, operand->dir);
        if (operand->dir == AT_FDCWD)
            link = arena_printf(&arena, "/proc/%u/cwd", call->notice->pid);
        const char *start = path_link(&arena, AT_FDCWD, link);
        if (!start)
            return -1;
        folder = path_join(&arena, start, folder);
    }
    operand->folder =
        open_resolved(root, folder, O_PATH | O_DIRECTORY, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
    if (operand->folder < 0 || arena.failed || fstatvfs(operand->folder, &mounted) < 0)
        return -1;
    if (mounted.f_flag & ST_RDONLY)
        return -1;
    return statx(operand->folder, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &operand->status);
}

static int open_folders(struct removal_call *call, int listener)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%u/root", call->notice->pid);
    cleanup_fd int root = open(path, O_PATH | O_CLOEXEC);
    if (root < 0 || open_folder(call, root, &call->source) < 0)
        return -1;
    if (is_rename(call) && open_folder(call, root, &call->target) < 0)
        return -1;
    /* The kernel will say EXDEV. */
    if (is_rename(call) && call->source.status.stx_mnt_id != call->target.status.stx_mnt_id)
        return -1;
    /* The thread may have died meanwhile, and its id may now be another process's. */
    return ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->notice->id);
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
    each_watched(file, protector) if (file->guard == GUARD_STAND_IN &&
                                      is_named_by(file->path, operand)) return file;
    return NULL;
}

static bool moves_top_repository(struct protector *protector, const struct removal_call *call)
{
    cleanup_arena struct arena arena = {0};
    each_watched(file, protector)
    {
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
    bool as_folder = equal(call->shape->name, "rmdir") || (call->flags & AT_REMOVEDIR);
    return removal_unlink(protector, file, as_folder);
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
                is_rename(call) ? serve_rename(protector, call) : serve_unlink(protector, call);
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

static int serve(struct protector *protector, struct removal_call *call, int listener)
{
    if (open_folders(call, listener) < 0)
        return CALL_CONTINUES;
    if (names_mount(&call->source) || names_mount(&call->target))
        return look_and_serve(protector, call);
    if (is_rename(call) && moves_top_repository(protector, call))
        return EBUSY;
    return CALL_CONTINUES;
}

static int serve_execution(struct protector *protector, const struct seccomp_notif *notice)
{
    char path[PATH_MAX];
    if (read_path(notice, 0, path))
        protector_expect_program(protector, path);
    return CALL_CONTINUES;
}

int protector_serve_call(struct protector *protector, int listener, const char *name,
                         const struct seccomp_notif *notice)
{
    const struct call_shape *shape = find_shape(name);
    if (!shape)
        return serve_execution(protector, notice);
    struct removal_call call = {
        .shape = shape, .notice = notice, .source.folder = -1, .target.folder = -1};
    if (shape->flags != NONE)
        call.flags = (unsigned)notice->data.args[shape->flags];
    if (!read_operand(notice, shape->dir, shape->path, &call.source))
        return CALL_CONTINUES;
    if (is_rename(&call) && !read_operand(notice, shape->new_dir, shape->new_path, &call.target))
        return CALL_CONTINUES;
    if (!may_concern_stand_in(protector, &call))
        return CALL_CONTINUES;
    int answer = serve(protector, &call, listener);
    fd_close(&call.source.folder);
    fd_close(&call.target.folder);
    return answer;
}
