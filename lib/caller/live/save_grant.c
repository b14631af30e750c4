/* Writes a grant into a policy file, and leaves the file's other values as the user spelt them. */
#include "caller/live/live.h"
#include "common/base/file.h"

static bool list_has(json_object *list, json_object *value)
{
    each_json (item, list)
        if (json_object_equal(item, value))
            return true;
    return false;
}

/* A file may give an option that repeats one value, in place of a list. */
static void add_to_list(json_object *root, const char *key, json_object *values)
{
    json_object *list = json_member(root, key);
    if (!json_object_is_type(list, json_type_array)) {
        json_object *only = json_object_get(list);
        list = json_put(root, key, json_object_new_array());
        if (only)
            json_put(list, NULL, only);
    }
    each_json (value, values)
        if (!list_has(list, value))
            json_put(list, NULL, json_object_get(value));
}

static char *with_options(json_object *root, json_object *granted, sbx_error **err)
{
    sticky_error_reset();
    json_object_object_foreach (granted, key, value) {
        if (json_object_is_type(value, json_type_array))
            add_to_list(root, key, value);
        else
            json_put(root, key, json_object_get(value));
    }
    if (sticky_error_check("make the new policy", err) < 0)
        return NULL;
    char *text = json_print(root, true);
    if (!text)
        error_set(err, ENOMEM, "out of memory");
    return text;
}

int save_grant(const char *path, json_object *granted, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct stat status;
    /* A link stays a link. */
    const char *real = path_real(&arena, path);
    if (!real || stat(real, &status) < 0)
        return fail_errno(err, "cannot save in %s", path);
    if (!S_ISREG(status.st_mode))
        return fail(err, EINVAL, "cannot save in %s, which is no regular file (drop --save)", path);
    if (access(real, W_OK) < 0)
        return fail_errno(err, "cannot save in %s", path);
    cleanup_json json_object *root = json_load(real, err);
    if (!root)
        return -1;
    cleanup_free char *text = with_options(root, granted, err);
    if (!text)
        return -1;
    const char *content = arena_printf(&arena, "%s\n", text);
    if (arena.failed)
        return fail_memory(err);
    if (file_replace(AT_FDCWD, real, content, strlen(content), status.st_mode & 0777) < 0)
        return fail_errno(err, "cannot save in %s", path);
    /* Root must not take a user's file. Anybody else cannot give one away. */
    (void)!lchown(real, status.st_uid, status.st_gid);
    return 0;
}
