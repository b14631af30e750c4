/* Keeps and restores the keys that wrapping changed. */
#include "admin/hosts/wrap_record.h"

#include "admin/hosts/replace.h"
#include "caller/policy/docker_mounts.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/base/user.h"

enum { RECORD_VERSION = 1 };

const char *wrap_record_folder(struct arena *arena, const char *file, const char *name)
{
    const char *data = user_folder(arena, USER_DATA);
    if (!data)
        return NULL;
    uint64_t hash = text_hash(arena_printf(arena, "%s\n%s", file, name));
    return arena_printf(arena, "%s/servers/%.64s-%016jx", data,
                        is_volume_name(name) ? name : "server", (uintmax_t)hash);
}

static const char *record_path(struct arena *arena, const char *folder)
{
    return arena_printf(arena, "%s.json", folder);
}

int wrap_record_save(struct arena *arena, const char *folder, json_object *before,
                     json_object *after, sbx_error **err)
{
    cleanup_json json_object *record = json_object_new_object();
    json_put(record, "version", json_object_new_int(RECORD_VERSION));
    json_object *old_values = json_put(record, "before", json_object_new_object());
    json_object *new_values = json_put(record, "after", json_object_new_object());
    json_object_object_foreach (after, key, value) {
        json_object *old = json_member(before, key);
        if (document_same(old, value))
            continue;
        if (old)
            json_put(old_values, key, json_object_get(old));
        json_put(new_values, key, json_object_get(value));
    }
    cleanup_free char *printed = json_print(record, true);
    if (!printed)
        return fail_memory(err);
    const char *path = record_path(arena, folder);
    const struct buf text = {.data = printed, .length = strlen(printed)};
    if (make_folders(path_parent(arena, path), 0700) < 0)
        return fail_errno(err, "cannot make the folder of %s", path);
    if (replace_as(path, &text, NULL) < 0)
        return fail_errno(err, "cannot write %s", path);
    return 0;
}

/* An entry from an older release, or from another machine, has no record. */
static int load_record(struct arena *arena, const char *folder, json_object **record,
                       sbx_error **err)
{
    const char *path = record_path(arena, folder);
    if (!file_exists(AT_FDCWD, path))
        return 0;
    *record = json_load(path, err);
    if (!*record)
        return -1;
    if (json_check_version(*record, RECORD_VERSION, err) < 0)
        return fail_context(err, "%s", path);
    return 0;
}

static bool is_as_recorded(const struct server_entry *entry, json_object *record, const char *key)
{
    return document_same(json_member(entry->values, key),
                         json_member(json_member(record, "after"), key));
}

/* The command's two keys go back together, or not at all. */
static void restore_keys(const struct server_entry *entry, json_object *record, bool with_command)
{
    json_object *changed = json_member(record, "after");
    if (!json_object_is_type(changed, json_type_object))
        return;
    json_object_object_foreach (changed, key, value) {
        bool is_command = equal(key, "command") || equal(key, "args");
        if (!value || !is_as_recorded(entry, record, key) || (is_command && !with_command))
            continue;
        json_object *old = json_member(json_member(record, "before"), key);
        if (old)
            json_put(entry->values, key, json_object_get(old));
        else
            json_object_object_del(entry->values, key);
    }
}

static int drop_sbx_mcp(const struct server_entry *entry, sbx_error **err)
{
    strings words = entry_command(entry);
    size_t start = 0;
    for (; start < words.count && !equal(words.items[start], "--"); start++)
        if (after(words.items[start], "--image"))
            return fail(err, ENOTSUP,
                        "it runs an image, and its `docker run` line is not on record here (copy "
                        "that back from the .bak file)");
    if (start + 1 >= words.count)
        return fail(err, EINVAL, "it is sbx-mcp itself (--remove takes it out)");
    entry_set_command(entry, &(strings){words.items + start + 1, words.count - start - 1});
    return 0;
}

int wrap_record_restore(const struct server_entry *entry, const char *folder, sbx_error **err)
{
    cleanup_json json_object *record = NULL;
    if (load_record(entry->arena, folder, &record, err) < 0)
        return -1;
    bool has_command =
        is_as_recorded(entry, record, "command") && is_as_recorded(entry, record, "args");
    if (!has_command && drop_sbx_mcp(entry, err) < 0)
        return -1;
    restore_keys(entry, record, has_command);
    return 0;
}

void wrap_record_remove(struct arena *arena, const char *folder)
{
    /* A record that stays is harmless: it is used only for the very entry that it describes. */
    (void)unlink(record_path(arena, folder));
}
