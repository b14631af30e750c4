/* Finds what changed since both ends last agreed, and sends it. */
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "tiers/guest/mirror/mirror_parts.h"

#include <linux/openat2.h>
#include <search.h>

enum { CHUNK = 64 * 1024, TICK_WAITS = 12 };

/* One walk over the trees. */
struct scan {
    struct mirror *mirror;
    struct arena arena;
    VEC(struct known_path *) changed;
    VEC(struct known_path *) unseen; /* Known paths that the walk did not meet. */
    uint64_t newest;                 /* The latest ctime among the changed. */
};

/*
 * What the host may not read is left out, as a command outside could not read it either. In the
 * guest it would be work that is lost.
 */
static bool is_left_out(const struct mirror *mirror)
{
    return errno == EACCES && !mirror->rules.must_read_all;
}

static void note_unless_harmless(struct mirror *mirror, uint32_t tree, const char *path)
{
    if (is_left_out(mirror))
        return;
    /* A process that still runs has moved it. The next turn finds it. */
    if (is_missing_error(errno))
        return;
    note_add(&mirror->problem, tree, path);
}

static bool is_mirrored_type(mode_t mode)
{
    return S_ISDIR(mode) || S_ISREG(mode) || S_ISLNK(mode);
}

static bool needs_sending(const struct known_path *known, const struct fingerprint *now)
{
    if (known->state != KNOWN_AGREED)
        return true;
    return memcmp(&known->fingerprint, now, sizeof *now) != 0;
}

/* Queues a path if it has changed. Returns its record if it is a folder, and otherwise NULL. */
static struct known_path *look_at(struct scan *scan, uint32_t tree, int dir, const char *name,
                                  const char *path)
{
    struct mirror *mirror = scan->mirror;
    struct stat status;
    if (file_look(dir, name, &status) < 0) {
        note_unless_harmless(mirror, tree, path);
        return NULL;
    }
    if (!is_mirrored_type(status.st_mode))
        return NULL;
    struct known_path *known = known_get(mirror, tree, path);
    if (!known)
        return NULL;
    struct fingerprint fingerprint = fingerprint_of(&status);
    bool changed = needs_sending(known, &fingerprint);
    known->state = KNOWN_AGREED;
    known->fingerprint = fingerprint;
    known->round = mirror->round;
    if (changed && known->queued_round != mirror->round) {
        known->queued_round = mirror->round;
        *vec_push(&scan->arena, &scan->changed) = known;
        scan->newest = larger(scan->newest, fingerprint.changed);
    }
    if (!S_ISDIR(status.st_mode))
        return NULL;
    return known;
}

static bool is_a_tree(const struct mirror *mirror, const char *path)
{
    each (tree, mirror->trees)
        if (equal(tree->path, path))
            return true;
    return false;
}

/* Adds the folders in `folder` to `folders`. */
static void list_folder(struct scan *scan, uint32_t tree, const char *folder, strings *folders)
{
    struct mirror *mirror = scan->mirror;
    cleanup_dir DIR *listing = dir_open(AT_FDCWD, folder);
    each_entry (entry, listing) {
        char path[PATH_MAX];
        if (snprintf(path, sizeof path, "%s/%s", folder, entry->d_name) >= PATH_MAX) {
            errno = ENAMETOOLONG;
            note_add(&mirror->problem, tree, folder);
        } else if (!is_a_tree(mirror, path)) {
            struct known_path *below = look_at(scan, tree, dirfd(listing), entry->d_name, path);
            if (below)
                *vec_push(&scan->arena, folders) = below->path;
        }
    }
    if (errno)
        note_unless_harmless(mirror, tree, folder);
}

static void walk(struct scan *scan, uint32_t tree)
{
    const char *top = scan->mirror->trees.items[tree].path;
    strings folders = {0};
    if (look_at(scan, tree, AT_FDCWD, top, top))
        *vec_push(&scan->arena, &folders) = top;
    for (size_t i = 0; i < folders.count; i++)
        list_folder(scan, tree, folders.items[i], &folders);
}

static void walk_sending_trees(struct scan *scan)
{
    for (uint32_t tree = 0; tree < scan->mirror->trees.count; tree++)
        if (scan->mirror->trees.items[tree].sends)
            walk(scan, tree);
}

static void collect_unseen(const void *node, VISIT visit, void *context)
{
    struct scan *scan = context;
    struct known_path *known = *(struct known_path *const *)node;
    if (visit != postorder && visit != leaf)
        return;
    if (known->round != scan->mirror->round && scan->mirror->trees.items[known->tree].sends)
        *vec_push(&scan->arena, &scan->unseen) = known;
}

/* Before Linux 6.13, a second write within one tick of the clock leaves a file's times alone. */
static void let_tick_pass(uint64_t newest)
{
    for (int waits = 0; waits < TICK_WAITS; waits++) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME_COARSE, &now);
        if ((uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec > newest)
            return;
        clock_sleep(MILLISECOND);
    }
}

static int post_entry(struct mirror *mirror, const struct known_path *known,
                      struct mirror_entry entry)
{
    entry.tree = known->tree;
    entry.path = known->path + strlen(mirror->trees.items[known->tree].path);
    return mirror_post(
        mirror, (struct outgoing){.type = LINK_ENTRY, .codec = mirror_entry_codec, .data = &entry});
}

/* Has the other end drop what it has of the file. */
static int abandon(struct mirror *mirror, struct known_path *known)
{
    int code = errno;
    known->state = KNOWN_UNSENT;
    note_add(&mirror->problem, known->tree, known->path);
    return mirror_post_path(mirror, LINK_PROBLEM, known->tree, known->path, code);
}

static int post_hole(struct mirror *mirror, off_t start, off_t end)
{
    uint64_t length = (uint64_t)(end - start);
    if (!length)
        return 0;
    return mirror_post(
        mirror, (struct outgoing){.type = LINK_HOLE, .data = &length, .size = sizeof length});
}

/* A file that grows meanwhile is sent up to `size`, and again on the next turn. */
static int send_content(struct mirror *mirror, struct known_path *known, int file, off_t size)
{
    char chunk[CHUNK];
    off_t data_end = 0;
    for (off_t at = 0; at < size;) {
        if (at == data_end) {
            off_t hole = at;
            if (next_data(file, hole, size, &at, &data_end) < 0)
                return abandon(mirror, known);
            if (post_hole(mirror, hole, at) < 0)
                return -1;
        }
        ssize_t got = pread(file, chunk, smaller(sizeof chunk, (uint64_t)(data_end - at)), at);
        if (got < 0)
            return abandon(mirror, known);
        if (got == 0)
            break;
        struct outgoing content = {.type = LINK_CONTENT, .data = chunk, .size = (size_t)got};
        if (mirror_post(mirror, content) < 0)
            return -1;
        at += got;
    }
    return mirror_post(mirror, (struct outgoing){.type = LINK_CONTENT});
}

/*
 * Passes over a path that cannot be read. Marked as unsent, it is tried again, and a file of its
 * name from the other end is a conflict.
 */
static int skip(struct mirror *mirror, struct known_path *known)
{
    bool left_out = is_left_out(mirror);
    known->state = KNOWN_UNSENT;
    if (left_out && !is_a_tree(mirror, known->path))
        return post_entry(mirror, known, (struct mirror_entry){.kind = ENTRY_GONE});
    note_unless_harmless(mirror, known->tree, known->path);
    return 0;
}

static int send_file(struct mirror *mirror, struct known_path *known)
{
    struct stat status;
    cleanup_fd int file =
        open_resolved(AT_FDCWD, known->path, O_RDONLY | O_NONBLOCK | O_NOCTTY, RESOLVE_NO_SYMLINKS);
    if (file < 0)
        return skip(mirror, known);
    if (fstat(file, &status) < 0)
        return skip(mirror, known);
    if (!S_ISREG(status.st_mode)) {
        errno = ENOENT;
        return skip(mirror, known);
    }
    struct mirror_entry entry = {
        .kind = ENTRY_FILE, .mode = status.st_mode, .time = status.st_mtim};
    if (post_entry(mirror, known, entry) < 0)
        return -1;
    return send_content(mirror, known, file, status.st_size);
}

static int send_link(struct mirror *mirror, struct known_path *known)
{
    cleanup_arena struct arena arena = {0};
    const char *target = path_link(&arena, AT_FDCWD, known->path);
    if (arena.failed)
        return -1;
    if (target)
        return post_entry(mirror, known,
                          (struct mirror_entry){.kind = ENTRY_LINK, .target = target});
    /* It is no longer a link. */
    if (errno == EINVAL)
        errno = ENOENT;
    return skip(mirror, known);
}

static int send_changed(struct mirror *mirror, struct known_path *known)
{
    mode_t mode = (mode_t)known->fingerprint.mode;
    if (S_ISREG(mode))
        return send_file(mirror, known);
    if (S_ISLNK(mode))
        return send_link(mirror, known);
    return post_entry(mirror, known, (struct mirror_entry){.kind = ENTRY_FOLDER, .mode = mode});
}

/* Backwards, so that a folder is empty when its turn comes. */
static int send_removals(struct scan *scan)
{
    struct mirror *mirror = scan->mirror;
    for (size_t left = scan->unseen.count; left > 0; left--) {
        struct known_path *known = scan->unseen.items[left - 1];
        if (known->round == mirror->round)
            continue;
        if (known->state == KNOWN_REMOVED) {
            known_forget(mirror, known->path);
            continue;
        }
        known->state = KNOWN_REMOVED;
        if (post_entry(mirror, known, (struct mirror_entry){.kind = ENTRY_GONE}) < 0)
            return -1;
    }
    return 0;
}

static int scan_and_send(struct scan *scan)
{
    struct mirror *mirror = scan->mirror;
    walk_sending_trees(scan);
    /* A file that could not be looked at must not pass for one that was removed. */
    if (!mirror->problem.count)
        twalk_r(mirror->known, collect_unseen, scan);
    /* A file that was moved during the walk may have been missed at both of its names. */
    if (scan->unseen.count)
        walk_sending_trees(scan);
    if (scan->arena.failed)
        return -1;
    let_tick_pass(scan->newest);
    if (send_removals(scan) < 0)
        return -1;
    each (known, scan->changed)
        if (send_changed(mirror, *known) < 0)
            return -1;
    const struct mirror_note *problem = &mirror->problem;
    if (!problem->count)
        return 0;
    return mirror_post_path(mirror, LINK_PROBLEM, problem->tree, problem->path, problem->code);
}

int mirror_send(struct mirror *mirror)
{
    struct scan scan = {.mirror = mirror};
    mirror->round++;
    int result = scan_and_send(&scan);
    arena_free(&scan.arena);
    return result;
}

int mirror_adopt(struct mirror *mirror)
{
    struct scan scan = {.mirror = mirror};
    mirror->round++;
    for (uint32_t tree = 0; tree < mirror->trees.count; tree++)
        walk(&scan, tree);
    bool failed = scan.arena.failed || mirror->problem.count;
    arena_free(&scan.arena);
    if (failed)
        return -1;
    return 0;
}
