/* Reads and writes the text of a packed-refs file. */
#include "caller/changes/repo_packed.h"

path_records repo_packed_parse(struct arena *arena, const char *text)
{
    path_records records = {0};
    while (text && *text) {
        const char *end = strchrnul(text, '\n');
        const char *space = memchr(text, ' ', (size_t)(end - text));
        if (space && *text != '#')
            *vec_push(arena, &records) = (struct path_record){
                .path = arena_slice(arena, space + 1, (size_t)(end - space - 1)),
                .fingerprint = arena_slice(arena, text, (size_t)(space - text))};
        text = end + strspn(end, "\n");
    }
    path_records_sort(&records);
    return records;
}

/* With no header, git sorts the entries and peels the tags itself. */
const char *repo_packed_update(struct arena *arena, const path_records *entries,
                               const path_records *updates)
{
    cleanup_buf struct buf text = {0};
    each (entry, *entries)
        if (!path_records_find(updates, entry->path))
            buf_printf(&text, "%s %s\n", entry->fingerprint, entry->path);
    each (update, *updates)
        if (*update->fingerprint)
            buf_printf(&text, "%s %s\n", update->fingerprint, update->path);
    if (text.failed)
        arena->failed = true;
    return arena_copy(arena, buf_text(&text));
}
