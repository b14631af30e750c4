/* Makes, replaces and removes single entries, through a live mount where a process may hold them.
 */
#include "caller/history/upper.h"

#include "caller/changes/fingerprint.h"
#include "caller/changes/layer.h"
#include "caller/history/layer_edit.h"
#include "caller/history/live_mount.h"
#include "common/base/path.h"

int upper_set_folder_mode(const struct layer *layer, const char *path, mode_t mode)
{
    if (upper_is_mounted(layer))
        return op_set_mode(layer->merged, path, mode);
    return op_set_mode(layer->upper, path, mode);
}

int upper_note_placed(struct layers *layers, const char *path, struct layer_entry placed)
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

void upper_note_base(struct layers *layers, const char *path, const struct stat *host)
{
    cleanup_arena struct arena arena = {0};
    if (layer_kind_of(path) == LAYER_WORKSPACE)
        ledger_set_base(&layers->ledger, path, fingerprint_of_status(&arena, host));
    if (arena.failed)
        layers->ledger.arena.failed = true;
}

int upper_create_directly(const struct layer *layer, const char *path,
                          const struct layer_entry *entry)
{
    if (op_create(layer->upper, path, entry, NULL) < 0)
        return -1;
    return live_mount_refresh(layer);
}

int upper_add_folder(struct layers *layers, const char *path, bool shows_hosts, mode_t mode)
{
    const struct layer *layer = layer_of(layers, path);
    struct layer_entry folder = {.mode = mode};
    int result;
    if (shows_hosts && upper_is_mounted(layer))
        result = op_set_mode(layer->merged, path, mode);
    else
        result = upper_create_directly(layer, path, &folder);
    if (result < 0)
        return -1;
    return upper_note_placed(layers, path, folder);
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
    if (upper_add_folder(layers, path, shows_hosts, shows_hosts ? host.st_mode : S_IFDIR | 0755) <
        0)
        return -1;
    upper_note_base(layers, path, &host);
    return 0;
}

int upper_ensure_folders_above(struct layers *layers, const char *path)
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

int upper_remove_seen(const struct layer *layer, const char *path)
{
    if (upper_is_mounted(layer))
        return remove_through_mount(layer, path);
    if (op_remove_tree(layer->upper, path) < 0 && errno != ENOENT)
        return -1;
    return 0;
}

int upper_clear_path(struct layers *layers, const char *path)
{
    const struct layer *layer = layer_of(layers, path);
    if (upper_remove_seen(layer, path) < 0)
        return -1;
    /* No process can hold a whiteout, so this need not go through the mount. */
    if (op_remove(layer->upper, path, S_IFCHR) < 0 && errno != ENOENT)
        return -1;
    ledger_forget(&layers->ledger, path);
    return live_mount_refresh(layer);
}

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
    int top = upper_is_mounted(layer) ? layer->merged : layer->upper;
    if (layer_look(top, path, &seen) < 0)
        return -1;
    if (S_ISDIR(seen.st_mode) && upper_remove_seen(layer, path) < 0)
        return -1;
    return op_rename_over(top, path, name);
}

int upper_replace_file(struct layers *layers, const char *path, const struct new_version *version)
{
    cleanup_arena struct arena arena = {0};
    const struct layer *layer = layer_of(layers, path);
    const char *name =
        arena_printf(&arena, "%s" EDIT_STAGING_SUFFIX, layers->changes.staging_prefix);
    const char *staged = path_join(&arena, path_parent(&arena, path), name);
    if (arena.failed)
        return fail_with(ENOMEM);
    if (upper_ensure_folders_above(layers, path) < 0)
        return -1;
    /* A kill may have left one. */
    if (op_remove(layer->upper, staged, S_IFREG) < 0)
        return -1;
    if (stage(layer, path, staged, version) == 0 && rename_into_place(layer, path, name) == 0)
        return upper_note_placed(layers, path, version->entry);
    int code = errno;
    (void)op_remove(layer->upper, staged, S_IFREG);
    (void)live_mount_refresh(layer);
    return fail_with(code);
}

bool upper_is_opaque_for_copies(const struct layers *layers, const char *path)
{
    const struct ledger_node *node = ledger_find(&layers->ledger, path);
    for (const struct ledger_record *record = node ? node->now : NULL; record;
         record = record->replaced)
        if (record->entry.flags & ENTRY_OPAQUE)
            return record->entry.flags & ENTRY_COPY;
    return false;
}

bool upper_is_blocked(const struct layer *layer, const char *path, const struct stat *host)
{
    struct stat seen;
    if (!upper_is_mounted(layer) || !host->st_mode)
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

int upper_add_opaque_folder(struct layers *layers, const char *path, mode_t mode)
{
    struct layer_entry folder = {.mode = mode, .flags = ENTRY_OPAQUE | ENTRY_COPY};
    if (upper_ensure_folders_above(layers, path) < 0)
        return -1;
    if (upper_create_directly(layer_of(layers, path), path, &folder) < 0)
        return -1;
    return upper_note_placed(layers, path, folder);
}
