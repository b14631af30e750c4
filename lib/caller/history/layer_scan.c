/* Walks the touched parts of the upper layers, and compares each entry with the ledger's. */
#include "caller/history/layer_scan.h"

#include "caller/changes/layer.h"
#include "caller/changes/selection.h"
#include "caller/history/layer_edit.h"
#include "caller/history/layer_ops.h"
#include "caller/history/live_mount.h"
#include "common/base/file.h"
#include "common/base/path.h"

struct scan {
    struct layers *layers;
    struct arena *arena;
    difference_list *differences;
    strings folders; /* Those that remain to be read. */
    bool has_links;  /* A file with several names has changed, and only one of them is known. */
    const char *failed_path;
};

static void add_difference(struct scan *scan, const char *path, struct layer_entry entry)
{
    *vec_push(scan->arena, scan->differences) = (struct layer_difference){path, entry};
}

static void add_vanished_below(struct scan *scan, const struct ledger_node *top)
{
    if (!top)
        return;
    for (const struct ledger_node *node = node_next(top, top); node; node = node_next(node, top)) {
        struct layer_entry known = node_entry(node);
        if (known.flags & ENTRY_LINKED)
            scan->has_links = true;
        if (known.mode)
            add_difference(scan, arena_copy(scan->arena, node->path), (struct layer_entry){0});
    }
}

/* See layer_drop_impure_mark. A folder that is merged with the host's keeps its mark. */
static int drop_impure_mark(const struct layer *layer, const char *path, struct layer_entry *entry)
{
    struct stat host;
    if (!S_ISDIR(entry->mode))
        return 0;
    bool is_opaque = entry->flags & ENTRY_OPAQUE;
    if (!is_opaque && layer_look(layer->lower, path, &host) == 0 && S_ISDIR(host.st_mode))
        return 0;
    if (!layer_drop_impure_mark(layer->upper, path))
        return 0;
    return op_look(layer->upper, path, entry);
}

/* Nobody else is editing, so this is what a process left that was killed while it did. */
static bool is_left_from_edit(const struct layers *layers, const char *path)
{
    return equal(after(path_name(path), layers->changes.staging_prefix), EDIT_STAGING_SUFFIX);
}

static int compare(struct scan *scan, const char *path, struct layer_entry now)
{
    const struct layer *layer = layer_of(scan->layers, path);
    const struct ledger_node *node = ledger_find(&scan->layers->ledger, path);
    struct layer_entry known = node_entry(node);
    /* A folder grows with its names, which counts for the disk limit only. */
    if (entry_is_unchanged(&known, &now) && known.disk_bytes >= now.disk_bytes)
        return 0;
    if (now.mode && !S_ISDIR(now.mode) && is_left_from_edit(scan->layers, path)) {
        if (op_remove(layer->upper, path, now.mode) < 0)
            return -1;
        return live_mount_refresh(layer);
    }
    if ((known.flags | now.flags) & ENTRY_LINKED)
        scan->has_links = true;
    if (!scan->layers->is_mounted && drop_impure_mark(layer, path, &now) < 0)
        return -1;
    add_difference(scan, path, now);
    if (!S_ISDIR(now.mode))
        add_vanished_below(scan, node);
    return 0;
}

/* `folder` is the open parent, or -1. It saves walking the whole path for each file. */
static int look(const struct layer *layer, int folder, const char *path, struct layer_entry *entry)
{
    struct stat status;
    bool is_known =
        folder >= 0 && fstatat(folder, path_name(path), &status, AT_SYMLINK_NOFOLLOW) == 0;
    if (!is_known || S_ISDIR(status.st_mode))
        return op_look(layer->upper, path, entry);
    *entry = entry_from_status(&status);
    return 0;
}

static int visit(struct scan *scan, int folder, const char *path, bool goes_down)
{
    struct layer_entry now;
    /* A survey says that such a path is left out. */
    if (strlen(path) > LAYER_PATH_MAX)
        return 0;
    scan->failed_path = path;
    if (look(layer_of(scan->layers, path), folder, path, &now) < 0)
        return -1;
    if (S_ISDIR(now.mode) && goes_down)
        *vec_push(scan->arena, &scan->folders) = path;
    return compare(scan, path, now);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool is_listed(const strings *names, const char *name)
{
    if (!names->count)
        return false;
    return bsearch(&name, names->items, names->count, sizeof *names->items, compare_names) != NULL;
}

static int read_folder(struct scan *scan, const char *path)
{
    struct layers *layers = scan->layers;
    int upper = layer_of(layers, path)->upper;
    const struct ledger_node *node = ledger_find(&layers->ledger, path);
    strings names = {0};
    scan->failed_path = path;
    layer_watch_add(&layers->watch, IN_LAYERS, upper, path);
    if (upper >= 0 && layer_list(scan->arena, upper, path, &names) < 0)
        return -1;
    cleanup_fd int folder = open_beneath(upper, path, O_PATH | O_DIRECTORY);
    each (name, names)
        if (visit(scan, folder, path_join(scan->arena, path, *name), true) < 0)
            return -1;
    for (node = node ? node->first_child : NULL; node; node = node->next_sibling) {
        if (!node_entry(node).mode || is_listed(&names, path_name(node->path)))
            continue;
        if (compare(scan, arena_copy(scan->arena, node->path), (struct layer_entry){0}) < 0)
            return -1;
    }
    return 0;
}

static int read_folders(struct scan *scan)
{
    while (scan->folders.count && !scan->arena->failed) {
        scan->folders.count--;
        if (read_folder(scan, scan->folders.items[scan->folders.count]) < 0)
            return -1;
    }
    return 0;
}

static int scan_everywhere(struct scan *scan)
{
    struct layers *layers = scan->layers;
    scan->differences->count = 0;
    layers->watch.touched[ON_HOST].is_complete = false;
    each_layer (kind) {
        const struct ledger_node *top = ledger_find(&layers->ledger, layer_top(kind));
        if (layers->of[kind].upper < 0) {
            add_vanished_below(scan, top);
            continue;
        }
        *vec_push(scan->arena, &scan->folders) = layer_top(kind);
        if (read_folders(scan) < 0)
            return -1;
    }
    return 0;
}

/* Whoever wrote it, what is new in the workspace's layer may hide something new of the host's. */
static int visit_touched(struct scan *scan, const char *path, bool goes_down)
{
    bool was_folder = S_ISDIR(node_entry(ledger_find(&scan->layers->ledger, path)).mode);
    if (layer_kind_of(path) == LAYER_WORKSPACE && (goes_down || !was_folder))
        layer_watch_suspect(&scan->layers->watch, path);
    if (visit(scan, -1, arena_copy(scan->arena, path), goes_down) < 0)
        return -1;
    return read_folders(scan);
}

static int scan_touched(struct scan *scan, struct touched_paths *touched)
{
    struct selection trees = selection_of(touched->trees);
    const char *previous = NULL;
    strings_sort(&touched->entries);
    each (path, touched->entries) {
        bool is_repeated = equal(*path, previous) || selection_covers(&trees, *path);
        previous = *path;
        if (!is_repeated && visit_touched(scan, *path, false) < 0)
            return -1;
    }
    each (path, trees.paths)
        if (visit_touched(scan, *path, true) < 0)
            return -1;
    return 0;
}

int layer_scan(struct layers *layers, struct arena *arena, difference_list *differences,
               sbx_error **err)
{
    cleanup_touched struct touched_paths touched = layer_watch_take(&layers->watch, IN_LAYERS);
    struct scan scan = {.layers = layers, .arena = arena, .differences = differences};
    bool knows_where = touched.is_complete && !layers->ledger.may_lag;
    int result = 0;
    if (knows_where)
        result = scan_touched(&scan, &touched);
    if (result == 0 && (!knows_where || scan.has_links))
        result = scan_everywhere(&scan);
    if (arena->failed)
        return fail_memory(err);
    if (result < 0)
        return layers_fail_on("look at the changes to", scan.failed_path, err);
    return 0;
}

void layer_scan_begin_watching(struct layers *layers)
{
    struct layer_watch *watch = &layers->watch;
    int roots[] = {layers->changes.lock, layers->of[LAYER_WORKSPACE].lower};
    if (watch->events >= 0 || !layer_watch_start(watch, roots, COUNT(roots)))
        return;
    /* Processes may have made folders. So the next scan looks everywhere, and adds each as it goes.
     */
    if (layers->is_mounted)
        return;
    each_layer (kind) {
        int upper = layers->of[kind].upper;
        struct ledger_node *top = ledger_find(&layers->ledger, layer_top(kind));
        if (upper >= 0)
            layer_watch_add(watch, IN_LAYERS, upper, layer_top(kind));
        each_node (node, top)
            if (S_ISDIR(node_entry(node).mode))
                layer_watch_add(watch, IN_LAYERS, upper, node->path);
    }
    watch->touched[IN_LAYERS].is_complete = watch->events >= 0;
}
