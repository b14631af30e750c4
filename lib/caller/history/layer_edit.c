/* Puts entries into an upper layer, and takes them out, in ways that a live mount follows. */
#include "caller/history/layer_edit.h"

#include "caller/changes/layer.h"
#include "caller/history/kept_contents.h"
#include "caller/history/open_file.h"
#include "caller/history/upper.h"
#include "common/base/file.h"
#include "common/base/path.h"

#include <time.h>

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
    if (is_seen && upper_remove_seen(layer, path) < 0)
        return -1;
    if (is_seen && op_look(layer->upper, path, &upper) < 0)
        return -1;
    if (needs_whiteout && !upper.mode) {
        if (upper_ensure_folders_above(layers, path) < 0 ||
            upper_create_directly(layer, path, &whiteout) < 0)
            return -1;
        upper = whiteout;
    }
    ledger_set_entry(&layers->ledger, path, upper);
    return 0;
}

int edit_hide_ahead(struct layers *layers, const char *path)
{
    const struct layer_entry whiteout = {.mode = S_IFCHR};
    if (upper_ensure_folders_above(layers, path) < 0)
        return -1;
    if (upper_create_directly(layer_of(layers, path), path, &whiteout) < 0)
        return -1;
    ledger_set_entry(&layers->ledger, path, whiteout);
    return 0;
}

static int remake_folder(struct layers *layers, const char *path, const struct layer_entry *wanted,
                         bool shows_hosts)
{
    const struct layer *layer = layer_of(layers, path);
    if (upper_ensure_folders_above(layers, path) < 0)
        return -1;
    /* The next catch_up takes what the host has there for additions, and copies it in. */
    if (shows_hosts && upper_is_blocked(layer, path, &(struct stat){.st_mode = S_IFDIR}))
        return upper_add_opaque_folder(layers, path, wanted->mode);
    if (shows_hosts)
        return upper_add_folder(layers, path, true, wanted->mode);
    if (upper_create_directly(layer, path, wanted) < 0)
        return -1;
    return upper_note_placed(layers, path, *wanted);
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
    bool holds_copies = was_opaque && !is_opaque && upper_is_opaque_for_copies(layers, path);
    if (S_ISDIR(upper.mode) && (is_hidden || holds_copies || is_opaque == was_opaque)) {
        struct layer_entry placed = *wanted;
        if (holds_copies)
            placed.flags |= ENTRY_COPY;
        if (upper.mode != wanted->mode && upper_set_folder_mode(layer, path, wanted->mode) < 0)
            return -1;
        return upper_note_placed(layers, path, placed);
    }
    bool hosts_is_seen = host.st_mode && !is_hidden;
    bool shows_hosts = hosts_is_seen && S_ISDIR(host.st_mode) && !is_opaque;
    bool is_in_the_way = upper.mode || (hosts_is_seen && !shows_hosts);
    if (is_in_the_way && upper_clear_path(layers, path) < 0)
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
    return upper_replace_file(layers, path, &(struct new_version){*wanted, &source});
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
    if (upper_replace_file(layers, path, &version) < 0)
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
    return upper_clear_path(layers, path);
}

int edit_renew_name(struct layers *layers, const char *path)
{
    return upper_clear_path(layers, path);
}

bool edit_lost_race(const struct layers *layers)
{
    bool is_gone = errno == ENOENT || errno == ENOTDIR;
    bool is_taken = errno == EEXIST || errno == ENOTEMPTY || errno == EISDIR;
    return layers->is_mounted && (is_gone || is_taken);
}
