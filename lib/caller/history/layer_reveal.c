/* The edits of layer_edit.h after which commands see the host's version again. */
#include "caller/changes/fingerprint.h"
#include "caller/changes/layer.h"
#include "caller/history/layer_edit.h"
#include "caller/history/live_mount.h"
#include "caller/history/open_file.h"
#include "caller/history/upper.h"
#include "common/base/path.h"

static bool has_same_contents(const struct layers *layers, const char *path,
                              const struct layer_entry *upper, const struct stat *host)
{
    const struct layer *layer = layer_of(layers, path);
    const struct ledger_node *node = ledger_find(&layers->ledger, path);
    struct layer_entry known = node_entry(node);
    if (upper->mode != host->st_mode || upper->size != (uint64_t)host->st_size)
        return false;
    bool is_unwritten_copy = (known.flags & ENTRY_COPY) && entry_is_unchanged(&known, upper);
    if (is_unwritten_copy && node_base(node) && fingerprint_is_current(node_base(node), host))
        return true;
    return layer_same(layer->upper, layer->lower, path, host);
}

/* A file that is the host's already stays, since a process may be writing to it. */
static int copy_hosts_file(struct layers *layers, const char *path, struct layer_entry upper,
                           const struct stat *host)
{
    struct new_version copy = {.entry = entry_from_status(host)};
    copy.entry.mode &= ~(unsigned)(S_ISUID | S_ISGID);
    copy.entry.flags = ENTRY_COPY;
    if (has_same_contents(layers, path, &upper, host)) {
        upper.flags |= ENTRY_COPY;
        ledger_set_entry(&layers->ledger, path, upper);
    } else if (upper_replace_file(layers, path, &copy) < 0) {
        return -1;
    }
    upper_note_base(layers, path, host);
    return 0;
}

/* The paths that remain to be revealed. A command chooses the depth, so this is no recursion. */
struct reveal_queue {
    struct arena arena;
    strings paths;
};

static int queue_names(struct reveal_queue *queue, int root, const char *folder)
{
    strings names = {0};
    if (layer_list(&queue->arena, root, folder, &names) < 0)
        return -1;
    each (name, names)
        *vec_push(&queue->arena, &queue->paths) = path_join(&queue->arena, folder, *name);
    return 0;
}

/* The folder stays, since a process may stand in it. */
static int reveal_in_folder(struct layers *layers, struct reveal_queue *queue, const char *path,
                            struct layer_entry upper, const struct stat *host)
{
    const struct layer *layer = layer_of(layers, path);
    if (upper.mode != host->st_mode && upper_set_folder_mode(layer, path, host->st_mode) < 0)
        return -1;
    upper.mode = host->st_mode;
    if (upper.flags & ENTRY_OPAQUE)
        upper.flags |= ENTRY_COPY;
    ledger_set_entry(&layers->ledger, path, upper);
    upper_note_base(layers, path, host);
    bool hides_hosts = (upper.flags & ENTRY_OPAQUE) || ledger_is_hidden(&layers->ledger, path);
    if (hides_hosts && queue_names(queue, layer->lower, path) < 0)
        return -1;
    return queue_names(queue, layer->upper, path);
}

/* Whether a folder of the layer can come to show the host's, and still be the same folder. */
static bool can_stay(const struct layers *layers, const char *path, const struct layer_entry *upper)
{
    if (!(upper->flags & ENTRY_OPAQUE) || ledger_is_hidden(&layers->ledger, path))
        return true;
    return upper_is_opaque_for_copies(layers, path);
}

static bool is_file_or_link(mode_t mode)
{
    return S_ISREG(mode) || S_ISLNK(mode);
}

/* A rename through the mount would meet the old inode, so this copy is made behind its back. */
static int copy_blocked_file(struct layers *layers, const char *path, const struct stat *host)
{
    const struct layer *layer = layer_of(layers, path);
    struct layer_entry copy = entry_from_status(host);
    copy.mode &= ~(unsigned)(S_ISUID | S_ISGID);
    copy.flags = ENTRY_COPY;
    if (op_create_copy(layer->upper, path, &copy, layer->lower, path) < 0)
        return -1;
    if (upper_note_placed(layers, path, copy) < 0)
        return -1;
    upper_note_base(layers, path, host);
    return live_mount_refresh(layer);
}

static int reveal_one(struct layers *layers, struct reveal_queue *queue, const char *path)
{
    const struct layer *layer = layer_of(layers, path);
    bool is_hidden = ledger_is_hidden(&layers->ledger, path);
    struct layer_entry upper;
    struct stat host;
    if (op_look(layer->upper, path, &upper) < 0 || layer_look(layer->lower, path, &host) < 0)
        return -1;
    bool needs_copy = is_hidden || (upper_is_mounted(layer) && is_file_or_link(upper.mode));
    if (is_file_or_link(host.st_mode) && needs_copy)
        return copy_hosts_file(layers, path, upper, &host);
    bool is_in_use = is_hidden || upper_is_mounted(layer);
    bool both_are_folders = S_ISDIR(upper.mode) && S_ISDIR(host.st_mode);
    if (both_are_folders && is_in_use && can_stay(layers, path, &upper))
        return reveal_in_folder(layers, queue, path, upper, &host);
    if (upper.mode && upper_clear_path(layers, path) < 0)
        return -1;
    ledger_forget(&layers->ledger, path);
    if (!is_hidden && (!upper.mode || !upper_is_blocked(layer, path, &host)))
        return 0;
    if (is_file_or_link(host.st_mode))
        return copy_blocked_file(layers, path, &host);
    if (!S_ISDIR(host.st_mode))
        return 0;
    int result;
    if (is_hidden)
        result = upper_add_folder(layers, path, false, host.st_mode);
    else
        result = upper_add_opaque_folder(layers, path, host.st_mode);
    if (result < 0)
        return -1;
    upper_note_base(layers, path, &host);
    return queue_names(queue, layer->lower, path);
}

int edit_reveal(struct layers *layers, const char *path)
{
    struct reveal_queue queue = {0};
    int result = reveal_one(layers, &queue, path);
    for (size_t i = 0; i < queue.paths.count && result == 0 && !queue.arena.failed; i++)
        if (strlen(queue.paths.items[i]) <= LAYER_PATH_MAX)
            result = reveal_one(layers, &queue, queue.paths.items[i]);
    int code = errno;
    if (queue.arena.failed) {
        result = -1;
        code = ENOMEM;
    }
    arena_free(&queue.arena);
    errno = code;
    return result;
}

int edit_follow_host(struct layers *layers, const char *path)
{
    if (!upper_is_mounted(layer_of(layers, path)))
        return edit_drop(layers, path);
    if (open_file_is_at(layers, path))
        (void)open_file_follow_host(layers, path);
    return edit_reveal(layers, path);
}
