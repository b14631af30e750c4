/* Reads and writes lists of paths with their fingerprints. */
#include "caller/changes/path_records.h"

#include "common/base/file.h"

#define STRUCK "x"

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct path_record *)a)->path, ((const struct path_record *)b)->path);
}

void path_records_sort(path_records *records)
{
    if (records->count)
        qsort(records->items, records->count, sizeof *records->items, compare_paths);
}

/* Takes the string at *at, or returns NULL if it has no end. */
static const char *take_field(struct arena *arena, const struct buf *text, size_t *at)
{
    const char *field = buf_text(text) + *at;
    size_t length = strlen(field);
    if (*at + length >= text->length)
        return NULL;
    *at += length + 1;
    return arena_slice(arena, field, length);
}

int path_records_load(struct arena *arena, int dir, const char *name, path_records *records)
{
    cleanup_buf struct buf text = {0};
    if (file_read(dir, name, &text, 4 * GIB) < 0) {
        if (errno == ENOENT)
            return 0;
        return -1;
    }
    for (size_t at = 0;;) {
        const char *fingerprint = take_field(arena, &text, &at);
        const char *path = take_field(arena, &text, &at);
        if (!path)
            break;
        if (!after(fingerprint, STRUCK))
            *vec_push(arena, records) =
                (struct path_record){.path = path, .fingerprint = fingerprint};
    }
    if (arena->failed)
        return fail_with(ENOMEM);
    path_records_sort(records);
    return 0;
}

static struct path_record *find(const path_records *records, const char *path)
{
    if (!records->count)
        return NULL;
    return bsearch(&(struct path_record){.path = path}, records->items, records->count,
                   sizeof *records->items, compare_paths);
}

const char *path_records_find(const path_records *records, const char *path)
{
    const struct path_record *found = find(records, path);
    if (!found)
        return NULL;
    return found->fingerprint;
}

void path_records_encode(struct buf *out, const path_records *records)
{
    each (record, *records) {
        buf_add(out, record->fingerprint, strlen(record->fingerprint) + 1);
        buf_add(out, record->path, strlen(record->path) + 1);
    }
}
