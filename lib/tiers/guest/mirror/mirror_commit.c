/* Replaces and removes files, once all that takes their place is safe on the disk. */
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/random.h"
#include "tiers/guest/mirror/mirror_parts.h"

#include <linux/openat2.h>

/* What this end has at a path now. */
struct local_entry {
    int dir; /* -1 if its folder is gone. */
    const char *name;
    bool exists;
    struct stat status;
};

static void local_close(struct local_entry *local)
{
    fd_close(&local->dir);
}

#define cleanup_local __attribute__((cleanup(local_close)))

static int local_open(struct local_entry *local, const char *path)
{
    local->dir = open_folder_of(path, &local->name);
    if (local->dir >= 0)
        local->exists = file_look(local->dir, local->name, &local->status) == 0;
    if (local->exists || is_missing_error(errno))
        return 0;
    return -1;
}

static bool local_changed(struct mirror *mirror, const struct local_entry *local, const char *path)
{
    if (!local->exists)
        return known_changed(mirror, path, NULL);
    return known_changed(mirror, path, &local->status);
}

static int remove_entry(int dir, const char *name, mode_t mode)
{
    if (S_ISDIR(mode))
        return unlinkat(dir, name, AT_REMOVEDIR);
    return unlinkat(dir, name, 0);
}

/* The guest's version gets a name that no end knows, so it travels to the host as a new file. */
static int local_move_aside(const struct local_entry *local)
{
    cleanup_arena struct arena arena = {0};
    char token[MIRROR_TOKEN_SIZE];
    if (random_token(token, sizeof token) < 0)
        return -1;
    return rename_to_new(local->dir, local->name, aside_path(&arena, local->name, token));
}

/* How a step of a change ended. */
enum verdict {
    VERDICT_FAILED, /* With errno set. */
    VERDICT_KEPT,   /* This end keeps its own version. */
    VERDICT_DONE
};

/* The host keeps what it changed. A guest makes way. */
static enum verdict resolve_conflict(struct mirror *mirror, const struct pending *change,
                                     const struct local_entry *local)
{
    note_add(&mirror->conflict, change->tree, change->path);
    if (!mirror->rules.yields)
        return VERDICT_KEPT;
    if (local->exists && local_move_aside(local) < 0)
        return VERDICT_FAILED;
    return VERDICT_DONE;
}

/* A folder goes only if it is empty: what is left in it, the other end never knew. */
static enum verdict free_path(struct mirror *mirror, const struct pending *change,
                              const struct local_entry *local)
{
    if (local_changed(mirror, local, change->path))
        return resolve_conflict(mirror, change, local);
    if (!local->exists)
        return VERDICT_DONE;
    if (remove_entry(local->dir, local->name, local->status.st_mode) == 0)
        return VERDICT_DONE;
    if (errno == ENOTEMPTY)
        return resolve_conflict(mirror, change, local);
    return VERDICT_FAILED;
}

static enum verdict remove_path(struct mirror *mirror, const struct pending *change)
{
    cleanup_local struct local_entry local = {.dir = -1};
    if (local_open(&local, change->path) < 0)
        return VERDICT_FAILED;
    enum verdict verdict = VERDICT_DONE;
    if (local.exists)
        verdict = free_path(mirror, change, &local);
    if (verdict == VERDICT_DONE)
        known_forget(mirror, change->path);
    return verdict;
}

/* One rename can replace a file or link that this end has not changed. */
static bool can_rename_over(struct mirror *mirror, const struct pending *change,
                            const struct local_entry *local)
{
    if (!local->exists)
        return false;
    if (S_ISDIR(local->status.st_mode) || S_ISDIR(change->fingerprint.mode))
        return false;
    return !local_changed(mirror, local, change->path);
}

static enum verdict replace_path(struct mirror *mirror, const struct pending *change)
{
    cleanup_local struct local_entry local = {.dir = -1};
    const char *staged = path_name(change->place);
    struct stat placed;
    if (local_open(&local, change->path) < 0)
        return VERDICT_FAILED;
    /* Its folder was moved since, with the staged file in it. */
    if (local.dir < 0 || !file_exists(local.dir, staged)) {
        note_add(&mirror->conflict, change->tree, change->path);
        return VERDICT_KEPT;
    }
    if (can_rename_over(mirror, change, &local)) {
        if (renameat(local.dir, staged, local.dir, local.name) < 0)
            return VERDICT_FAILED;
    } else {
        enum verdict verdict = free_path(mirror, change, &local);
        if (verdict != VERDICT_DONE)
            return verdict;
        if (rename_to_new(local.dir, staged, local.name) < 0)
            return VERDICT_FAILED;
    }
    if (file_look(local.dir, local.name, &placed) < 0)
        return VERDICT_KEPT;
    known_agree_placed(mirror, change->tree, change->path, change->fingerprint, &placed);
    return VERDICT_DONE;
}

static int remove_staged(const struct pending *change)
{
    const char *name;
    cleanup_fd int dir = open_folder_of(change->place, &name);
    if (dir < 0)
        return -1;
    return remove_entry(dir, name, (mode_t)change->fingerprint.mode);
}

static int open_plain(const char *path, int flags)
{
    return open_resolved(AT_FDCWD, path, flags | O_NONBLOCK | O_NOCTTY, RESOLVE_NO_SYMLINKS);
}

/* A mount cannot be renamed over, so a tree that is a single file is written in place. */
static enum verdict overwrite_path(struct mirror *mirror, const struct pending *change)
{
    struct stat status;
    cleanup_fd int to = open_plain(change->path, O_WRONLY);
    if (to < 0)
        return VERDICT_FAILED;
    if (fstat(to, &status) < 0)
        return VERDICT_FAILED;
    /* With no link left, the host has put another file at that path, and this one is lost. */
    if (status.st_nlink == 0 || known_changed(mirror, change->path, &status)) {
        errno = EBUSY;
        if (mirror->rules.yields)
            return VERDICT_FAILED;
        return VERDICT_KEPT;
    }
    cleanup_fd int from = open_plain(change->place, O_RDONLY);
    if (from < 0)
        return VERDICT_FAILED;
    if (overwrite_in_place(from, to) < 0)
        return VERDICT_FAILED;
    if (!mirror->rules.disposable && fdatasync(to) < 0)
        return VERDICT_FAILED;
    if (fstat(to, &status) < 0)
        return VERDICT_FAILED;
    known_agree(mirror, change->tree, change->path, fingerprint_of(&status));
    (void)remove_staged(change);
    return VERDICT_DONE;
}

static enum verdict apply(struct mirror *mirror, const struct pending *change)
{
    switch (change->role) {
    case PENDING_REMOVAL:
        return remove_path(mirror, change);
    case PENDING_REPLACEMENT:
        return replace_path(mirror, change);
    case PENDING_OVERWRITE:
        return overwrite_path(mirror, change);
    case PENDING_WITH_FOLDER:
        known_agree(mirror, change->tree, change->path, change->fingerprint);
        return VERDICT_DONE;
    default:
        return VERDICT_DONE;
    }
}

/*
 * What the host could not take lies staged on its disk, so its own state travels to the guest. What
 * a guest could not take stays pending, so that the host is asked to send it again.
 */
static void carry_out(struct mirror *mirror, struct pending *change)
{
    if (change->role == PENDING_MISSING)
        return;
    /* Its folder may be the one that could not be moved into place. */
    bool folder_uncertain = change->role == PENDING_WITH_FOLDER && mirror->problem.count;
    if (folder_uncertain && mirror->rules.yields)
        return;

    enum verdict verdict = apply(mirror, change);
    if (verdict == VERDICT_FAILED) {
        note_add(&mirror->problem, change->tree, change->path);
        if (mirror->rules.yields)
            return;
    }
    if (verdict != VERDICT_DONE) {
        known_mark_unsent(mirror, change->tree, change->path);
        if (change->role == PENDING_OVERWRITE)
            note_add(&mirror->stranded, change->tree, change->path);
    }
    change->role = PENDING_DONE;
}

/* A folder that becomes a file must wait until its entries are removed. */
static bool comes_before_removals(const struct pending *change)
{
    struct stat status;
    if (change->role != PENDING_REPLACEMENT)
        return change->role != PENDING_REMOVAL;
    if (file_look(AT_FDCWD, change->path, &status) < 0)
        return true;
    return !S_ISDIR(status.st_mode);
}

/* The sender lists removals first, each before that of its folder. */
static void carry_out_all(struct mirror *mirror)
{
    struct mirror_turn *turn = &mirror->turn;
    each (change, turn->pending) {
        change->waits = !comes_before_removals(change);
        if (!change->waits)
            carry_out(mirror, change);
    }
    each (change, turn->pending)
        if (change->waits)
            carry_out(mirror, change);
}

/* After a power cut, a removal must not have reached the disk without what replaces it. */
static void sync_trees(struct mirror *mirror)
{
    if (mirror->rules.disposable || !mirror->turn.pending.count)
        return;
    if (mirror->turn.files_written <= FILES_SYNCED_SINGLY)
        return;
    for (uint32_t tree = 0; tree < mirror->trees.count; tree++) {
        if (!mirror->trees.items[tree].receives)
            continue;
        cleanup_fd int top = open_plain(mirror->trees.items[tree].path, O_RDONLY);
        if (top < 0)
            continue;
        if (syncfs(top) < 0)
            note_add(&mirror->problem, tree, mirror->trees.items[tree].path);
    }
}

/* Takes back what was staged in vain, each entry before its folder, and asks for it again. */
static int refuse_the_rest(struct mirror *mirror)
{
    for (size_t left = mirror->turn.pending.count; left > 0; left--) {
        const struct pending *change = &mirror->turn.pending.items[left - 1];
        if (change->role == PENDING_DONE)
            continue;
        if (change->place)
            (void)remove_staged(change);
        if (mirror_post_path(mirror, LINK_REFUSED, change->tree, change->path, 0) < 0)
            return -1;
    }
    return 0;
}

/* Nobody will send it again, so what was staged is the only copy, and stays. */
static void keep_the_rest(struct mirror *mirror)
{
    each (change, mirror->turn.pending)
        if (change->role == PENDING_OVERWRITE)
            note_add(&mirror->stranded, change->tree, change->path);
}

static int forward_note(struct mirror *mirror, uint32_t type, const struct mirror_note *note)
{
    if (!mirror->rules.forwards_notes || !note->count)
        return 0;
    return mirror_post_path(mirror, type, note->tree, note->path, note->code);
}

int mirror_commit(struct mirror *mirror)
{
    if (mirror->turn.file.open)
        return -1;
    sync_trees(mirror);
    /* A file that failed to arrive may be the new name of one that another change would destroy. */
    if (mirror->problem.count)
        mirror->held_back = true;
    else
        carry_out_all(mirror);

    if (!mirror->peer_retries)
        keep_the_rest(mirror);
    else if (refuse_the_rest(mirror) < 0)
        return -1;
    arena_free(&mirror->turn.arena);
    mirror->turn = (struct mirror_turn){0};
    if (forward_note(mirror, LINK_PROBLEM, &mirror->problem) < 0)
        return -1;
    return forward_note(mirror, LINK_CONFLICT, &mirror->conflict);
}
