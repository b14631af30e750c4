/* Checks the messages of the other end's turn. No path leaves its tree. */
#include "common/base/file.h"
#include "common/base/random.h"
#include "tiers/guest/mirror/mirror_parts.h"

#include <search.h>

enum { ERRNO_MAX = 255 };

/* Whether a path is "" or "/NAME/...", where no name is empty, "." or "..". */
static bool is_plain_path(const char *path)
{
    while (*path == '/') {
        path++;
        size_t length = strcspn(path, "/");
        if (length == strspn(path, ".") && length <= 2)
            return false;
        path += length;
    }
    return !*path;
}

/* Returns the entry's absolute path, or NULL if it names none. */
static const char *decode(struct mirror *mirror, const struct message *message, struct arena *arena,
                          struct mirror_entry *entry)
{
    if (message_decode(message, mirror_entry_codec, entry, arena) < 0)
        return NULL;
    if (entry->tree >= mirror->trees.count || !entry->path)
        return NULL;
    const char *path =
        arena_printf(arena, "%s%s", mirror->trees.items[entry->tree].path, entry->path);
    if (arena->failed)
        return NULL;
    return path;
}

static bool is_allowed(const struct mirror *mirror, const struct mirror_entry *entry)
{
    if (!mirror->trees.items[entry->tree].receives)
        return false;
    if (!is_plain_path(entry->path))
        return false;
    if (entry->kind > ENTRY_LINK)
        return false;
    bool is_link = entry->kind == ENTRY_LINK;
    bool has_target = entry->target != NULL;
    if (is_link != has_target)
        return false;
    /* The top of a tree is a mount, which is neither removed nor made a link. */
    if (!*entry->path)
        return entry->kind == ENTRY_FOLDER || entry->kind == ENTRY_FILE;
    return true;
}

static int stage(struct mirror *mirror, const char *path, const struct mirror_entry *entry)
{
    switch (entry->kind) {
    case ENTRY_FOLDER:
        return stage_folder(mirror, entry->tree, path, entry->mode & 0777);
    case ENTRY_FILE:
        return stage_file(mirror, path, entry);
    case ENTRY_LINK:
        return stage_link(mirror, entry->tree, path, entry->target);
    default:
        pending_add(mirror,
                    (struct pending){.role = PENDING_REMOVAL, .tree = entry->tree, .path = path});
        return 0;
    }
}

static int take_entry(struct mirror *mirror, const char *path, const struct mirror_entry *entry)
{
    struct mirror_turn *turn = &mirror->turn;
    if (turn->file.open || !is_allowed(mirror, entry))
        return -1;
    if (!turn->token[0] && random_token(turn->token, sizeof turn->token) < 0)
        return -1;
    if (stage(mirror, path, entry) < 0) {
        arriving_close(&turn->file);
        pending_fail(mirror, entry->tree, path);
    }
    return 0;
}

static int reported_errno(uint32_t code)
{
    if (code == 0 || code > ERRNO_MAX)
        return EIO;
    return (int)code;
}

static int take_path(struct mirror *mirror, const struct message *message)
{
    cleanup_arena struct arena arena = {0};
    struct mirror_entry entry = {0};
    const char *path = decode(mirror, message, &arena, &entry);
    if (!path)
        return -1;
    switch (message->type) {
    case LINK_ENTRY:
        return take_entry(mirror, path, &entry);
    case LINK_PROBLEM:
        arriving_close(&mirror->turn.file);
        errno = reported_errno(entry.mode);
        note_add(&mirror->problem, entry.tree, path);
        return 0;
    case LINK_CONFLICT:
        note_add(&mirror->conflict, entry.tree, path);
        return 0;
    case LINK_REFUSED:
        if (known_find(mirror, path))
            known_mark_unsent(mirror, entry.tree, path);
        return 0;
    default:
        return -1;
    }
}

static int add_hole(struct arriving_file *file, const struct message *message)
{
    uint64_t length = 0;
    if (message_value(message, &length, sizeof length) < 0)
        return -1;
    if (length > INT64_MAX - file->size)
        return fail_with(EFBIG);
    file->size += length;
    if (lseek(file->fd, (off_t)file->size, SEEK_SET) < 0)
        return -1;
    return 0;
}

static int add_data(struct arriving_file *file, const struct buf *data)
{
    file->size += data->length;
    return fd_write_all(file->fd, data->data, data->length);
}

/* After a failure, the rest of the file's content is dropped as it comes. */
static void take_content(struct mirror *mirror, const struct message *message)
{
    struct arriving_file *file = &mirror->turn.file;
    bool last = message->type == LINK_CONTENT && !message->body.length;
    int result;
    if (!file->open)
        return;
    if (last)
        result = stage_file_finish(mirror);
    else if (message->type == LINK_HOLE)
        result = add_hole(file, message);
    else
        result = add_data(file, &message->body);
    if (result < 0)
        pending_fail(mirror, file->tree, file->path);
    if (result < 0 || last)
        arriving_close(file);
}

int mirror_receive(struct mirror *mirror, const struct message *message)
{
    if (message->type == LINK_CONTENT || message->type == LINK_HOLE)
        take_content(mirror, message);
    else if (take_path(mirror, message) < 0)
        return -1;
    if (mirror->turn.arena.failed)
        return -1;
    return 0;
}

void mirror_close(struct mirror *mirror)
{
    arriving_close(&mirror->turn.file);
    arena_free(&mirror->turn.arena);
    mirror->turn = (struct mirror_turn){0};
    tdestroy(mirror->known, free);
    mirror->known = NULL;
}
