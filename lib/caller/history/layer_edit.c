/* Puts entries into an upper layer, and takes them out, in ways that a live mount follows. */
#include "caller/history/layer_edit.h"

#include "caller/changes/fingerprint.h"
#include "caller/changes/layer.h"
#include "caller/history/kept_contents.h"
#include "caller/history/layer_ops.h"
#include "caller/history/live_mount.h"
#include "caller/history/open_file.h"
#include "common/base/file.h"
#include "common/base/path.h"

#include <time.h>

static bool is_mounted(const struct layer *layer)
{
    return layer->merged >= 0;
}

/* Through a live mount, so that it copies the folder up, and its own copy of the mode changes. */
static int set_folder_mode(const struct layer *layer, const char *path, mode_t mode)
{
    if (is_mounted(layer))
        return op_set_mode(layer->merged, path, mode);
    return op_set_mode(layer->upper, path, mode);
}

/* The ledger gets what is there now. If a process has written to it since, the times show that. */
static int note_placed(struct layers *layers, const char *path, struct layer_entry placed)
{
    struct layer_entry now;
    if (op_look(layer_of(layers, path)->upper, path, &now) < 0)
        return -1;
    placed.flags &= ~(unsigned)(ENTRY_LINKED | ENTRY_OPAQUE);
    placed.flags |= now.flags;
    placed.disk_bytes = now.disk_bytes;
    placed.inode = now.inode;
    placed.changed = now.changed;
    ledger_set_entry(&layers->ledger, path, placed);
    return 0;
}

/* Only the workspace has bases: nothing is applied to a root. */
static void note_base(struct layers *layers, const char *path, const struct stat *host)
{
    cleanup_arena struct arena arena = {0};
    if (layer_kind_of(path) == LAYER_WORKSPACE)
        ledger_set_base(&layers->ledger, path, fingerprint_of_status(&arena, host));
    if (arena.failed)
        layers->ledger.arena.failed = true;
}

/* A live mount may have noted that there is nothing of that name. */
static int create_directly(const struct layer *layer, const char *path,
                           const struct layer_entry *entry)
{
    if (op_create(layer->upper, path, entry, NULL) < 0)
        return -1;
    return live_mount_refresh(layer);
}

/* Gives the upper layer a folder where it has nothing, and the host's folder shows if there is one.
 */
static int add_folder(struct layers *layers, const char *path, bool shows_hosts, mode_t mode)
{
    const struct layer *layer = layer_of(layers, path);
    struct layer_entry folder = {.mode = mode};
    int result;
    if (shows_hosts && is_mounted(layer))
        result = op_set_mode(layer->merged, path, mode);
    else
        result = create_directly(layer, path, &folder);
    if (result < 0)
        return -1;
    return note_placed(layers, path, folder);
}

static int ensure_folder(struct layers *layers, const char *path)
{
    const struct layer *layer = layer_of(layers, path);
    struct stat upper, host;
    if (layer_look(layer->upper, path, &upper) < 0)
        return -1;
    if (upper.st_mode)
        return 0;
    if (layer_look(layer->lower, path, &host) < 0)
        return -1;
    bool shows_hosts = S_ISDIR(host.st_mode) && !ledger_is_hidden(&layers->ledger, path);
    if (add_folder(layers, path, shows_hosts, shows_hosts ? host.st_mode : S_IFDIR | 0755) < 0)
        return -1;
    note_base(layers, path, &host);
    return 0;
}

static int ensure_folders_above(struct layers *layers, const char *path)
{
    cleanup_arena struct arena arena = {0};
    struct stat parent;
    if (layer_look(layer_of(layers, path)->upper, path_parent(&arena, path), &parent) < 0)
        return -1;
    if (arena.failed)
        return fail_with(ENOMEM);
    if (S_ISDIR(parent.st_mode))
        return 0;
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/'))
        if (ensure_folder(layers, arena_slice(&arena, path, (size_t)(slash - path))) < 0)
            return -1;
    return 0;
}

/* remove_tree renames folders, which overlayfs refuses for one that the host has. */
static int remove_through_mount(const struct layer *layer, const char *top)
{
    cleanup_arena struct arena arena = {0};
    strings paths = {0};
    strings folders = {0};
    *vec_push(&arena, &paths) = top;
    for (size_t i = 0; i < paths.count && !arena.failed; i++) {
        const char *path = paths.items[i];
        struct stat seen;
        strings names = {0};
        if (layer_look(layer->merged, path, &seen) < 0)
            return -1;
        if (!S_ISDIR(seen.st_mode) || strlen(path) > LAYER_PATH_MAX - NAME_MAX) {
            if (seen.st_mode && op_remove_tree(layer->merged, path) < 0)
                return -1;
            continue;
        }
        if (layer_list(&arena, layer->merged, path, &names) < 0)
            return -1;
        *vec_push(&arena, &folders) = path;
        each (name, names)
            *vec_push(&arena, &paths) = path_join(&arena, path, *name);
    }
    if (arena.failed)
        return fail_with(ENOMEM);
    for (size_t i = folders.count; i-- > 0;)
        if (op_remove(layer->merged, folders.items[i], S_IFDIR) < 0)
            return -1;
    return 0;
}

/* Afterwards the upper layer has a whiteout there, or nothing. */
static int remove_seen(const struct layer *layer, const char *path)
{
    if (is_mounted(layer))
        return remove_through_mount(layer, path);
    if (op_remove_tree(layer->upper, path) < 0 && errno != ENOENT)
        return -1;
    return 0;
}

/* Afterwards it has nothing there, and the ledger knows nothing of it. No process holds a whiteout.
 */
static int clear_path(struct layers *layers, const char *path)
{
    const struct layer *layer = layer_of(layers, path);
    if (remove_seen(layer, path) < 0)
        return -1;
    if (op_remove(layer->upper, path, S_IFCHR) < 0 && errno != ENOENT)
        return -1;
    ledger_forget(&layers->ledger, path);
    return live_mount_refresh(layer);
}

/* Where a new version comes from: the host's path, or else `source`. */
struct new_version {
    struct layer_entry entry;
    const struct op_source *source;
};

static int stage(const struct layer *layer, const char *path, const char *staged,
                 const struct new_version *version)
{
    if (version->source)
        return op_create(layer->upper, staged, &version->entry, version->source);
    return op_create_copy(layer->upper, staged, &version->entry, layer->lower, path);
}

static int rename_into_place(const struct layer *layer, const char *path, const char *name)
{
    struct stat seen;
    int top = is_mounted(layer) ? layer->merged : layer->upper;
    if (layer_look(top, path, &seen) < 0)
        return -1;
    if (S_ISDIR(seen.st_mode) && remove_seen(layer, path) < 0)
        return -1;
    return op_rename_over(top, path, name);
}

/* A process sees the old version or the new one, and whoever watches the folder is told. */
static int replace_file(struct layers *layers, const char *path, const struct new_version *version)
{
    cleanup_arena struct arena arena = {0};
    const struct layer *layer = layer_of(layers, path);
    const char *name =
        arena_printf(&arena, "%s" EDIT_STAGING_SUFFIX, layers->changes.staging_prefix);
    const char *staged = path_join(&arena, path_parent(&arena, path), name);
    if (arena.failed)
        return fail_with(ENOMEM);
    if (ensure_folders_above(layers, path) < 0)
        return -1;
    /* A kill may have left one. */
    if (op_remove(layer->upper, staged, S_IFREG) < 0)
        return -1;
    if (stage(layer, path, staged, version) == 0 && rename_into_place(layer, path, name) == 0)
        return note_placed(layers, path, version->entry);
    int code = errno;
    (void)op_remove(layer->upper, staged, S_IFREG);
    (void)live_mount_refresh(layer);
    return fail_with(code);
}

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
    } else if (replace_file(layers, path, &copy) < 0) {
        return -1;
    }
    note_base(layers, path, host);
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
    if (upper.mode != host->st_mode && set_folder_mode(layer, path, host->st_mode) < 0)
        return -1;
    upper.mode = host->st_mode;
    if (upper.flags & ENTRY_OPAQUE)
        upper.flags |= ENTRY_COPY;
    ledger_set_entry(&layers->ledger, path, upper);
    note_base(layers, path, host);
    bool hides_hosts = (upper.flags & ENTRY_OPAQUE) || ledger_is_hidden(&layers->ledger, path);
    if (hides_hosts && queue_names(queue, layer->lower, path) < 0)
        return -1;
    return queue_names(queue, layer->upper, path);
}

/* Of a folder that is opaque now. An undo may have just put another entry in the ledger. */
static bool is_opaque_for_copies(const struct layers *layers, const char *path)
{
    const struct ledger_node *node = ledger_find(&layers->ledger, path);
    for (const struct ledger_record *record = node ? node->now : NULL; record;
         record = record->replaced)
        if (record->entry.flags & ENTRY_OPAQUE)
            return record->entry.flags & ENTRY_COPY;
    return false;
}

/* Whether a folder of the layer can come to show the host's, and still be the same folder. */
static bool can_stay(const struct layers *layers, const char *path, const struct layer_entry *upper)
{
    if (!(upper->flags & ENTRY_OPAQUE) || ledger_is_hidden(&layers->ledger, path))
        return true;
    return is_opaque_for_copies(layers, path);
}

/*
 * Overlayfs finds its own inode by the host's. While a process holds one that a command has changed
 * and removed, the host's folder gives ESTALE, and the host's file the removed contents.
 */
static bool is_blocked(const struct layer *layer, const char *path, const struct stat *host)
{
    struct stat seen;
    if (!is_mounted(layer) || !host->st_mode)
        return false;
    if (layer_look(layer->merged, path, &seen) < 0)
        return errno == ESTALE;
    if (S_ISDIR(host->st_mode))
        return false;
    struct layer_entry shown = entry_from_status(&seen);
    struct layer_entry hosts = entry_from_status(host);
    shown.inode = hosts.inode;
    return !entry_is_unchanged(&hosts, &shown);
}

/* A folder that is to be filled with copies. */
static int add_opaque_folder(struct layers *layers, const char *path, mode_t mode)
{
    struct layer_entry folder = {.mode = mode, .flags = ENTRY_OPAQUE | ENTRY_COPY};
    if (ensure_folders_above(layers, path) < 0)
        return -1;
    if (create_directly(layer_of(layers, path), path, &folder) < 0)
        return -1;
    return note_placed(layers, path, folder);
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
    if (note_placed(layers, path, copy) < 0)
        return -1;
    note_base(layers, path, host);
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
    bool needs_copy = is_hidden || (is_mounted(layer) && is_file_or_link(upper.mode));
    if (is_file_or_link(host.st_mode) && needs_copy)
        return copy_hosts_file(layers, path, upper, &host);
    bool is_in_use = is_hidden || is_mounted(layer);
    bool both_are_folders = S_ISDIR(upper.mode) && S_ISDIR(host.st_mode);
    if (both_are_folders && is_in_use && can_stay(layers, path, &upper))
        return reveal_in_folder(layers, queue, path, upper, &host);
    if (upper.mode && clear_path(layers, path) < 0)
        return -1;
    ledger_forget(&layers->ledger, path);
    if (!is_hidden && (!upper.mode || !is_blocked(layer, path, &host)))
        return 0;
    if (is_file_or_link(host.st_mode))
        return copy_blocked_file(layers, path, &host);
    if (!S_ISDIR(host.st_mode))
        return 0;
    int result;
    if (is_hidden)
        result = add_folder(layers, path, false, host.st_mode);
    else
        result = add_opaque_folder(layers, path, host.st_mode);
    if (result < 0)
        return -1;
    note_base(layers, path, &host);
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
    if (!is_mounted(layer_of(layers, path)))
        return edit_drop(layers, path);
    if (open_file_is_at(layers, path))
        (void)open_file_follow_host(layers, path);
    return edit_reveal(layers, path);
}

int edit_hide(struct layers *layers, const char *path)
{
    const struct layer *layer = layer_of(layers, path);
    const struct layer_entry whiteout = {.mode = S_IFCHR};
    struct layer_entry upper;
    struct stat host;
    if (op_look(layer->upper, path, &upper) < 0 || layer_look(layer->lower, path, &host) < 0)
        return -1;
    bool needs_whiteout = host.st_mode && !ledger_is_hidden(&layers->ledger, path);
    bool is_seen = upper.mode ? !entry_is_whiteout(&upper) : needs_whiteout;
    if (is_seen && remove_seen(layer, path) < 0)
        return -1;
    if (is_seen && op_look(layer->upper, path, &upper) < 0)
        return -1;
    if (needs_whiteout && !upper.mode) {
        if (ensure_folders_above(layers, path) < 0 || create_directly(layer, path, &whiteout) < 0)
            return -1;
        upper = whiteout;
    }
    ledger_set_entry(&layers->ledger, path, upper);
    return 0;
}

int edit_hide_ahead(struct layers *layers, const char *path)
{
    const struct layer_entry whiteout = {.mode = S_IFCHR};
    if (ensure_folders_above(layers, path) < 0)
        return -1;
    if (create_directly(layer_of(layers, path), path, &whiteout) < 0)
        return -1;
    ledger_set_entry(&layers->ledger, path, whiteout);
    return 0;
}

static int remake_folder(struct layers *layers, const char *path, const struct layer_entry *wanted,
                         bool shows_hosts)
{
    const struct layer *layer = layer_of(layers, path);
    if (ensure_folders_above(layers, path) < 0)
        return -1;
    /* The next catch_up takes what the host has there for additions, and copies it in. */
    if (shows_hosts && is_blocked(layer, path, &(struct stat){.st_mode = S_IFDIR}))
        return add_opaque_folder(layers, path, wanted->mode);
    if (shows_hosts)
        return add_folder(layers, path, true, wanted->mode);
    if (create_directly(layer, path, wanted) < 0)
        return -1;
    return note_placed(layers, path, *wanted);
}

int edit_place_folder(struct layers *layers, const char *path, const struct layer_entry *wanted)
{
    const struct layer *layer = layer_of(layers, path);
    struct layer_entry upper;
    struct stat host;
    if (op_look(layer->upper, path, &upper) < 0 || layer_look(layer->lower, path, &host) < 0)
        return -1;
    bool is_hidden = ledger_is_hidden(&layers->ledger, path);
    bool is_opaque = wanted->flags & ENTRY_OPAQUE;
    bool was_opaque = upper.flags & ENTRY_OPAQUE;
    bool holds_copies = was_opaque && !is_opaque && is_opaque_for_copies(layers, path);
    if (S_ISDIR(upper.mode) && (is_hidden || holds_copies || is_opaque == was_opaque)) {
        struct layer_entry placed = *wanted;
        if (holds_copies)
            placed.flags |= ENTRY_COPY;
        if (upper.mode != wanted->mode && set_folder_mode(layer, path, wanted->mode) < 0)
            return -1;
        return note_placed(layers, path, placed);
    }
    bool hosts_is_seen = host.st_mode && !is_hidden;
    bool shows_hosts = hosts_is_seen && S_ISDIR(host.st_mode) && !is_opaque;
    bool is_in_the_way = upper.mode || (hosts_is_seen && !shows_hosts);
    if (is_in_the_way && clear_path(layers, path) < 0)
        return -1;
    return remake_folder(layers, path, wanted, shows_hosts);
}

struct kept_file {
    struct layers *layers;
    const struct layer_entry *entry;
};

static int fill_from_contents(void *context, int file)
{
    const struct kept_file *kept = context;
    return contents_write_to(kept->layers, kept->entry, file);
}

int edit_place_file(struct layers *layers, const char *path, const struct layer_entry *wanted)
{
    cleanup_buf struct buf link = {0};
    struct kept_file kept = {layers, wanted};
    struct layer_entry upper;
    if (op_look(layer_of(layers, path)->upper, path, &upper) < 0)
        return -1;
    if (entry_is_unchanged(wanted, &upper)) {
        ledger_set_entry(&layers->ledger, path, *wanted);
        return 0;
    }
    if (entry_has_contents(wanted) && !(wanted->flags & ENTRY_KEPT))
        return fail_with(ENODATA);
    if (S_ISLNK(wanted->mode) && contents_read(layers, wanted, &link) < 0)
        return -1;
    struct op_source source = {fill_from_contents, &kept, link.data};
    return replace_file(layers, path, &(struct new_version){*wanted, &source});
}

static int fill_from_text(void *context, int file)
{
    const struct buf *text = context;
    if (file_size_allowed(text->length) < 0)
        return -1;
    return fd_write_all(file, text->data, text->length);
}

static void keep_copy_of(struct layers *layers, const char *path)
{
    struct layer_entry placed = node_entry(ledger_find(&layers->ledger, path));
    if (contents_keep(layers, path, &placed) == 0)
        ledger_set_entry(&layers->ledger, path, placed);
}

static int overwrite_text(struct layers *layers, const char *path, const struct buf *text,
                          mode_t mode)
{
    struct layer_entry now;
    if (open_file_overwrite(layers, path, text, mode) < 0)
        return -1;
    if (op_look(layer_of(layers, path)->upper, path, &now) < 0)
        return -1;
    ledger_set_entry(&layers->ledger, path, now);
    keep_copy_of(layers, path);
    return 0;
}

static int place_as_written_now(struct layers *layers, const char *path, struct new_version version)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    version.entry.modified_seconds = now.tv_sec;
    version.entry.modified_nanoseconds = now.tv_nsec;
    if (replace_file(layers, path, &version) < 0)
        return -1;
    keep_copy_of(layers, path);
    return 0;
}

int edit_place_text(struct layers *layers, const char *path, const struct buf *text, mode_t mode)
{
    if (open_file_is_at(layers, path))
        return overwrite_text(layers, path, text, mode);
    struct op_source source = {.fill = fill_from_text, .context = (void *)text};
    struct new_version version = {{.mode = mode, .size = text->length}, &source};
    return place_as_written_now(layers, path, version);
}

int edit_touch(struct layers *layers, const char *path, const struct stat *host)
{
    struct new_version copy = {.entry = {.mode = host->st_mode, .size = (uint64_t)host->st_size}};
    return place_as_written_now(layers, path, copy);
}

/* A name with no base was added by the host after the folder was made, and is to show. */
static int hide_by_itself(struct layers *layers, const char *path)
{
    const struct layer *layer = layer_of(layers, path);
    const struct ledger_node *node = ledger_find(&layers->ledger, path);
    struct layer_entry entry = {.mode = S_IFCHR};
    struct stat upper;
    if (layer_look(layer->upper, path, &upper) < 0)
        return -1;
    if (S_ISDIR(upper.st_mode)) {
        entry = node_entry(node);
        entry.flags |= ENTRY_OPAQUE | ENTRY_COPY;
        if (op_set_opaque(layer->upper, path, true) < 0)
            return -1;
    } else if (upper.st_mode || !node_base(node)) {
        return 0;
    } else if (op_create(layer->upper, path, &entry, NULL) < 0) {
        return -1;
    }
    ledger_set_entry(&layers->ledger, path, entry);
    return 0;
}

int edit_split_opaque(struct layers *layers, const char *folder)
{
    cleanup_arena struct arena arena = {0};
    const struct layer *layer = layer_of(layers, folder);
    struct layer_entry entry = node_entry(ledger_find(&layers->ledger, folder));
    strings names = {0};
    if (!(entry.flags & ENTRY_OPAQUE))
        return 0;
    if (layer_list(&arena, layer->lower, folder, &names) < 0)
        return -1;
    each (name, names) {
        const char *path = path_join(&arena, folder, *name);
        if (!arena.failed && hide_by_itself(layers, path) < 0)
            return -1;
    }
    if (arena.failed)
        return fail_with(ENOMEM);
    if (op_set_opaque(layer->upper, folder, false) < 0)
        return -1;
    entry.flags = 0;
    ledger_set_entry(&layers->ledger, folder, entry);
    return 0;
}

int edit_drop(struct layers *layers, const char *path)
{
    char folder[LAYER_PATH_MAX + 2];
    /* The ledger has no bases for a root, and so could not tell what a folder there hides. */
    if (layer_kind_of(path) == LAYER_ROOT && ledger_is_hidden(&layers->ledger, path))
        return 0;
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        if (layer_kind_of(path) == LAYER_WORKSPACE && edit_split_opaque(layers, folder) < 0)
            return -1;
    }
    return clear_path(layers, path);
}

int edit_renew_name(struct layers *layers, const char *path)
{
    return clear_path(layers, path);
}

bool edit_lost_race(const struct layers *layers)
{
    bool is_gone = errno == ENOENT || errno == ENOTDIR;
    bool is_taken = errno == EEXIST || errno == ENOTEMPTY || errno == EISDIR;
    return layers->is_mounted && (is_gone || is_taken);
}
