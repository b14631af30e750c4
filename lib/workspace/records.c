/* Reads and writes lists of paths with their fingerprints. */
#include "workspace/records.h"

#include "base/file.h"

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct path_record *)a)->path, ((const struct path_record *)b)->path);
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
    if (file_read(dir, name, &text, 4 * GIB) < 0)
        return errno == ENOENT ? 0 : -1;
    for (size_t at = 0;;) {
        const char *fingerprint = take_field(arena, &text, &at);
        const char *path = take_field(arena, &text, &at);
        if (!path)
            break;
        *vec_push(arena, records) = (struct path_record){path, fingerprint};
    }
    if (arena->failed) {
        errno = ENOMEM;
        return -1;
    }
    if (records->count)
        qsort(records->items, records->count, sizeof *records->items, compare_paths);
    return 0;
}

const char *path_records_find(const path_records *records, const char *path)
{
    if (!records->count)
        return NULL;
    const struct path_record *found =
        bsearch(&(struct path_record){.path = path}, records->items, records->count,
                sizeof *records->items, compare_paths);
    return found ? found->fingerprint : NULL;
}

void path_records_encode(struct buf *out, const path_records *records)
{
    each (record, *records) {
        buf_add(out, record->fingerprint, strlen(record->fingerprint) + 1);
        buf_add(out, record->path, strlen(record->path) + 1);
    }
}
