/* Picks entries from git's index, and keeps the answer so that a large one is read only once. */
#include "common/base/fields.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/git/git_id.h"
#include "common/git/git_index.h"
#include "common/protect/witnesses.h"

#include <inttypes.h>

#define CACHED_FROM (128 * KIB)
enum { GITLINK = 0160000, ROWS_MAX = 65536, FIELDS_IN_A_ROW = 5 };

struct selector {
    struct arena *arena;
    const strings *paths;
    size_t id_size;
    /* A split index can make a gitlink of a shared entry that it does not name. */
    bool has_nameless, takes_all;
    struct index_selection *out;
};

static bool is_wanted(const struct selector *selector, const struct index_entry *entry)
{
    if (!selector->paths)
        return selector->takes_all || (entry->mode & S_IFMT) == GITLINK;
    each (path, *selector->paths)
        if (**path == *entry->path && path_within(entry->path, *path))
            return true;
    return false;
}

static void select_entry(void *context, const struct index_entry *entry)
{
    struct selector *selector = context;
    struct arena *arena = selector->arena;
    if (!is_wanted(selector, entry) || selector->out->rows.count > ROWS_MAX)
        return;
    if (!*entry->path) {
        selector->has_nameless = true;
        return;
    }
    *vec_push(arena, &selector->out->rows) =
        (struct index_row){.path = arena_copy(arena, entry->path),
                           .id = git_id_text(arena, entry->id, selector->id_size),
                           .is_unmerged = entry->flags & INDEX_STAGE,
                           .stamp = entry->stamp,
                           .is_passed_over = (entry->flags & INDEX_ASSUME_UNCHANGED) ||
                                             (entry->extended_flags & INDEX_SKIP_WORKTREE)};
}

/*
 * The repository's settings say how long an id is. A command may have written those too, so a
 * search for gitlinks tries both sizes.
 */
static const char *select_with(struct selector *selector, const struct buf *bytes, size_t id_size)
{
    struct index_parser parser = {
        .bytes = bytes, .id_size = id_size, .visit = select_entry, .context = selector};
    size_t earlier = selector->out->rows.count;
    selector->id_size = id_size;
    bool is_well_formed = git_index_parse(&parser);
    if (!selector->paths)
        git_index_parse_blocks(&parser);
    else if (!is_well_formed)
        selector->out->rows.count = earlier;
    if (!parser.shared_id)
        return NULL;
    return arena_printf(selector->arena, "sharedindex.%s",
                        git_id_text(selector->arena, parser.shared_id, id_size));
}

/* Sets *shared to the name of a shared index, if the file has one. */
static int select_from(struct selector *selector, const char *index, const char **shared)
{
    cleanup_buf struct buf bytes = {0};
    if (file_read(AT_FDCWD, index, &bytes, INDEX_SIZE_MAX) < 0)
        return errno == ENOENT ? 0 : -1;
    *shared = select_with(selector, &bytes, SHA1_ID_SIZE);
    *shared = text_or(select_with(selector, &bytes, SHA256_ID_SIZE), *shared);
    if (selector->out->rows.count > ROWS_MAX)
        return fail_with(EFBIG);
    return 0;
}

static int select_afresh(struct selector *selector, const char *index)
{
    struct arena *arena = selector->arena;
    const char *shared = NULL;
    if (select_from(selector, index, &shared) < 0)
        return -1;
    if (!shared)
        return 0;
    selector->takes_all = selector->has_nameless;
    selector->out->shared = path_join(arena, path_parent(arena, index), shared);
    return select_from(selector, selector->out->shared, &shared);
}

static const char *describe_question(struct arena *arena, const char *index, const strings *paths)
{
    const char *question = index;
    if (!paths)
        return question;
    each (path, *paths)
        question = arena_printf(arena, "%s\n%zu %s", question, strlen(*path), *path);
    return question;
}

static bool load_answer(struct arena *arena, int cache, const char *name, const char *key,
                        struct index_selection *out)
{
    field_list fields = {0};
    if (fields_load(arena, cache, name, &fields) < 0)
        return false;
    if (fields.count % FIELDS_IN_A_ROW != 1 || !equal(fields.items[0].data, key))
        return false;
    for (size_t i = 1; i < fields.count; i += FIELDS_IN_A_ROW)
        *vec_push(arena, &out->rows) = (struct index_row){
            fields.items[i].data, fields.items[i + 1].data, field_number(&fields.items[i + 2]) != 0,
            field_number(&fields.items[i + 3]) != 0, field_number(&fields.items[i + 4])};
    return true;
}

/* An answer that cannot be kept costs only time. */
static void save_answer(int cache, const char *name, const char *key,
                        const struct index_selection *selection)
{
    cleanup_buf struct buf text = {0};
    fields_add_text(&text, key);
    each (row, selection->rows) {
        fields_add_text(&text, row->path);
        fields_add_text(&text, row->id);
        fields_add_number(&text, row->is_passed_over);
        fields_add_number(&text, row->is_unmerged);
        fields_add_number(&text, row->stamp);
    }
    (void)fields_save(cache, name, &text);
}

int git_index_select(struct arena *arena, int cache, const char *index, const strings *paths,
                     struct index_selection *out)
{
    struct selector selector = {.arena = arena, .paths = paths, .out = out};
    struct stat status;
    *out = (struct index_selection){0};
    if (file_follow(index, &status) < 0 || !S_ISREG(status.st_mode))
        return 0;
    bool is_worth_keeping = cache >= 0 && (uint64_t)status.st_size >= CACHED_FROM;
    if (!is_worth_keeping || !file_time_is_past(status.st_ctim))
        return select_afresh(&selector, index);

    const char *question = describe_question(arena, index, paths);
    const char *name = arena_printf(arena, "index-%016" PRIx64, text_hash(question));
    const char *key = arena_printf(arena, "%ju %jd %" PRIu64 " %s", (uintmax_t)status.st_ino,
                                   (intmax_t)status.st_size, file_time(status.st_ctim), question);
    if (load_answer(arena, cache, name, key, out))
        return 0;
    if (select_afresh(&selector, index) < 0)
        return -1;
    if (!out->shared && !arena->failed)
        save_answer(cache, name, key, out);
    return 0;
}
