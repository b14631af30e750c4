/* Stores a root with its writable layer as an image: one plain tree, like any other image. */
#include "caller/changes/layer.h"
#include "caller/history/layer_ops.h"
#include "caller/history/layers_access.h"
#include "caller/images/store.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/sha256.h"

#include <sandbox/sandbox.h>

struct pending_folder {
    const char *path;
    bool in_upper, in_lower; /* Which of the two show their entries there. */
};

struct flattening {
    struct arena *arena;
    const struct layer *layer;
    int to;
    bool may_link; /* The root is an image's, whose files never change. */
    VEC(struct pending_folder) folders;
    uint64_t bytes;
};

static int link_from_image(const struct flattening *flattening, const char *path)
{
    const char *name;
    cleanup_fd int from = open_parent(flattening->layer->lower, path, &name);
    cleanup_fd int to = open_parent(flattening->to, path, &name);
    if (from < 0 || to < 0)
        return -1;
    return linkat(from, name, to, name, 0);
}

/* A file that cannot get one more name, say in a folder with mode 555, is copied. */
static int take_entry(struct flattening *flattening, const char *path, int from,
                      struct layer_entry entry)
{
    bool is_images = flattening->may_link && from == flattening->layer->lower;
    if (!S_ISDIR(entry.mode) && !entry_has_contents(&entry))
        return 0;
    flattening->bytes += entry.size;
    if (is_images && S_ISREG(entry.mode) && link_from_image(flattening, path) == 0)
        return 0;
    entry.flags = 0;
    return op_create_copy(flattening->to, path, &entry, from, path);
}

static int take_path(struct flattening *flattening, struct pending_folder folder, const char *path)
{
    const struct layer *layer = flattening->layer;
    struct layer_entry upper = {0};
    struct layer_entry lower = {0};
    if (folder.in_upper && op_look(layer->upper, path, &upper) < 0)
        return -1;
    if (folder.in_lower && op_look(layer->lower, path, &lower) < 0)
        return -1;
    bool hides_lower = upper.mode && (!S_ISDIR(upper.mode) || (upper.flags & ENTRY_OPAQUE));
    struct pending_folder inner = {path, S_ISDIR(upper.mode), S_ISDIR(lower.mode) && !hides_lower};
    if (inner.in_upper || inner.in_lower)
        *vec_push(flattening->arena, &flattening->folders) = inner;
    if (upper.mode)
        return take_entry(flattening, path, layer->upper, upper);
    return take_entry(flattening, path, layer->lower, lower);
}

static int take_folder(struct flattening *flattening, struct pending_folder folder, sbx_error **err)
{
    struct arena *arena = flattening->arena;
    const char *previous = NULL;
    strings names = {0};
    if (folder.in_upper && layer_list(arena, flattening->layer->upper, folder.path, &names) < 0)
        return layers_fail_on("read", folder.path, err);
    if (folder.in_lower && layer_list(arena, flattening->layer->lower, folder.path, &names) < 0)
        return layers_fail_on("read", folder.path, err);
    each (name, names) {
        const char *path = path_join(arena, folder.path, *name);
        if (arena->failed)
            return fail_memory(err);
        if (!equal(*name, previous) && take_path(flattening, folder, path) < 0)
            return layers_fail_on("copy", path, err);
        previous = *name;
    }
    return 0;
}

static int flatten(struct flattening *flattening, sbx_error **err)
{
    *vec_push(flattening->arena, &flattening->folders) =
        (struct pending_folder){"/", flattening->layer->upper >= 0, true};
    for (size_t i = 0; i < flattening->folders.count; i++)
        if (take_folder(flattening, flattening->folders.items[i], err) < 0)
            return -1;
    if (flattening->arena->failed)
        return fail_memory(err);
    return 0;
}

static int check_root(const struct layers *layers, sbx_error **err)
{
    const struct layer *layer = &layers->of[LAYER_ROOT];
    if (layer->upper < 0)
        return fail(err, ENOENT,
                    "%s holds no changes to a root (run a command with --writable-root and this "
                    "--changes first)",
                    layers->changes.name);
    if (layer->lower < 0)
        return fail(err, ENOENT,
                    "the root under the changes in %s is gone, as when its image is removed or "
                    "replaced (apply the workspace's changes, discard the rest, and install again)",
                    layers->changes.name);
    return 0;
}

int sbx_image_commit(const char *folder, const char *name, sbx_error **err)
{
    cleanup_staging struct staging staging = {.fd = -1};
    cleanup_layers struct layers layers = LAYERS_NONE;
    cleanup_json json_object *config = NULL;
    if (image_check_name(name, err) < 0 || sha256_load(err) < 0)
        return -1;
    if (layers_open(&layers, folder, "commit", err) < 0 || check_root(&layers, err) < 0)
        return -1;
    const char *root = layers.changes.below[LAYER_ROOT];
    cleanup_fd int lock = image_lock_root(root);
    if (lock < 0)
        return fail_errno(err, "cannot open the root %s", root);
    if (image_config_of_root(root, &config, err) < 0 || staging_begin(&staging, err) < 0)
        return -1;
    struct flattening flattening = {.arena = &staging.arena,
                                    .layer = &layers.of[LAYER_ROOT],
                                    .to = staging.fd,
                                    .may_link = config != NULL};
    if (flatten(&flattening, err) < 0)
        return -1;
    sticky_error_reset();
    return staging_commit(&staging, name, config, flattening.bytes, err);
}
