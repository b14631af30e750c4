/* Finds what a glob matches, in a tree of any depth. */
#include "common/protect/glob.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"

#include <fnmatch.h>

/* A path needs room for a slash and a NUL. */
enum { PATH_LONGEST = PATH_MAX - 2, LISTINGS_KEPT = 128 };

const char *glob_escape(struct arena *arena, const char *path)
{
    cleanup_buf struct buf escaped = {0};
    if (!strpbrk(path, GLOB_CHARACTERS))
        return path;
    for (; *path; path++) {
        if (strchr(GLOB_CHARACTERS, *path))
            buf_puts(&escaped, "\\");
        buf_add(&escaped, path, 1);
    }
    arena->failed |= escaped.failed;
    return arena_copy(arena, buf_text(&escaped));
}

const char *glob_literal(struct arena *arena, const char *pattern)
{
    cleanup_buf struct buf plain = {0};
    if (!strpbrk(pattern, GLOB_CHARACTERS))
        return pattern;
    for (; *pattern; pattern++) {
        if (*pattern == '\\' && pattern[1])
            pattern++;
        else if (strchr("*?[", *pattern))
            return NULL;
        buf_add(&plain, pattern, 1);
    }
    arena->failed |= plain.failed;
    return arena_copy(arena, buf_text(&plain));
}

/* The search for one glob. */
struct query {
    struct glob_search *search;
    struct arena *arena;
    strings steps;
    const strings *skipped;
    strings *found;
    sbx_error **err;
};

static int match_steps(struct query *query, const char *path, size_t step);

static int cannot_search(struct query *query, const char *folder)
{
    int code = errno;
    const char *shown = quote_word(query->arena, folder);
    errno = code;
    return fail_errno(query->err, "cannot search %s for paths to hide", shown);
}

/* What is searched has at least the rights of the command, which cannot get in there either. */
static bool is_out_of_reach(void)
{
    return errno == ENOENT || errno == ENOTDIR || errno == EACCES || errno == ELOOP;
}

static void add_folder_above(struct query *query, const char *long_path)
{
    const char *slash = memrchr(long_path, '/', PATH_LONGEST);
    size_t length = (size_t)(slash - long_path);
    const char *last = query->found->count ? query->found->items[query->found->count - 1] : "";
    if (strlen(last) != length || memcmp(last, long_path, length) != 0)
        *vec_push(query->arena, query->found) = arena_slice(query->arena, long_path, length);
}

static int list_folder(struct query *query, const char *folder, strings *names)
{
    struct glob_search *search = query->search;
    each (known, search->listings)
        if (equal(known->folder, folder)) {
            *names = known->names;
            return 0;
        }
    /* With the slash, a link to a folder is followed. */
    const char *followed = arena_printf(query->arena, "%s/", folder);
    cleanup_dir DIR *listing = dir_open(AT_FDCWD, followed);
    if (!listing && !is_out_of_reach())
        return cannot_search(query, folder);
    each_entry (entry, listing)
        strings_add(query->arena, names, entry->d_name);
    if (search->listings.count < LISTINGS_KEPT)
        *vec_push(query->arena, &search->listings) = (struct glob_listing){folder, *names};
    return 0;
}

int glob_list(struct glob_search *search, const char *folder, strings *names, sbx_error **err)
{
    struct query query = {.search = search, .arena = search->arena, .err = err};
    return list_folder(&query, folder, names);
}

static int match_wildcard(struct query *query, const char *folder, size_t step)
{
    const char *wanted = query->steps.items[step];
    size_t plain = strcspn(wanted, GLOB_CHARACTERS);
    strings names = {0};
    if (list_folder(query, folder, &names) < 0)
        return -1;
    each (name, names) {
        if (strncmp(wanted, *name, plain) != 0 || fnmatch(wanted, *name, 0) != 0)
            continue;
        if (match_steps(query, path_join(query->arena, folder, *name), step + 1) < 0)
            return -1;
    }
    return 0;
}

/* One folder between the top of a walk and where the walk is. */
struct level {
    size_t path_length;
    size_t pending_below; /* The length of `pending` without this folder's subfolders. */
    dev_t device;
    ino_t inode;
};

/* A command can make a tree of any depth, so a walk uses no recursion and holds one folder open. */
struct walk {
    struct query *query;
    size_t step; /* The one after "**". */
    DIR *folder;
    struct buf path;
    struct buf pending; /* The names of the folders still to enter, each after a NUL. */
    struct buf levels;  /* A stack of struct level. */
};

static void walk_free(struct walk *walk)
{
    dir_close(&walk->folder);
    buf_free(&walk->path);
    buf_free(&walk->pending);
    buf_free(&walk->levels);
}

static struct level current_level(const struct walk *walk)
{
    struct level level;
    memcpy(&level, walk->levels.data + walk->levels.length - sizeof level, sizeof level);
    return level;
}

static void drop_level(struct walk *walk)
{
    buf_truncate(&walk->pending, current_level(walk).pending_below);
    buf_truncate(&walk->levels, walk->levels.length - sizeof(struct level));
}

static void append_name(struct buf *path, const char *name)
{
    if (path->length > 1)
        buf_puts(path, "/");
    buf_puts(path, name);
}

static int take_match(struct walk *walk, const char *name)
{
    struct query *query = walk->query;
    if (walk->path.length > PATH_LONGEST) {
        add_folder_above(query, walk->path.data);
        return 0;
    }
    return match_steps(query, path_join(query->arena, buf_text(&walk->path), name), walk->step + 1);
}

/* Reads the folder that the walk has just entered. */
static int read_level(struct walk *walk)
{
    const char *wanted = walk->query->steps.items[walk->step];
    struct stat status;
    if (fstat(dirfd(walk->folder), &status) < 0)
        return cannot_search(walk->query, buf_text(&walk->path));
    struct level level = {walk->path.length, walk->pending.length, status.st_dev, status.st_ino};
    buf_add(&walk->levels, &level, sizeof level);
    each_entry (entry, walk->folder) {
        if (fnmatch(wanted, entry->d_name, 0) == 0 && take_match(walk, entry->d_name) < 0)
            return -1;
        if (entry_is_folder(walk->folder, entry)) {
            buf_add(&walk->pending, "", 1);
            buf_puts(&walk->pending, entry->d_name);
        }
    }
    return 0;
}

static int descend(struct walk *walk)
{
    size_t parent_length = walk->path.length;
    const char *name = (char *)memrchr(walk->pending.data, '\0', walk->pending.length) + 1;
    append_name(&walk->path, name);
    bool skipped = strings_have(walk->query->skipped, buf_text(&walk->path));
    /* Through ".", it opens only if it can be searched too, and so be left again by "..". */
    cleanup_fd int place = -1;
    DIR *child = NULL;
    if (!skipped)
        place = openat(dirfd(walk->folder), name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (place >= 0)
        child = dir_open(place, ".");
    if (!child && !skipped && !is_out_of_reach())
        return cannot_search(walk->query, buf_text(&walk->path));
    buf_truncate(&walk->pending, (size_t)(name - 1 - walk->pending.data));
    if (!child) {
        buf_truncate(&walk->path, parent_length);
        return 0;
    }
    dir_close(&walk->folder);
    walk->folder = child;
    return read_level(walk);
}

static bool is_level(DIR *folder, const struct level *level)
{
    struct stat status;
    if (!folder || fstat(dirfd(folder), &status) < 0)
        return false;
    return status.st_dev == level->device && status.st_ino == level->inode;
}

static int ascend(struct walk *walk)
{
    for (drop_level(walk); walk->levels.length; drop_level(walk)) {
        struct level level = current_level(walk);
        buf_truncate(&walk->path, level.path_length);
        DIR *parent = walk->folder ? dir_open(dirfd(walk->folder), "..") : NULL;
        dir_close(&walk->folder);
        walk->folder = parent;
        if (is_level(parent, &level))
            return 0;
        /* The folder was moved or removed meanwhile, so the way back is by name. */
        dir_close(&walk->folder);
        walk->folder = dir_open(AT_FDCWD, path_join(walk->query->arena, walk->path.data, "."));
        if (walk->folder)
            return 0;
        if (!is_out_of_reach())
            return cannot_search(walk->query, walk->path.data);
    }
    return 0;
}

static int match_any_depth(struct query *query, const char *top, size_t step)
{
    __attribute__((cleanup(walk_free))) struct walk walk = {.query = query, .step = step};
    if (strings_have(query->skipped, top))
        return 0;
    buf_puts(&walk.path, top);
    walk.folder = dir_open(AT_FDCWD, arena_printf(query->arena, "%s/", top));
    if (!walk.folder)
        return is_out_of_reach() ? 0 : cannot_search(query, top);
    int result = read_level(&walk);
    while (result == 0) {
        if (walk.path.failed || walk.pending.failed || walk.levels.failed)
            return fail_memory(query->err);
        if (!walk.levels.length)
            break;
        if (walk.pending.length > current_level(&walk).pending_below)
            result = descend(&walk);
        else
            result = ascend(&walk);
    }
    return result;
}

static bool is_any_depth(const struct query *query, size_t step)
{
    return step < query->steps.count && equal(query->steps.items[step], "**");
}

/* `path` has matched the steps before `step`. */
static int match_steps(struct query *query, const char *path, size_t step)
{
    for (; step < query->steps.count; step++) {
        const char *name = glob_literal(query->arena, query->steps.items[step]);
        if (!name)
            break;
        path = path_join(query->arena, path, name);
    }
    if (strlen(path) > PATH_LONGEST) {
        add_folder_above(query, path);
        return 0;
    }
    bool any_depth = is_any_depth(query, step);
    while (is_any_depth(query, step))
        step++;
    if (step == query->steps.count) {
        *vec_push(query->arena, query->found) = path;
        return 0;
    }
    return any_depth ? match_any_depth(query, path, step) : match_wildcard(query, path, step);
}

int glob_find(struct glob_search *search, const char *pattern, const strings *skipped,
              strings *found, sbx_error **err)
{
    struct arena *arena = search->arena;
    struct query query = {
        .search = search, .arena = arena, .skipped = skipped, .found = found, .err = err};
    strings steps = strings_split(arena, pattern, '/');
    each (step, steps)
        if (**step && !equal(*step, "."))
            *vec_push(arena, &query.steps) = *step;
    if (match_steps(&query, "/", 0) < 0)
        return -1;
    return arena->failed ? fail_memory(err) : 0;
}
