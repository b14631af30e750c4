/* Copies the selected part of a layer, folder by folder. */
#include "caller/history/layer_copy.h"

#include "caller/changes/git_folder.h"
#include "caller/changes/layer.h"
#include "caller/history/layer_ops.h"
#include "caller/history/layers.h"
#include "common/base/path.h"

/* A command may remove a file, cut it short or put something else there while it is copied. */
enum { ATTEMPTS_MAX = 5 };

static bool has_just_changed(int code)
{
    bool is_another_kind = code == ELOOP || code == EINVAL || code == ENXIO;
    return code == ENOENT || code == EIO || is_another_kind;
}

static int copy_entry(const struct layer_copy *copy, const char *path, struct layer_entry *entry)
{
    for (int attempt = 1;; attempt++) {
        if (op_look(copy->from, path, entry) < 0)
            return -1;
        if (!entry->mode || op_create_copy(copy->to, path, entry, copy->from, path) == 0)
            return 0;
        if (attempt == ATTEMPTS_MAX || !has_just_changed(errno))
            return -1;
        if (op_remove(copy->to, path, entry->mode) < 0)
            return -1;
    }
}

static int copy_folder(struct layer_copy *copy, const char *folder, strings *folders,
                       sbx_error **err)
{
    strings names = {0};
    if (!selection_covers(&copy->selection, folder))
        names = selection_names_in(copy->arena, &copy->selection, folder);
    else if (layer_list(copy->arena, copy->from, folder, &names) < 0)
        return layers_fail_on("read the changes to", folder, err);
    each (name, names) {
        const char *path = path_join(copy->arena, folder, *name);
        struct layer_entry entry;
        if (copy->arena->failed)
            break;
        if (strlen(path) > LAYER_PATH_MAX) {
            *vec_push(copy->arena, &copy->too_long) = path;
            continue;
        }
        if (copy_entry(copy, path, &entry) < 0)
            return layers_fail_on("copy the change to", path, err);
        if (S_ISDIR(entry.mode))
            *vec_push(copy->arena, folders) = path;
    }
    return 0;
}

static bool is_object_store(const char *path)
{
    return git_folder_rest(path) && equal(path_name(path), "objects");
}

/* Git writes objects before the refs that lead to them, so a copy that takes them last has all. */
int layer_copy(struct layer_copy *copy, sbx_error **err)
{
    strings folders = {0};
    strings stores = {0};
    *vec_push(copy->arena, &folders) = "";
    for (size_t i = 0; i < folders.count; i++) {
        if (is_object_store(folders.items[i]))
            *vec_push(copy->arena, &stores) = folders.items[i];
        else if (copy_folder(copy, folders.items[i], &folders, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < stores.count; i++)
        if (copy_folder(copy, stores.items[i], &stores, err) < 0)
            return -1;
    if (copy->arena->failed)
        return fail_memory(err);
    return 0;
}
