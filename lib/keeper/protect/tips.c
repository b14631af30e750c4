/*
 * Keeps a log of the commits that branches have named, and of who made them name those.
 *
 * Git records no such thing, and a command can write any author or reflog. But a tip that appears
 * while a sandbox has processes may be a command's, and one that appears at another time is not.
 * Tags are left out, because there may be very many.
 */
#include "common/base/fields.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/git/libgit_store.h"
#include "keeper/protect/protect_parts.h"

#include <ctype.h>

#define HISTORY "history"
#define OWN "own"
#define COMMAND "command"
/* In place of an id: not all refs could be read, so the next new tips are not the person's. */
#define GAP "?"
#define PACKED_SIZE_MAX (8 * MIB)
enum { REFS_MAX = 5000, DEPTH_MAX = 16, LOG_MAX = 20000 };

struct ref_reading {
    struct arena *arena;
    struct witnesses *witnesses;
    strings ids;
    size_t files_left;
    bool is_partial;
};

/* Git takes more spellings than it writes, and may later rewrite one as it should be. */
static void add_id(struct ref_reading *reading, const char *text)
{
    char id[LIBGIT_ID_LENGTH + 1] = "";
    for (size_t i = 0; i < LIBGIT_ID_LENGTH; i++) {
        if (!isxdigit((unsigned char)text[i]))
            return;
        id[i] = (char)tolower((unsigned char)text[i]);
    }
    if (reading->ids.count < REFS_MAX)
        strings_add(reading->arena, &reading->ids, id);
    else
        reading->is_partial = true;
}

static void note_failure(struct ref_reading *reading)
{
    if (errno != ENOENT && errno != ENOTDIR)
        reading->is_partial = true;
}

static void read_loose(struct ref_reading *reading, const char *path, int depth)
{
    cleanup_buf struct buf text = {0};
    struct stat status;
    strings names = {0};
    if (lstat(path, &status) < 0) {
        note_failure(reading);
        witnesses_add(reading->arena, reading->witnesses, AT_FDCWD, path, NULL);
        return;
    }
    witnesses_add(reading->arena, reading->witnesses, AT_FDCWD, path, &status);
    if (!reading->files_left || depth > DEPTH_MAX || S_ISLNK(status.st_mode)) {
        reading->is_partial = true;
        return;
    }
    reading->files_left--;
    if (!S_ISDIR(status.st_mode)) {
        if (file_read(AT_FDCWD, path, &text, PATH_MAX) < 0)
            note_failure(reading);
        add_id(reading, buf_text(&text));
        return;
    }
    if (dir_names(reading->arena, AT_FDCWD, path, &names) < 0)
        note_failure(reading);
    each (name, names)
        read_loose(reading, path_join(reading->arena, path, *name), depth + 1);
}

static void read_packed(struct ref_reading *reading, const char *path)
{
    cleanup_buf struct buf text = {0};
    witnesses_look(reading->arena, reading->witnesses, AT_FDCWD, path);
    if (file_read(AT_FDCWD, path, &text, PACKED_SIZE_MAX) < 0)
        note_failure(reading);
    if (strlen(buf_text(&text)) != text.length)
        reading->is_partial = true;
    for (const char *line = buf_text(&text); *line;) {
        size_t length = strcspn(line, "\n");
        if (length > LIBGIT_ID_LENGTH && !after(line + LIBGIT_ID_LENGTH, " refs/tags/"))
            add_id(reading, line);
        line += length + strspn(line + length, "\n");
    }
}

static void read_refs(struct ref_reading *reading, const struct checkout *checkout)
{
    struct arena *arena = reading->arena;
    read_loose(reading, path_join(arena, checkout->folder, "HEAD"), 0);
    for (const char *const *name = WORDS("refs/heads", "refs/stash", "refs/remotes"); *name; name++)
        read_loose(reading, path_join(arena, checkout->common, *name), 0);
    read_packed(reading, path_join(arena, checkout->common, "packed-refs"));
}

struct project *tips_project(const struct protector *protector, const struct checkout *checkout)
{
    if (checkout->is_nested)
        return NULL;
    return project_around(protector, checkout->common);
}

static int load(struct arena *arena, const struct project *project, tip_list *log)
{
    field_list fields = {0};
    int result = fields_load(arena, project->store.folder, HISTORY, &fields);
    for (size_t i = 0; i + 1 < fields.count; i += 2)
        *vec_push(arena, log) = (struct tip){.id = fields.items[i + 1].data,
                                             .is_own = equal(fields.items[i].data, OWN)};
    if (fields.count % 2 || arena->failed)
        return -1;
    return result;
}

tip_list tips_load(struct arena *arena, const struct project *project)
{
    tip_list log = {0};
    (void)load(arena, project, &log);
    return log;
}

static void add_tip(struct buf *text, const struct tip *tip)
{
    fields_add_text(text, tip->is_own ? OWN : COMMAND);
    fields_add_text(text, tip->id);
}

static int rewrite(const struct project *project, const tip_list *log)
{
    cleanup_buf struct buf text = {0};
    size_t first = 0;
    if (log->count > LOG_MAX)
        first = log->count - LOG_MAX / 2;
    for (size_t i = first; i < log->count; i++)
        add_tip(&text, &log->items[i]);
    return fields_save(project->store.folder, HISTORY, &text);
}

/* Each commit adds a line, so this does not wait for the disk. */
static int append(const struct project *project, const tip_list *log, size_t first)
{
    cleanup_buf struct buf text = {0};
    size_t header = 0;
    if (first > 0) {
        fields_add_text(&text, "");
        header = text.length;
    }
    for (size_t i = first; i < log->count; i++)
        add_tip(&text, &log->items[i]);
    int flags = O_WRONLY | O_CREAT | O_CLOEXEC | (first ? O_APPEND : O_TRUNC);
    cleanup_fd int fd = openat(project->store.folder, HISTORY, flags, 0600);
    if (fd < 0 || text.failed)
        return -1;
    return fd_write_all(fd, text.data + header, text.length - header);
}

static int compare_ids(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void add_new_tips(struct arena *arena, tip_list *log, strings *ids, bool are_own)
{
    strings known = {0};
    const char *previous = NULL;
    each (tip, *log)
        *vec_push(arena, &known) = tip->id;
    strings_sort(&known);
    strings_sort(ids);
    each (id, *ids) {
        bool is_known = previous && strcmp(*id, previous) == 0;
        if (known.count && bsearch(id, known.items, known.count, sizeof *id, compare_ids))
            is_known = true;
        if (!is_known)
            *vec_push(arena, log) = (struct tip){*id, are_own};
        previous = *id;
    }
}

static int log_tips(const struct project *project, struct ref_reading *reading, bool are_own)
{
    cleanup_arena struct arena arena = {0};
    tip_list log = {0};
    bool is_damaged = load(&arena, project, &log) < 0;
    if (is_damaged && errno == EPROTONOSUPPORT)
        return -1;
    size_t first = log.count;
    bool had_gap = first && equal(log.items[first - 1].id, GAP);
    add_new_tips(&arena, &log, &reading->ids, are_own && !had_gap && !is_damaged);
    bool has_gap = reading->is_partial && (had_gap || !are_own);
    if (has_gap && (!had_gap || log.count > first))
        *vec_push(&arena, &log) = (struct tip){GAP, false};
    else if (had_gap && !has_gap && log.count == first)
        *vec_push(&arena, &log) = (struct tip){"", false};
    if (arena.failed)
        return -1;
    if (is_damaged || log.count > LOG_MAX)
        return rewrite(project, &log);
    if (log.count == first)
        return 0;
    return append(project, &log, first);
}

void tips_record(struct protector *protector, struct project *project, bool are_own)
{
    uint64_t key = 0;
    each (checkout, protector->view.checkouts)
        if (tips_project(protector, checkout) == project)
            key += text_hash(checkout->folder) ^ (text_hash(checkout->common) << 1);
    if (!key || project->store.folder < 0)
        return;
    if (key == project->refs_key && witnesses_hold(&project->refs))
        return;
    arena_free(&project->refs_arena);
    witnesses_begin(&project->refs);
    project->refs_key = key;
    struct ref_reading reading = {
        .arena = &project->refs_arena, .witnesses = &project->refs, .files_left = REFS_MAX};
    each (checkout, protector->view.checkouts)
        if (tips_project(protector, checkout) == project)
            read_refs(&reading, checkout);
    if (reading.arena->failed || log_tips(project, &reading, are_own) < 0)
        project->refs.are_reliable = false;
}
