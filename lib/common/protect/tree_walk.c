/*
 * Walks a tree of any depth. A command could nest folders until the stack or the descriptors run
 * out, so the walk uses no recursion and holds only one folder open.
 */
#include "common/protect/tree_walk.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"

/* One folder between the top of the walk and where the walk is. */
struct tree_level {
    size_t path_length;
    size_t pending_below; /* The length of `pending` without this folder's subfolders. */
    dev_t device;
    ino_t inode;
};

struct tree_walk {
    struct arena *arena;
    const strings *skipped;
    entry_function *visit;
    void *context;
    sbx_error **err;

    DIR *folder;
    struct buf path;
    struct buf pending; /* A stack of the names of the folders still to enter, each after a NUL. */
    struct buf levels;  /* A stack of struct tree_level. */
};

static int cannot_search(struct arena *arena, const char *folder, sbx_error **err)
{
    int code = errno;
    const char *shown = quote_word(arena, folder);
    errno = code;
    return fail_errno(err, "cannot search %s for paths to hide", shown);
}

/* The search has at least the command's rights, so the command cannot enter such a folder either.
 */
int tree_walk_check_skip(struct arena *arena, const char *folder, sbx_error **err)
{
    switch (errno) {
    case ENOENT:
    case ENOTDIR:
    case EACCES:
    case ELOOP:
        return 0;
    default:
        return cannot_search(arena, folder, err);
    }
}

static void walk_free(struct tree_walk *walk)
{
    dir_close(&walk->folder);
    buf_free(&walk->path);
    buf_free(&walk->pending);
    buf_free(&walk->levels);
}

static bool is_out_of_memory(const struct tree_walk *walk)
{
    return walk->path.failed || walk->pending.failed || walk->levels.failed;
}

static struct tree_level current_level(const struct tree_walk *walk)
{
    struct tree_level level;
    memcpy(&level, walk->levels.data + walk->levels.length - sizeof level, sizeof level);
    return level;
}

static void drop_level(struct tree_walk *walk)
{
    buf_truncate(&walk->pending, current_level(walk).pending_below);
    buf_truncate(&walk->levels, walk->levels.length - sizeof(struct tree_level));
}

static void move_to(struct tree_walk *walk, DIR *folder)
{
    dir_close(&walk->folder);
    walk->folder = folder;
}

/* Reads the folder that the walk has just entered. */
static int read_level(struct tree_walk *walk)
{
    struct stat status;
    if (fstat(dirfd(walk->folder), &status) < 0)
        return cannot_search(walk->arena, buf_text(&walk->path), walk->err);
    struct tree_level level = {.path_length = walk->path.length,
                               .pending_below = walk->pending.length,
                               .device = status.st_dev,
                               .inode = status.st_ino};
    buf_add(&walk->levels, &level, sizeof level);
    each_entry (entry, walk->folder) {
        if (walk->visit(walk->context, &walk->path, entry->d_name) < 0)
            return -1;
        if (entry_is_folder(walk->folder, entry)) {
            buf_add(&walk->pending, "", 1);
            buf_puts(&walk->pending, entry->d_name);
        }
    }
    return 0;
}

/* Opening it through "." fails unless it may be searched, which the way back by ".." needs. */
static DIR *open_subfolder(DIR *parent, const char *name)
{
    cleanup_fd int place =
        openat(dirfd(parent), name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (place < 0)
        return NULL;
    return dir_open(place, ".");
}

static void append_name(struct buf *path, const char *name)
{
    if (path->length > 1)
        buf_puts(path, "/");
    buf_puts(path, name);
}

/* Enters the next pending folder, unless that is skipped or out of reach. */
static int descend(struct tree_walk *walk)
{
    size_t parent_length = walk->path.length;
    const char *separator = memrchr(walk->pending.data, '\0', walk->pending.length);
    const char *name = separator + 1;
    append_name(&walk->path, name);
    const char *path = buf_text(&walk->path);
    DIR *child = NULL;
    if (!strings_have(walk->skipped, path)) {
        child = open_subfolder(walk->folder, name);
        if (!child && tree_walk_check_skip(walk->arena, path, walk->err) < 0)
            return -1;
    }
    buf_truncate(&walk->pending, (size_t)(separator - walk->pending.data));
    if (!child) {
        buf_truncate(&walk->path, parent_length);
        return 0;
    }
    move_to(walk, child);
    return read_level(walk);
}

static bool is_at_level(const struct tree_walk *walk, const struct tree_level *level)
{
    struct stat status;
    if (!walk->folder)
        return false;
    if (fstat(dirfd(walk->folder), &status) < 0)
        return false;
    return status.st_dev == level->device && status.st_ino == level->inode;
}

/* Goes back to the nearest folder above that still exists. */
static int ascend(struct tree_walk *walk)
{
    for (drop_level(walk); walk->levels.length; drop_level(walk)) {
        struct tree_level level = current_level(walk);
        buf_truncate(&walk->path, level.path_length);
        if (walk->folder)
            move_to(walk, dir_open(dirfd(walk->folder), ".."));
        if (is_at_level(walk, &level))
            return 0;
        /* The folder was moved or removed meanwhile, so the way back is by name. */
        dir_close(&walk->folder);
        walk->folder = dir_open(AT_FDCWD, path_join(walk->arena, walk->path.data, "."));
        if (walk->folder)
            return 0;
        if (tree_walk_check_skip(walk->arena, walk->path.data, walk->err) < 0)
            return -1;
    }
    return 0;
}

static int advance(struct tree_walk *walk)
{
    if (walk->pending.length > current_level(walk).pending_below)
        return descend(walk);
    return ascend(walk);
}

int tree_walk(struct arena *arena, const char *top, const strings *skipped, entry_function *visit,
              void *context, sbx_error **err)
{
    __attribute__((cleanup(walk_free))) struct tree_walk walk = {
        .arena = arena, .skipped = skipped, .visit = visit, .context = context, .err = err};
    if (strings_have(skipped, top))
        return 0;
    buf_puts(&walk.path, top);
    /* With the slash, a link to a folder is followed. */
    walk.folder = dir_open(AT_FDCWD, arena_printf(arena, "%s/", top));
    if (!walk.folder)
        return tree_walk_check_skip(arena, top, err);
    if (read_level(&walk) < 0)
        return -1;
    while (!is_out_of_memory(&walk)) {
        if (!walk.levels.length)
            return 0;
        if (advance(&walk) < 0)
            return -1;
    }
    return fail_memory(err);
}
