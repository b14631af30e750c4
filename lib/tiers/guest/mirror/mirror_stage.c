/* Puts what arrives on the disk, and touches nothing that is there already. No link is followed. */
#include "common/base/file.h"
#include "common/base/path.h"
#include "tiers/guest/mirror/mirror_parts.h"

#include <linux/openat2.h>
#include <sys/xattr.h>

/* Bounds the memory that one turn of a guest can take on the host. */
#define PENDING_BYTES_MAX (256 * MIB)

enum { ATTRIBUTE_MAX = 64 * 1024 };

/* Where a path arrives: at itself, or within a staged folder that stands in for a missing one. */
struct arrival {
    struct arena arena;
    uint32_t tree;
    const char *path, *place;
    int dir; /* The folder that holds `place`. */
};

static void arrival_close(struct arrival *arrival)
{
    fd_close(&arrival->dir);
    arena_free(&arrival->arena);
}

#define cleanup_arrival __attribute__((cleanup(arrival_close)))

void pending_add(struct mirror *mirror, struct pending pending)
{
    struct mirror_turn *turn = &mirror->turn;
    turn->pending_bytes += sizeof pending + strlen(pending.path);
    if (pending.place)
        turn->pending_bytes += strlen(pending.place);
    if (turn->pending_bytes > PENDING_BYTES_MAX) {
        turn->arena.failed = true;
        return;
    }
    pending.path = arena_copy(&turn->arena, pending.path);
    pending.place = arena_copy(&turn->arena, pending.place);
    *vec_push(&turn->arena, &turn->pending) = pending;
}

void pending_fail(struct mirror *mirror, uint32_t tree, const char *path)
{
    note_add(&mirror->problem, tree, path);
    pending_add(mirror, (struct pending){.role = PENDING_MISSING, .tree = tree, .path = path});
}

static bool is_top(const struct mirror *mirror, uint32_t tree, const char *path)
{
    return strcmp(mirror->trees.items[tree].path, path) == 0;
}

static bool in_staged_folder(const struct arrival *arrival)
{
    return strcmp(arrival->path, arrival->place) != 0;
}

static enum pending_role role_of(const struct mirror *mirror, const struct arrival *arrival)
{
    if (is_top(mirror, arrival->tree, arrival->path))
        return PENDING_OVERWRITE;
    if (in_staged_folder(arrival))
        return PENDING_WITH_FOLDER;
    return PENDING_REPLACEMENT;
}

/* Makes an entry under a name that is free, or fails with EEXIST. */
typedef int entry_maker(int dir, const char *name, void *what);

/* Records an entry that was made at `place`. If it was a file, `staged` is how it was written. */
static int record(struct mirror *mirror, const struct arrival *arrival, const char *place,
                  const struct fingerprint *staged)
{
    struct stat status;
    if (file_look(arrival->dir, path_name(place), &status) < 0)
        return -1;
    struct fingerprint fingerprint = fingerprint_of(&status);
    if (!staged)
        staged = &fingerprint;
    if (strcmp(place, arrival->path) == 0) {
        known_agree_placed(mirror, arrival->tree, place, *staged, &status);
        return 0;
    }
    pending_add(mirror, (struct pending){.role = role_of(mirror, arrival),
                                         .tree = arrival->tree,
                                         .path = arrival->path,
                                         .place = place,
                                         .fingerprint = fingerprint});
    return 0;
}

/* A path that neither end had is made at once. Any other is made beside its place. */
static int make_entry(struct mirror *mirror, struct arrival *arrival, entry_maker *make, void *what,
                      const struct fingerprint *staged)
{
    if (in_staged_folder(arrival) || !known_changed(mirror, arrival->path, NULL)) {
        if (make(arrival->dir, path_name(arrival->place), what) == 0)
            return record(mirror, arrival, arrival->place, staged);
        if (errno != EEXIST || in_staged_folder(arrival))
            return -1;
    }
    const char *aside = aside_path(&arrival->arena, arrival->place, mirror->turn.token);
    if (strlen(aside) >= PATH_MAX)
        return fail_with(ENAMETOOLONG);
    if (make(arrival->dir, path_name(aside), what) < 0)
        return -1;
    return record(mirror, arrival, aside, staged);
}

/* A folder stays open to its owner, or what is in it could not be kept up to date. */
static int set_folder_mode(int dir, const char *name, mode_t mode)
{
    struct stat status;
    if (file_look(dir, name, &status) < 0)
        return -1;
    mode_t wanted = (status.st_mode & 07000) | mode | 0700;
    if ((status.st_mode & 07777) == wanted)
        return 0;
    return file_set_mode(dir, name, wanted);
}

static int make_folder(int dir, const char *name, void *mode)
{
    if (mkdirat(dir, name, 0700) < 0)
        return -1;
    return set_folder_mode(dir, name, *(mode_t *)mode);
}

static int make_link(int dir, const char *name, void *target)
{
    return symlinkat(target, dir, name);
}

static int make_file(int dir, const char *name, void *file)
{
    (void)dir;
    return arriving_name(file, name);
}

static bool holds_folder(int dir, const char *name)
{
    struct stat status;
    if (file_look(dir, name, &status) < 0)
        return false;
    return S_ISDIR(status.st_mode);
}

/* Finds the folder at arrival->place, or the one that is staged for it. */
static bool find_folder(struct mirror *mirror, struct arrival *arrival, const char **folder)
{
    *folder = arrival->place;
    if (holds_folder(arrival->dir, path_name(*folder)))
        return true;
    *folder = aside_path(&arrival->arena, arrival->place, mirror->turn.token);
    return holds_folder(arrival->dir, path_name(*folder));
}

/* Makes a folder that the sender has and this end lacks, with the mode that it last had. */
static int remake_folder(struct mirror *mirror, struct arrival *arrival)
{
    const struct known_path *known = known_find(mirror, arrival->path);
    mode_t mode = 0700;
    if (known && S_ISDIR(known->fingerprint.mode))
        mode = (mode_t)known->fingerprint.mode & 0777;
    if (make_entry(mirror, arrival, make_folder, &mode, NULL) < 0)
        return -1;
    /* The mode is a guess, so the guest asks for the host's. */
    if (mirror->rules.yields)
        pending_add(mirror, (struct pending){.role = PENDING_MISSING,
                                             .tree = arrival->tree,
                                             .path = arrival->path});
    return 0;
}

/* Moves arrival->dir down into the folder at arrival->place. A missing one is staged. */
static int enter_folder(struct mirror *mirror, struct arrival *arrival)
{
    const char *folder;
    if (!find_folder(mirror, arrival, &folder)) {
        if (remake_folder(mirror, arrival) < 0)
            return -1;
        if (!find_folder(mirror, arrival, &folder))
            return fail_with(ENOENT);
    }
    cleanup_fd int above = fd_take(&arrival->dir);
    arrival->dir = open_beneath(above, path_name(folder), O_PATH | O_DIRECTORY);
    arrival->place = folder;
    if (arrival->dir < 0)
        return -1;
    return 0;
}

/* Walks down from the top of the tree, and stages each folder that is missing on the way. */
static int locate_step_by_step(struct mirror *mirror, struct arrival *arrival)
{
    struct arena *arena = &arrival->arena;
    const char *top = mirror->trees.items[arrival->tree].path;
    strings steps = strings_split(arena, arrival->path + strlen(top) + 1, '/');
    arrival->dir = open_resolved(AT_FDCWD, top, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (arrival->dir < 0)
        return -1;
    arrival->path = top;
    arrival->place = top;
    for (size_t i = 0; i < steps.count; i++) {
        arrival->path = path_join(arena, arrival->path, steps.items[i]);
        arrival->place = path_join(arena, arrival->place, steps.items[i]);
        if (arena->failed || i + 1 == steps.count)
            break;
        if (enter_folder(mirror, arrival) < 0)
            return -1;
    }
    if (arena->failed)
        return fail_with(ENOMEM);
    if (strlen(arrival->place) >= PATH_MAX)
        return fail_with(ENAMETOOLONG);
    return 0;
}

/* Sets arrival->place and arrival->dir. */
static int locate(struct mirror *mirror, struct arrival *arrival)
{
    const char *name;
    arrival->place = arrival->path;
    arrival->dir = open_folder_of(arrival->path, &name);
    if (arrival->dir >= 0)
        return 0;
    if (!is_missing_error(errno) || is_top(mirror, arrival->tree, arrival->path))
        return -1;
    return locate_step_by_step(mirror, arrival);
}

int stage_folder(struct mirror *mirror, uint32_t tree, const char *path, mode_t mode)
{
    cleanup_arrival struct arrival arrival = {.tree = tree, .path = path, .dir = -1};
    if (locate(mirror, &arrival) < 0)
        return -1;
    /* Two folders of one name are merged. */
    if (holds_folder(arrival.dir, path_name(arrival.place))) {
        if (set_folder_mode(arrival.dir, path_name(arrival.place), mode) < 0)
            return -1;
        return record(mirror, &arrival, arrival.place, NULL);
    }
    /* A folder staged beside the top of a tree would lie outside the tree. */
    if (is_top(mirror, tree, path))
        return fail_with(ENOTDIR);
    return make_entry(mirror, &arrival, make_folder, &mode, NULL);
}

int stage_link(struct mirror *mirror, uint32_t tree, const char *path, const char *target)
{
    cleanup_arrival struct arrival arrival = {.tree = tree, .path = path, .dir = -1};
    if (locate(mirror, &arrival) < 0)
        return -1;
    return make_entry(mirror, &arrival, make_link, (void *)target, NULL);
}

/* A tree that is a single file is a mount: it has no folder of its own to stage in. */
static int locate_in_staging_folder(struct mirror *mirror, struct arrival *arrival)
{
    const char *name;
    if (!mirror->staging_folder || is_folder(arrival->path))
        return fail_with(EISDIR);
    const char *numbered = arena_printf(&arrival->arena, "%s/%u-%s", mirror->staging_folder,
                                        arrival->tree, path_name(arrival->path));
    arrival->place = aside_path(&arrival->arena, numbered, mirror->turn.token);
    arrival->dir = open_folder_of(arrival->place, &name);
    if (arrival->dir < 0)
        return -1;
    return 0;
}

static int locate_file(struct mirror *mirror, struct arrival *arrival)
{
    if (is_top(mirror, arrival->tree, arrival->path))
        return locate_in_staging_folder(mirror, arrival);
    return locate(mirror, arrival);
}

int stage_file(struct mirror *mirror, const char *path, const struct mirror_entry *entry)
{
    cleanup_arrival struct arrival arrival = {.tree = entry->tree, .path = path, .dir = -1};
    struct arriving_file *file = &mirror->turn.file;
    if (locate_file(mirror, &arrival) < 0)
        return -1;
    *file = (struct arriving_file){.open = true,
                                   .fd = -1,
                                   .dir = fd_take(&arrival.dir),
                                   .tree = entry->tree,
                                   .mode = entry->mode & 0777,
                                   .time = entry->time,
                                   .path = strdup(path),
                                   .place = strdup(arrival.place)};
    if (!file->path || !file->place)
        return -1;
    return arriving_create(file, mirror->turn.token);
}

/* An edit outside would leave the file's group, ACL and other attributes as they are. */
static void inherit_attributes(const struct arriving_file *file)
{
    struct stat status;
    char names[4096];
    const char *name = path_name(file->place);
    if (file_look(file->dir, name, &status) < 0)
        return;
    if (!S_ISREG(status.st_mode))
        return;
    cleanup_fd int old = open_beneath(file->dir, name, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (old < 0)
        return;
    /* A group that the sandbox does not map cannot be given, and the content matters more. */
    int ignored = fchown(file->fd, (uid_t)-1, status.st_gid);
    (void)ignored;
    ssize_t length = flistxattr(old, names, sizeof names);
    for (ssize_t at = 0; at < length; at += (ssize_t)strlen(names + at) + 1) {
        char value[ATTRIBUTE_MAX];
        /* New content must not get the old file's capabilities. */
        if (equal(names + at, "security.capability"))
            continue;
        ssize_t size = fgetxattr(old, names + at, value, sizeof value);
        if (size >= 0)
            (void)fsetxattr(file->fd, names + at, value, (size_t)size, 0);
    }
}

int stage_file_finish(struct mirror *mirror)
{
    struct arriving_file *file = &mirror->turn.file;
    cleanup_arrival struct arrival arrival = {
        .tree = file->tree, .path = file->path, .place = file->place, .dir = -1};
    struct stat status;
    mirror->turn.files_written++;
    if (!mirror->rules.disposable)
        inherit_attributes(file);
    bool sync = !mirror->rules.disposable && mirror->turn.files_written <= FILES_SYNCED_SINGLY;
    if (arriving_complete(file, sync) < 0)
        return -1;
    if (fstat(file->fd, &status) < 0)
        return -1;
    arrival.dir = fd_duplicate(file->dir);
    if (arrival.dir < 0)
        return -1;
    struct fingerprint staged = fingerprint_of(&status);
    return make_entry(mirror, &arrival, make_file, file, &staged);
}
