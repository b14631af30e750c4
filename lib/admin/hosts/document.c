/* Turns the difference between two sets of values into edits of a text. */
#include "admin/hosts/document.h"

struct update {
    struct arena *arena;
    const struct document_format *format;
    struct buf *text;
    const char *path[JSON_DEPTH_MAX + 2];
    sbx_error **err;
};

static bool is_object(json_object *value)
{
    return json_object_is_type(value, json_type_object);
}

static bool is_object_or_none(json_object *value)
{
    return !value || is_object(value);
}

static bool has_same_members(json_object *object, json_object *other)
{
    if (!object)
        return true;
    json_object_object_foreach (object, key, value)
        if (!document_same(value, json_member(other, key)))
            return false;
    return true;
}

static bool has_no_other_members(json_object *object, json_object *other)
{
    if (!object)
        return true;
    json_object_object_foreach (object, key, value)
        if (!json_member(other, key) && !document_same(value, NULL))
            return false;
    return true;
}

bool document_same(json_object *a, json_object *b)
{
    if (is_object_or_none(a) && is_object_or_none(b))
        return has_same_members(a, b) && has_no_other_members(b, a);
    return json_object_equal(a, b);
}

static strings keys_of(struct arena *arena, json_object *object)
{
    strings keys = {0};
    if (!object)
        return keys;
    json_object_object_foreach (object, key, value)
        if (value)
            *vec_push(arena, &keys) = key;
    return keys;
}

static int update_value(struct update *update, size_t depth, json_object *old, json_object *wanted);

static int update_member(struct update *update, size_t depth, const char *key, json_object *old,
                         json_object *wanted)
{
    update->path[depth] = key;
    update->path[depth + 1] = NULL;
    return update_value(update, depth + 1, json_member(old, key), json_member(wanted, key));
}

static int update_members(struct update *update, size_t depth, json_object *old,
                          json_object *wanted)
{
    strings wanted_keys = keys_of(update->arena, wanted);
    strings old_keys = keys_of(update->arena, old);
    /* Both formats put a new member first, so this keeps their order. */
    for (size_t left = wanted_keys.count; left > 0; left--)
        if (update_member(update, depth, wanted_keys.items[left - 1], old, wanted) < 0)
            return -1;
    each (key, old_keys)
        if (!json_member(wanted, *key) && update_member(update, depth, *key, old, wanted) < 0)
            return -1;
    return 0;
}

static int update_value(struct update *update, size_t depth, json_object *old, json_object *wanted)
{
    if (!wanted)
        return update->format->remove(update->text, update->path, update->err);
    if (document_same(old, wanted))
        return 0;
    if (!is_object(wanted))
        return update->format->set(update->text, update->path, wanted, update->err);
    if (!is_object_or_none(old) || depth > JSON_DEPTH_MAX)
        return fail(update->err, EINVAL, "expected an object at \"%s\"", update->path[depth - 1]);
    return update_members(update, depth, old, wanted);
}

int document_update(const struct document_format *format, struct buf *text, json_object *old,
                    json_object *wanted, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct update update = {.arena = &arena, .format = format, .text = text, .err = err};
    if (update_members(&update, 0, old, wanted) < 0)
        return -1;
    if (arena.failed || text->failed)
        return fail_memory(err);
    cleanup_json json_object *result = format->read(buf_text(text), NULL);
    if (!result || !document_same(result, wanted))
        return fail(err, EINVAL, "the edit would change more than was meant");
    return 0;
}
