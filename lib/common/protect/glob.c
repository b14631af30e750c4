/* Finds what a glob matches, in a tree of any depth. */
#include "common/protect/glob.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/protect/tree_walk.h"

#include <fnmatch.h>

enum {
    PATH_LONGEST = PATH_MAX - 2, /* A path needs room for a slash and a NUL. */
    LISTINGS_KEPT = 128
};

static const char *copy_text(struct arena *arena, const struct buf *text)
{
    if (text->failed)
        arena->failed = true;
    return arena_copy(arena, buf_text(text));
}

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
    return copy_text(arena, &escaped);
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
    return copy_text(arena, &plain);
}

int glob_list(struct glob_search *search, const char *folder, strings *names, sbx_error **err)
{
    struct arena *arena = search->arena;
    each (known, search->listings)
        if (equal(known->folder, folder)) {
            *names = known->names;
            return 0;
        }
    /* With the slash, a link to a folder is followed. */
    cleanup_dir DIR *listing = dir_open(AT_FDCWD, arena_printf(arena, "%s/", folder));
    if (!listing && tree_walk_check_skip(arena, folder, err) < 0)
        return -1;
    each_entry (entry, listing)
        strings_add(arena, names, entry->d_name);
    if (search->listings.count < LISTINGS_KEPT)
        *vec_push(arena, &search->listings) = (struct glob_listing){folder, *names};
    return 0;
}

/* The search for one glob. */
struct glob_query {
    struct glob_search *search;
    struct arena *arena;
    strings steps; /* The parts of the glob between its slashes. */
    const strings *skipped;
    strings *found;
    sbx_error **err;
};

static int match_steps(struct glob_query *query, const char *path, size_t step);

static bool is_last_found(const strings *found, const char *path, size_t length)
{
    const char *last = "";
    if (found->count)
        last = found->items[found->count - 1];
    return strlen(last) == length && memcmp(last, path, length) == 0;
}

/* A command could move a secret so deep that no mount can name it. A folder above it can be named.
 */
static void add_folder_above(struct glob_query *query, const char *long_path)
{
    const char *slash = memrchr(long_path, '/', PATH_LONGEST);
    size_t length = (size_t)(slash - long_path);
    if (!is_last_found(query->found, long_path, length))
        *vec_push(query->arena, query->found) = arena_slice(query->arena, long_path, length);
}

static int match_wildcard(struct glob_query *query, const char *folder, size_t step)
{
    const char *wanted = query->steps.items[step];
    size_t plain_length = strcspn(wanted, GLOB_CHARACTERS);
    strings names = {0};
    if (glob_list(query->search, folder, &names, query->err) < 0)
        return -1;
    each (name, names) {
        /* This rules most names out, and is far quicker than fnmatch. */
        if (strncmp(wanted, *name, plain_length) != 0)
            continue;
        if (fnmatch(wanted, *name, 0) != 0)
            continue;
        if (match_steps(query, path_join(query->arena, folder, *name), step + 1) < 0)
            return -1;
    }
    return 0;
}

/* The step of a glob that follows "**". */
struct deep_step {
    struct glob_query *query;
    size_t step;
};

static int match_deep_entry(void *context, const struct buf *folder, const char *name)
{
    const struct deep_step *deep = context;
    struct glob_query *query = deep->query;
    if (fnmatch(query->steps.items[deep->step], name, 0) != 0)
        return 0;
    if (folder->length > PATH_LONGEST) {
        add_folder_above(query, folder->data);
        return 0;
    }
    return match_steps(query, path_join(query->arena, buf_text(folder), name), deep->step + 1);
}

static int match_any_depth(struct glob_query *query, const char *top, size_t step)
{
    struct deep_step deep = {query, step};
    return tree_walk(query->arena, top, query->skipped, match_deep_entry, &deep, query->err);
}

static bool is_any_depth(const struct glob_query *query, size_t step)
{
    return step < query->steps.count && equal(query->steps.items[step], "**");
}

/* `path` has matched the steps before `step`. */
static int match_steps(struct glob_query *query, const char *path, size_t step)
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
    if (any_depth)
        return match_any_depth(query, path, step);
    return match_wildcard(query, path, step);
}

int glob_find(struct glob_search *search, const char *pattern, const strings *skipped,
              strings *found, sbx_error **err)
{
    struct arena *arena = search->arena;
    struct glob_query query = {
        .search = search, .arena = arena, .skipped = skipped, .found = found, .err = err};
    strings steps = strings_split(arena, pattern, '/');
    each (step, steps)
        if (**step && !equal(*step, "."))
            *vec_push(arena, &query.steps) = *step;
    if (match_steps(&query, "/", 0) < 0)
        return -1;
    if (arena->failed)
        return fail_memory(err);
    return 0;
}
