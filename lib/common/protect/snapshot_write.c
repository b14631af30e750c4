/* Writes the differences between two snapshots, where a command may be swapping folders. */
#include "common/base/file.h"
#include "common/base/random.h"
#include "common/protect/snapshot.h"

#define OPEN_FLAGS (O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

/* Where one entry goes. */
struct place {
    int folder;
    const char *name;
    enum write_manner manner;
};

/* A command could take the write permission off a folder to keep its file in place. */
static void unlock(int folder)
{
    struct stat status;
    if (fstat(folder, &status) == 0 && !(status.st_mode & S_IWUSR))
        (void)file_set_mode(folder, ".", status.st_mode | S_IWUSR);
}

static bool is_the_persons(const struct place *place)
{
    return place->manner == WRITE_WHOLE || place->manner == WRITE_IN_PLACE;
}

/* What root's command makes belongs to the workspace's owner, and so does what root makes for it.
 */
static int give_to_owner(const struct place *place, const char *name)
{
    struct stat folder;
    if (!is_the_persons(place) || geteuid() != 0)
        return 0;
    if (fstat(place->folder, &folder) < 0)
        return -1;
    if (folder.st_uid == 0)
        return 0;
    return fchownat(place->folder, name, folder.st_uid, folder.st_gid, AT_SYMLINK_NOFOLLOW);
}

static int fill(int fd, const struct file_entry *entry)
{
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, entry->modified};
    if (fd_write_all(fd, entry->data, entry->size) < 0)
        return -1;
    if (fchmod(fd, entry->mode & 0777) < 0)
        return -1;
    if (!entry->modified.tv_sec)
        return 0;
    return futimens(fd, times);
}

static int create(const struct place *place, const char *name, const struct file_entry *entry)
{
    if (S_ISLNK(entry->mode))
        return symlinkat(entry->data, place->folder, name);
    cleanup_fd int fd = openat(place->folder, name, OPEN_FLAGS | O_CREAT | O_EXCL, 0600);
    if (fd < 0 || fill(fd, entry) < 0)
        return -1;
    if (!is_the_persons(place) || !entry->size)
        return 0;
    return fdatasync(fd);
}

static int create_and_rename(const struct place *place, const char *temporary,
                             const struct file_entry *entry)
{
    if (create(place, temporary, entry) < 0)
        return -1;
    if (give_to_owner(place, temporary) < 0)
        return -1;
    return renameat(place->folder, temporary, place->folder, place->name);
}

static int replace(const struct place *place, const struct file_entry *entry)
{
    char token[13];
    char temporary[32];
    if (random_token(token, sizeof token) < 0)
        return -1;
    snprintf(temporary, sizeof temporary, ".sbx-write-%s", token);
    if (create_and_rename(place, temporary, entry) == 0)
        return 0;
    int cause = errno;
    (void)unlinkat(place->folder, temporary, 0);
    return fail_with(cause);
}

/* Room is taken first, so that a full disk does not leave half of the new version. */
static int overwrite(const struct place *place, const struct edit *edit)
{
    struct stat status;
    off_t size = (off_t)edit->after.size;
    if (!(edit->before.mode & S_IWUSR))
        (void)file_set_mode(place->folder, place->name, edit->before.mode | S_IWUSR);
    cleanup_fd int fd = openat(place->folder, place->name, OPEN_FLAGS);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    /* A command could have made it another name of any file of the person's. */
    bool is_shared = place->manner != WRITE_STAND_IN && status.st_nlink > 1;
    if (!S_ISREG(status.st_mode) || is_shared)
        return fail_with(EMLINK);
    bool grows = size > status.st_size;
    if (grows && fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, size) < 0 && errno != EOPNOTSUPP)
        return -1;
    if (fd_write_all(fd, edit->after.data, edit->after.size) < 0 || ftruncate(fd, size) < 0)
        return -1;
    struct file_entry without_content = edit->after;
    without_content.size = 0;
    return fill(fd, &without_content);
}

static int make_folder(const struct place *place, const struct file_entry *entry)
{
    if (mkdirat(place->folder, place->name, 0700) < 0)
        return errno == EEXIST ? 0 : -1;
    if (file_set_mode(place->folder, place->name, (entry->mode & 0777) | S_IRWXU) < 0)
        return -1;
    return give_to_owner(place, place->name);
}

/* It does not take the place of a file that somebody has just made. */
static int create_empty(const struct place *place, const struct file_entry *entry)
{
    if (create(place, place->name, entry) < 0)
        return errno == EEXIST ? 0 : -1;
    return give_to_owner(place, place->name);
}

static int put(const struct place *place, const struct edit *edit)
{
    bool stays_a_file = S_ISREG(edit->before.mode) && S_ISREG(edit->after.mode);
    if (S_ISDIR(edit->after.mode))
        return make_folder(place, &edit->after);
    if (place->manner == WRITE_STAND_IN && stays_a_file)
        return overwrite(place, edit);
    if (place->manner == WRITE_STAND_IN && !edit->before.mode)
        return create(place, place->name, &edit->after);
    if (!edit->before.mode && !edit->after.size)
        return create_empty(place, &edit->after);
    bool may_keep_inode = !edit->before.has_writer && !edit->before.needs_new_inode;
    bool may_overwrite = place->manner == WRITE_IN_PLACE && stays_a_file && may_keep_inode;
    if (may_overwrite && overwrite(place, edit) == 0)
        return 0;
    return replace(place, &edit->after);
}

/* A folder that has gained a file meanwhile stays, for the next look to deal with. */
static int take_away(const struct place *place, const struct edit *edit)
{
    int flags = S_ISDIR(edit->before.mode) ? AT_REMOVEDIR : 0;
    if (unlinkat(place->folder, place->name, flags) == 0)
        return 0;
    if (errno == ENOENT || errno == ENOTEMPTY)
        return 0;
    return -1;
}

static bool needs_removal(const struct edit *edit)
{
    if (!edit->before.mode)
        return false;
    return !edit->after.mode || S_ISDIR(edit->before.mode) != S_ISDIR(edit->after.mode);
}

/* Sockets and FIFOs have no content that sbx could keep. */
static bool can_be_made(const struct file_entry *entry)
{
    return S_ISREG(entry->mode) || S_ISLNK(entry->mode) || S_ISDIR(entry->mode);
}

struct writing {
    struct arena *arena;
    int dir;
    const char *top;
    enum write_manner manner;
};

static int take_step(const struct writing *writing, const struct edit *edit,
                     int (*step)(const struct place *, const struct edit *))
{
    struct place place = {.manner = writing->manner};
    const char *path = arena_printf(writing->arena, "%s%s", writing->top, edit->after.path);
    if (writing->arena->failed)
        return fail_with(ENOMEM);
    cleanup_fd int folder = snapshot_open_parent(writing->dir, path, &place.name);
    if (folder < 0)
        return -1;
    place.folder = folder;
    if (step(&place, edit) == 0)
        return 0;
    if (errno != EACCES)
        return -1;
    unlock(folder);
    return step(&place, edit);
}

int snapshot_write(int dir, const char *path, const snapshot *have, const snapshot *want,
                   enum write_manner manner)
{
    cleanup_arena struct arena arena = {0};
    struct writing writing = {.arena = &arena, .dir = dir, .top = path, .manner = manner};
    edit_list edits = snapshot_compare(&arena, have, want);
    each (entry, *have) {
        struct file_entry wanted = snapshot_at(want, entry->path);
        if (entry->needs_new_inode && entries_equal(entry, &wanted))
            *vec_push(&arena, &edits) = (struct edit){*entry, wanted};
    }
    if (arena.failed)
        return fail_with(ENOMEM);
    for (size_t left = edits.count; left > 0; left--) {
        struct edit *edit = &edits.items[left - 1];
        if (!needs_removal(edit))
            continue;
        if (take_step(&writing, edit, take_away) < 0)
            return -1;
        edit->before = entry_missing(edit->before.path);
    }
    each (edit, edits)
        if (can_be_made(&edit->after) && take_step(&writing, edit, put) < 0)
            return -1;
    return 0;
}
