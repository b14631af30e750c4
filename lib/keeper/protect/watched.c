/* The list of protected files that the protector watches, and which inode each of them is. */
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "keeper/protect/protect_parts.h"

#include <linux/openat2.h>

/* A file that comes back within this time is compared with what it was. */
#define REMEMBERED_FOR (10 * SECOND)

struct project *project_around(const struct protector *protector, const char *path)
{
    each (project, protector->projects)
        if (path_within(path, (*project)->path))
            return *project;
    return NULL;
}

void watched_lose_guard(struct protector *protector, struct watched *file)
{
    if (file->held >= 0)
        protector->held_count--;
    fd_close(&file->held);
    file->inode = 0;
    if (file->guard != GUARD_NONE) {
        file->was_guarded = true;
        protector->has_lost_guard = true;
    }
    file->guard = GUARD_NONE;
    file->is_exposed = true;
}

static void release(struct protector *protector, struct watched **link)
{
    struct watched *file = *link;
    *link = file->next;
    watched_lose_guard(protector, file);
    stand_in_drop(protector, file);
    arena_free(&file->arena);
    free(file->path);
    free(file);
}

/* A folder's guard covers all that is in it, but sbx's own files stay read-only even there. */
static bool covers(const char *path, enum protected_kind kind, const char *other_path,
                   enum protected_kind other_kind)
{
    if (is_own_file(other_kind) && !is_own_file(kind))
        return equal(other_path, path);
    return path_within(other_path, path) != NULL;
}

static struct watched *create(const struct protector *protector, const struct protected_file *found)
{
    struct watched *file = malloc(sizeof *file);
    char *path = strdup(found->path);
    if (!file || !path) {
        (void)sticky_error_if(true);
        free(file);
        free(path);
        return NULL;
    }
    struct project *project = project_around(protector, path);
    if (project && equal(project->path, path))
        project = NULL;
    *file = (struct watched){.path = path,
                             .kind = found->kind,
                             .project = project,
                             .is_nested = found->is_nested,
                             .is_new = true,
                             .is_opaque = !project || found->kind == PROTECTED_OWN,
                             .held = -1,
                             .is_exposed = true};
    return file;
}

struct watched *watched_for(struct protector *protector, const struct protected_file *found)
{
    each_watched (file, protector)
        if (covers(file->path, file->kind, found->path, found->kind))
            return file;
    struct watched **link = &protector->files;
    while (*link) {
        if (covers(found->path, found->kind, (*link)->path, (*link)->kind))
            release(protector, link);
        else
            link = &(*link)->next;
    }
    *link = create(protector, found);
    return *link;
}

bool watched_is_masked(const struct protector *protector, const struct watched *file)
{
    each (mask, protector->masks)
        if (paths_overlap(*mask, file->path))
            return true;
    return false;
}

bool watched_seems_current(const struct protector *protector, const struct watched *file)
{
    if (file->is_opaque)
        return file->witnesses.are_reliable;
    if (file->generation != file->project->store.generation)
        return false;
    /* It may need a placeholder for its stand-in to lie on. */
    if (protector->is_busy && file->has_pending && !file->inode)
        return false;
    return file->witnesses.are_reliable;
}

bool watched_is_same_file(const struct watched *file, const struct stat *status)
{
    return status->st_ino == file->inode && status->st_dev == file->device;
}

void watched_identify(struct protector *protector, struct watched *file)
{
    struct stat status;
    cleanup_fd int fd =
        open_resolved(AT_FDCWD, file->path, O_PATH | O_NOFOLLOW, RESOLVE_NO_SYMLINKS);
    bool exists = !sticky_error_if(fd < 0 || fstat(fd, &status) < 0);
    if (exists && watched_is_same_file(file, &status))
        return;
    if (file->inode)
        file->missing_since = clock_now();
    watched_lose_guard(protector, file);
    if (!exists)
        return;
    file->device = status.st_dev;
    file->inode = status.st_ino;
    if (protector->held_count < protector->held_max) {
        file->held = fd_take(&fd);
        protector->held_count++;
    }
}

void watched_keep(struct watched *file, const snapshot *trusted, const snapshot *shown,
                  const struct witnesses *witnesses)
{
    struct arena arena = {0};
    struct witnesses copied = {0};
    snapshot former = {0};
    if (!trusted->count)
        former = snapshot_copy(&arena, file->trusted.count ? &file->trusted : &file->former);
    snapshot new_trusted = snapshot_copy(&arena, trusted);
    snapshot new_shown = new_trusted;
    if (!snapshots_equal(trusted, shown))
        new_shown = snapshot_copy(&arena, shown);
    if (witnesses) {
        copied.are_reliable = witnesses->are_reliable;
        each (witness, witnesses->list) {
            struct witness *copy = vec_push(&arena, &copied.list);
            *copy = *witness;
            copy->path = arena_copy(&arena, witness->path);
        }
    }
    if (arena.failed) {
        file->witnesses.are_reliable = false;
        arena_free(&arena);
        return;
    }
    arena_free(&file->arena);
    file->arena = arena;
    file->trusted = new_trusted;
    file->shown = new_shown;
    file->former = former;
    file->witnesses = copied;
}

/* Where the held file is now, if that is another path in the same project. */
static const char *moved_to(struct arena *arena, const struct watched *file)
{
    struct stat status;
    if (file->held < 0 || file->is_opaque)
        return NULL;
    const char *path = path_of_fd(arena, file->held);
    if (!path || equal(path, file->path) || !path_below(path, file->project->path))
        return NULL;
    if (lstat(path, &status) < 0 || !watched_is_same_file(file, &status))
        return NULL;
    /* A stand-in stays on a file that gets another name, and must still be read there. */
    if (!equal(path_name(path), path_name(file->path)) && file->guard != GUARD_STAND_IN)
        return NULL;
    return path;
}

struct move {
    struct watched *file;
    const char *from, *to;
    pending_list changes;
    bool has_placeholder;
};

static void leave(struct arena *arena, struct move *move)
{
    struct pending_store *store = &move->file->project->store;
    struct host_mark mark = {move->from, ""};
    move->has_placeholder = store_has_mark(store, mark);
    store_set_mark(store, mark, false);
    if (!equal(path_name(move->from), path_name(move->to)))
        return;
    move->changes = store_changes_to(arena, store, move->from);
    store_set_changes(store, move->from, &(pending_list){0});
}

static void forget_others_at(struct protector *protector, const struct watched *file)
{
    struct watched **link = &protector->files;
    while (*link) {
        if (*link != file && equal((*link)->path, file->path))
            release(protector, link);
        else
            link = &(*link)->next;
    }
}

/* An editor renames a file to its backup's name, and writes a new one. */
static void watch_old_path(struct protector *protector, const struct move *move)
{
    const struct watched *moved = move->file;
    struct watched *file =
        watched_for(protector, &(struct protected_file){move->from, moved->kind, moved->is_nested});
    if (!file || !file->is_new)
        return;
    file->is_new = false;
    file->was_guarded = true;
    file->missing_since = clock_now();
    watched_keep(file, &moved->trusted, &moved->trusted, NULL);
    watched_keep(file, &(snapshot){0}, &(snapshot){0}, NULL);
}

static void arrive(struct protector *protector, const struct move *move)
{
    struct pending_store *store = &move->file->project->store;
    forget_others_at(protector, move->file);
    if (move->changes.count)
        store_set_changes(store, move->to, &move->changes);
    store_set_mark(store, (struct host_mark){move->to, ""}, move->has_placeholder);
    if (!equal(path_name(move->from), path_name(move->to)))
        watch_old_path(protector, move);
}

/* Two folders may have changed places, so all files leave before any arrives. */
void watched_follow_moves(struct protector *protector)
{
    cleanup_arena struct arena arena = {0};
    VEC(struct move) moves = {0};
    each_watched (file, protector) {
        if (file->witnesses.are_reliable)
            continue;
        const char *to = moved_to(&arena, file);
        if (!to)
            continue;
        struct move *move = vec_push(&arena, &moves);
        *move = (struct move){.file = file, .from = arena_copy(&arena, file->path), .to = to};
        char *path = strdup(to);
        if (sticky_error_if(!path) || arena.failed) {
            free(path);
            return;
        }
        free(file->path);
        file->path = path;
        protector->has_lost_guard = true;
        leave(&arena, move);
    }
    each (move, moves)
        arrive(protector, move);
}

static bool is_needed(const struct protector *protector, const struct watched *file)
{
    if (file->has_pending || file->is_suspect || file->waiting_since)
        return true;
    if (file->inode)
        return file->is_found || file->guard != GUARD_NONE || protector->has_processes;
    if (!protector->has_processes || !file->former.count)
        return false;
    return clock_now() < file->missing_since + REMEMBERED_FOR;
}

void watched_prune(struct protector *protector)
{
    struct watched **link = &protector->files;
    while (*link) {
        if (is_needed(protector, *link))
            link = &(*link)->next;
        else
            release(protector, link);
    }
}
