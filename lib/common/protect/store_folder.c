/* Finds and makes the folder of a workspace's store, and removes those of workspaces that are gone.
 */
#include "common/base/fields.h"
#include "common/base/file.h"
#include "common/base/lookup_log.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/base/user.h"
#include "common/protect/pending_store.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/vfs.h>

#define WORKSPACE "workspace"
#define RUNS "runs"
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
enum { PRUNED_AT_ONCE = 256 };

strings store_machine_places(struct arena *arena)
{
    strings places = {0};
    *vec_push(arena, &places) = arena_printf(arena, "/var/tmp/libsandbox-%u", geteuid());
    *vec_push(arena, &places) = arena_printf(arena, "/tmp/libsandbox-%u", geteuid());
    return places;
}

strings store_places(struct arena *arena)
{
    strings places = {0};
    strings on_machine = store_machine_places(arena);
    const char *state = user_folder(arena, USER_STATE);
    if (state)
        *vec_push(arena, &places) = path_join(arena, state, "workspaces");
    each (place, on_machine)
        *vec_push(arena, &places) = *place;
    return places;
}

void store_close(struct pending_store *store)
{
    fd_close(&store->folder);
    fd_close(&store->runs);
    arena_free(&store->arena);
}

/* Whoever else could write the folder could choose what `apply` writes. */
static int open_own_folder(int dir, const char *path)
{
    struct stat status;
    lookup_note(dir, path, LOOKUP_STATUS);
    cleanup_fd int folder = openat(dir, path, FOLDER_FLAGS);
    if (folder < 0 || fstat(folder, &status) < 0)
        return -1;
    if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)))
        return fail_with(EACCES);
    return fd_take(&folder);
}

static const char *name_of(struct arena *arena, const char *workspace)
{
    return arena_printf(arena, "%016" PRIx64, text_hash(workspace));
}

/* The path that a store is for, or NULL with errno. */
static const char *read_workspace(struct arena *arena, int folder)
{
    field_list fields = {0};
    if (fields_load(arena, folder, WORKSPACE, &fields) < 0)
        return NULL;
    errno = ENOENT;
    if (!fields.count)
        return NULL;
    return fields.items[0].data;
}

/* As after `rm -rf` and a new clone. Overlayfs gives a folder a new birth at its first change. */
static bool is_for_earlier_folder(int folder, const char *workspace)
{
    struct stat store;
    struct statx now;
    struct statfs system;
    if (fstatat(folder, WORKSPACE, &store, 0) < 0)
        return false;
    if (statx(AT_FDCWD, workspace, 0, STATX_BTIME, &now) < 0 || !(now.stx_mask & STATX_BTIME))
        return false;
    struct timespec born = {now.stx_btime.tv_sec, now.stx_btime.tv_nsec};
    if (file_time(born) <= file_time(store.st_mtim))
        return false;
    return statfs(workspace, &system) == 0 && system.f_type != OVERLAYFS_SUPER_MAGIC;
}

static int open_in(struct pending_store *store, const char *place, const char *workspace)
{
    cleanup_arena struct arena arena = {0};
    struct stat status;
    cleanup_fd int folder =
        open_own_folder(AT_FDCWD, path_join(&arena, place, name_of(&arena, workspace)));
    if (arena.failed)
        return fail_with(ENOMEM);
    if (folder < 0)
        return -1;
    const char *named = read_workspace(&arena, folder);
    if (!named)
        return -1;
    if (!equal(named, workspace) || is_for_earlier_folder(folder, workspace))
        return fail_with(ENOENT);
    cleanup_fd int runs = openat(folder, RUNS, FOLDER_FLAGS);
    if (runs < 0 || fstatat(folder, WORKSPACE, &status, 0) < 0)
        return -1;
    *store = (struct pending_store){.folder = fd_take(&folder),
                                    .runs = fd_take(&runs),
                                    .workspace = workspace,
                                    .first_run = file_time(status.st_mtim)};
    return 0;
}

/* After any other failure, a store in a later place would hide the changes in this one. */
static bool rules_out_place(int code)
{
    switch (code) {
    case ENOENT:
    case ENOTDIR:
    case EACCES:
    case EPERM:
    case EROFS:
    case ELOOP:
        return true;
    default:
        return false;
    }
}

int store_open(struct pending_store *store, const strings *places, const char *workspace)
{
    each (place, *places) {
        if (open_in(store, *place, workspace) == 0)
            return 0;
        if (!rules_out_place(errno))
            return -1;
    }
    return fail_with(ENOENT);
}

bool store_has_changes(const struct pending_store *store)
{
    return file_exists(store->folder, "pending");
}

bool store_is_removed(const struct pending_store *store)
{
    if (store->folder < 0)
        return false;
    return !file_exists(store->folder, WORKSPACE) && errno == ENOENT;
}

int store_retire(const struct pending_store *store)
{
    return unlinkat(store->folder, WORKSPACE, 0);
}

static void remove_if_orphaned(int place, const char *name)
{
    cleanup_arena struct arena arena = {0};
    struct stat status;
    cleanup_fd int folder = open_own_folder(place, name);
    if (folder < 0 || flock(folder, LOCK_EX | LOCK_NB) < 0)
        return;
    const char *workspace = read_workspace(&arena, folder);
    if (!workspace || stat(workspace, &status) == 0 || errno != ENOENT)
        return;
    if (!file_exists(folder, "pending") && errno == ENOENT)
        (void)remove_tree(place, name);
}

static void prune(int place)
{
    size_t left = PRUNED_AT_ONCE;
    cleanup_dir DIR *listing = dir_open(place, ".");
    each_entry (entry, listing) {
        if (left-- == 0)
            break;
        remove_if_orphaned(place, entry->d_name);
    }
}

/* Under sudo, $HOME may be another user's, who could not use a folder of root's in it. */
static bool may_create(const char *path)
{
    cleanup_arena struct arena arena = {0};
    struct stat status;
    while (stat(path, &status) < 0) {
        if (errno != ENOENT || strlen(path) <= 1)
            return false;
        path = path_parent(&arena, path);
    }
    errno = EACCES;
    return status.st_uid == geteuid() || (status.st_mode & S_ISVTX);
}

static int make_folder(int dir, const char *name)
{
    if (mkdirat(dir, name, 0700) < 0 && errno != EEXIST)
        return -1;
    /* The umask may have taken the owner's rights too. */
    (void)file_set_mode(dir, name, 0700);
    return open_own_folder(dir, name);
}

static void start_over(int folder)
{
    (void)renameat(folder, "pending", folder, "pending-of-earlier-folder");
    for (const char *const *name = WORDS("marks", "approved", "history", WORKSPACE); *name; name++)
        (void)unlinkat(folder, *name, 0);
}

static int create_in(const char *path, const char *workspace)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buf struct buf text = {0};
    const char *name = name_of(&arena, workspace);
    if (arena.failed)
        return fail_with(ENOMEM);
    if (!may_create(path) || make_folders(path, 0700) < 0)
        return -1;
    cleanup_fd int place = open_own_folder(AT_FDCWD, path);
    if (place < 0)
        return -1;
    prune(place);
    cleanup_fd int folder = make_folder(place, name);
    if (folder < 0)
        return -1;
    cleanup_fd int runs = make_folder(folder, RUNS);
    if (runs < 0 || flock(folder, LOCK_EX) < 0)
        return -1;
    if (is_for_earlier_folder(folder, workspace))
        start_over(folder);
    if (file_exists(folder, WORKSPACE))
        return 0;
    fields_add_text(&text, workspace);
    return fields_save(folder, WORKSPACE, &text);
}

int store_create(struct pending_store *store, const strings *places, const char *workspace)
{
    if (store_open(store, places, workspace) == 0)
        return 0;
    if (errno != ENOENT)
        return -1;
    each (place, *places) {
        if (create_in(*place, workspace) == 0 && open_in(store, *place, workspace) == 0)
            return 0;
        if (!rules_out_place(errno) && errno != ENOSPC && errno != EDQUOT)
            return -1;
    }
    return -1;
}
