/* Notes problems and conflicts, and sends the mirror's messages to the other end. */
#include "tiers/guest/mirror/mirror_parts.h"

/* With more than this queued, the sender waits for the link. */
#define QUEUED_MAX (256 * KIB)

void mirror_entry_codec(struct codec *codec, void *structure)
{
    struct mirror_entry *entry = structure;
    codec_value(codec, entry->tree);
    codec_value(codec, entry->kind);
    codec_value(codec, entry->mode);
    codec_value(codec, entry->time);
    codec_text(codec, &entry->path);
    codec_text(codec, &entry->target);
}

void note_add(struct mirror_note *note, uint32_t tree, const char *path)
{
    note->count++;
    if (note->count > 1)
        return;
    note->code = errno;
    note->tree = tree;
    size_t length = strnlen(path, sizeof note->path - 1);
    memcpy(note->path, path, length);
    note->path[length] = '\0';
}

void mirror_clear_notes(struct mirror *mirror)
{
    mirror->problem.count = 0;
    mirror->conflict.count = 0;
    mirror->stranded.count = 0;
    mirror->held_back = false;
}

int mirror_post(struct mirror *mirror, struct outgoing message)
{
    if (channel_post(mirror->link, &message) < 0)
        return -1;
    if (mirror->link->out.length > QUEUED_MAX)
        return mirror->flush(mirror->context);
    return 0;
}

int mirror_post_path(struct mirror *mirror, uint32_t type, uint32_t tree, const char *path,
                     int code)
{
    struct mirror_entry entry = {.tree = tree,
                                 .mode = (uint32_t)code,
                                 .path = path + strlen(mirror->trees.items[tree].path)};
    return mirror_post(
        mirror, (struct outgoing){.type = type, .codec = mirror_entry_codec, .data = &entry});
}
