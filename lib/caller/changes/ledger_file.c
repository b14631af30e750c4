/* Reads the ledger's file, appends to it, and writes it anew with its oldest groups merged. */
#include "caller/changes/ledger_file.h"

#include "caller/changes/changes.h"
#include "caller/changes/path_records.h"
#include "common/base/file.h"
#include "common/base/path.h"

#include <time.h>

#define FIRST_LINE "sbx history 1\n"
/* Set aside past the end of the file, so that a full disk still takes a step and its undo. */
#define RESERVE (64 * KIB)

/* Returns the text at *at, or NULL if it has no end before `end`. */
static const char *take_text(const char **at, const char *end)
{
    const char *text = *at;
    const char *last = memchr(text, '\0', (size_t)(end - text));
    if (!last)
        return NULL;
    *at = last + 1;
    return text;
}

static bool is_valid_path(const char *path)
{
    const char *name = path_name(path);
    if (!*name || equal(name, ".") || equal(name, ".."))
        return false;
    return strlen(path) <= LAYER_PATH_MAX + 1;
}

static int read_records(struct ledger *ledger, const char *at, const char *end)
{
    struct layer_entry entry;
    while (at < end) {
        if ((size_t)(end - at) < sizeof entry)
            return fail_with(EUCLEAN);
        memcpy(&entry, at, sizeof entry);
        at += sizeof entry;
        const char *path = take_text(&at, end);
        const char *base = take_text(&at, end);
        if (!path || !base || !is_valid_path(path))
            return fail_with(EUCLEAN);
        if (!*base)
            base = NULL;
        ledger_set_lasting(ledger, path, &entry, base);
    }
    return 0;
}

/* A power cut may leave zeros, or a size with no bytes behind it. */
static bool take_header(const char *at, const char *end, struct group_header *header)
{
    if ((size_t)(end - at) < sizeof *header)
        return false;
    memcpy(header, at, sizeof *header);
    if (header->kind < GROUP_COMMAND || header->kind > GROUP_EDITING)
        return false;
    if (header->size == 0 || header->size > (size_t)(end - at) - sizeof *header)
        return false;
    return at[sizeof *header + header->size - 1] == '\0';
}

static int read_groups(struct ledger *ledger, const char *at, const char *end)
{
    struct group_header header;
    while (take_header(at, end, &header)) {
        at += sizeof header;
        const char *group_end = at + header.size;
        struct ledger_group fields = {.kind = header.kind,
                                      .step = header.step,
                                      .time = header.time,
                                      .change_count = header.change_count,
                                      .label = take_text(&at, group_end)};
        if (read_records(ledger, at, group_end) < 0)
            return -1;
        ledger_close_group(ledger, &fields);
        ledger->file_size += sizeof header + header.size;
        at = group_end;
    }
    if (at != end)
        ledger->may_lag = true;
    return 0;
}

static int read_rest(struct ledger *ledger, uint64_t size)
{
    size_t length = 0;
    size_t wanted = size - ledger->file_size;
    char *bytes = arena_alloc(&ledger->arena, wanted + 1);
    if (!bytes)
        return fail_with(ENOMEM);
    while (length < wanted) {
        off_t at = (off_t)(ledger->file_size + length);
        ssize_t got = pread(ledger->file, bytes + length, wanted - length, at);
        if (got < 0)
            return -1;
        if (got == 0)
            break;
        length += (size_t)got;
    }
    if (ledger->file_size > 0)
        return read_groups(ledger, bytes, bytes + length);
    if (after(bytes, FIRST_LINE)) {
        ledger->file_size = strlen(FIRST_LINE);
        return read_groups(ledger, bytes + strlen(FIRST_LINE), bytes + length);
    }
    /* The first write was cut short. */
    if (after(FIRST_LINE, bytes))
        return 0;
    return fail_with(EUCLEAN);
}

static int read_old_bases(struct ledger *ledger, int folder)
{
    path_records records = {0};
    if (path_records_load(&ledger->arena, folder, CHANGES_BASE, &records) < 0)
        return -1;
    each (record, records)
        if (is_valid_path(record->path))
            ledger_set_lasting(ledger, record->path, &(struct layer_entry){0}, record->fingerprint);
    return 0;
}

/* Whether the ledger is the file's start, and has nothing that the file's rest could contradict. */
static bool continues_in(const struct ledger *ledger, const struct stat *named)
{
    struct stat opened;
    uint64_t size = (uint64_t)named->st_size;
    if (ledger->file < 0 || ledger->arena.failed || fstat(ledger->file, &opened) < 0)
        return false;
    if (opened.st_ino != named->st_ino || opened.st_dev != named->st_dev)
        return false;
    if (ledger->open || !ledger->file_size)
        return false;
    if (ledger->unsaved.length)
        return size == ledger->file_size;
    return size >= ledger->file_size;
}

static int read_file(struct ledger *ledger, int folder, int access)
{
    struct stat status = {0};
    if (fstatat(folder, CHANGES_HISTORY, &status, 0) < 0 && errno != ENOENT)
        return -1;
    if (!continues_in(ledger, &status)) {
        bool may_lag = ledger->may_lag || ledger->open || ledger->unsaved.length;
        ledger_free(ledger);
        ledger->may_lag = may_lag;
        ledger->file = openat(folder, CHANGES_HISTORY, access | O_NOFOLLOW | O_CLOEXEC);
        if (ledger->file < 0 && errno != ENOENT)
            return -1;
        if (ledger->file >= 0 && fstat(ledger->file, &status) < 0)
            return -1;
    }
    bool has_more = ledger->file >= 0 && (uint64_t)status.st_size > ledger->file_size;
    if (has_more && read_rest(ledger, (uint64_t)status.st_size) < 0)
        return -1;
    if (ledger->newest)
        return 0;
    ledger->may_lag = true;
    return read_old_bases(ledger, folder);
}

int ledger_sync(struct ledger *ledger, int folder, int access)
{
    int result = read_file(ledger, folder, access);
    if (result == 0 && ledger->arena.failed)
        result = fail_with(ENOMEM);
    if (result == 0)
        return 0;
    int code = errno;
    ledger_free(ledger);
    ledger->may_lag = true;
    return fail_with(code);
}

static void add_text(struct buf *out, const char *text)
{
    buf_add(out, text, strlen(text) + 1);
}

static void add_record(struct buf *out, const struct ledger_record *record)
{
    buf_add(out, &record->entry, sizeof record->entry);
    add_text(out, record->node->path);
    add_text(out, text_or(record->base, ""));
}

/* Returns where the group starts, for end_group. */
static size_t begin_group(struct buf *out, const struct ledger_group *group)
{
    size_t start = out->length;
    struct group_header header = {.kind = group->kind,
                                  .step = group->step,
                                  .time = group->time,
                                  .change_count = group->change_count};
    buf_add(out, &header, sizeof header);
    add_text(out, text_or(group->label, ""));
    return start;
}

static void end_group(struct buf *out, size_t start)
{
    uint64_t size = out->length - start - sizeof(struct group_header);
    if (!out->failed)
        memcpy(out->data + start + offsetof(struct group_header, size), &size, sizeof size);
}

static void add_group(struct buf *out, const struct ledger_group *group)
{
    size_t start = begin_group(out, group);
    for (const struct ledger_record *record = group->first; record; record = record->next)
        add_record(out, record);
    end_group(out, start);
}

static int append_unsaved(struct ledger *ledger, int folder)
{
    const struct buf *bytes = &ledger->unsaved;
    if (ledger->file < 0)
        ledger->file =
            openat(folder, CHANGES_HISTORY, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (ledger->file < 0)
        return -1;
    if (file_size_allowed(ledger->file_size + bytes->length) < 0)
        return -1;
    off_t end = lseek(ledger->file, 0, SEEK_END);
    if (end < 0)
        return -1;
    if ((uint64_t)end > ledger->file_size && ftruncate(ledger->file, (off_t)ledger->file_size) < 0)
        return -1;
    if (lseek(ledger->file, (off_t)ledger->file_size, SEEK_SET) < 0)
        return -1;
    if (fd_write_all(ledger->file, bytes->data, bytes->length) < 0)
        return -1;
    ledger->file_size += bytes->length;
    buf_free(&ledger->unsaved);
    if (file_size_allowed(ledger->file_size + RESERVE) == 0)
        (void)fallocate(ledger->file, FALLOC_FL_KEEP_SIZE, (off_t)ledger->file_size, RESERVE);
    return 0;
}

int ledger_commit(struct ledger *ledger, int folder, enum group_kind kind, const char *label,
                  uint64_t change_count)
{
    struct ledger_group fields = {.kind = kind,
                                  .step = ledger_last_step(ledger),
                                  .time = time(NULL),
                                  .change_count = change_count,
                                  .label = label};
    if (group_is_step(&fields))
        fields.step++;
    const struct ledger_group *group = ledger_close_group(ledger, &fields);
    if (!group || ledger->arena.failed)
        return fail_with(ENOMEM);
    if (!ledger->file_size && !ledger->unsaved.length)
        buf_puts(&ledger->unsaved, FIRST_LINE);
    add_group(&ledger->unsaved, group);
    if (ledger->unsaved.failed) {
        ledger->arena.failed = true;
        return fail_with(ENOMEM);
    }
    if (append_unsaved(ledger, folder) == 0)
        return 0;
    if (changes_out_of_room(errno))
        return 1;
    return -1;
}

/* Sets `chosen` to each node's last record before `end`, and describes those groups as one. */
static struct ledger_group choose_last_records(const struct ledger *ledger,
                                               const struct ledger_group *end)
{
    struct ledger_group merged = {.kind = GROUP_ADJUSTMENT};
    for (const struct ledger_group *group = ledger->oldest; group != end; group = group->later) {
        for (const struct ledger_record *record = group->first; record; record = record->next)
            record->node->chosen = record;
        merged.step = group->step;
        if (!group_is_step(group))
            continue;
        merged.kind = GROUP_MERGED;
        merged.time = group->time;
        merged.change_count += group->change_count;
    }
    return merged;
}

static void add_chosen(struct buf *out, struct ledger_node *top)
{
    each_node (node, top) {
        const struct ledger_record *record = node->chosen;
        node->chosen = NULL;
        if (record && (record->entry.mode || record->base))
            add_record(out, record);
    }
}

int ledger_merge(struct ledger *ledger, int folder, const struct ledger_group *first_kept)
{
    cleanup_buf struct buf bytes = {0};
    struct ledger_group merged = choose_last_records(ledger, first_kept);
    buf_puts(&bytes, FIRST_LINE);
    size_t start = begin_group(&bytes, &merged);
    add_chosen(&bytes, ledger->workspace);
    add_chosen(&bytes, ledger->root);
    end_group(&bytes, start);
    for (const struct ledger_group *group = first_kept; group; group = group->later)
        add_group(&bytes, group);
    if (bytes.failed)
        return fail_with(ENOMEM);
    if (file_replace(folder, CHANGES_HISTORY, bytes.data, bytes.length, 0600) < 0)
        return -1;
    buf_free(&ledger->unsaved);
    return ledger_sync(ledger, folder, O_RDWR);
}
