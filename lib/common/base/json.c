/* Reads JSON strictly, and builds and prints it without losing a failed allocation. */
#include "common/base/json.h"

#include "common/base/text.h"

static size_t line_at(const char *text, size_t offset)
{
    size_t line = 1;
    size_t end = strnlen(text, offset);
    for (size_t i = 0; i < end; i++)
        if (text[i] == '\n')
            line++;
    return line;
}

const char *json_skip_string(const char *quote)
{
    const char *at = quote + 1;
    while (*at) {
        if (*at == *quote)
            return at + 1;
        if (*at == '\\' && at[1])
            at++;
        at++;
    }
    return at;
}

/* For each object that is open at some point of a text, the keys that it has had so far. */
struct open_objects {
    json_object *keys[JSON_DEPTH_MAX + 2];
    size_t depth;
};

static void enter_object(struct open_objects *objects)
{
    if (objects->depth == COUNT(objects->keys))
        return;
    objects->keys[objects->depth] = json_object_new_object();
    objects->depth++;
}

static void leave_object(struct open_objects *objects)
{
    if (objects->depth == 0)
        return;
    objects->depth--;
    json_release(&objects->keys[objects->depth]);
}

static void leave_all_objects(struct open_objects *objects)
{
    while (objects->depth > 0)
        leave_object(objects);
}

/* The key stands in `text` from `start` to `end`, with its quotes. */
static int add_new_key(json_object *seen, const char *text, const char *start, const char *end,
                       sbx_error **err)
{
    cleanup_free char *quoted = strndup(start, (size_t)(end - start));
    if (!quoted)
        return fail_memory(err);
    cleanup_json json_object *key = json_tokener_parse(quoted);
    if (!key || !seen)
        return fail_memory(err);
    const char *name = json_text(key);
    size_t offset = (size_t)(start - text);
    if (!name)
        return fail(err, EINVAL, "line %zu: the key %s holds a NUL", line_at(text, offset), quoted);
    if (json_object_object_get_ex(seen, name, NULL))
        return fail(err, EINVAL, "line %zu: the key %s appears twice (keep one)",
                    line_at(text, offset), quoted);
    json_put(seen, name, NULL);
    return 0;
}

/*
 * json-c keeps the last of two equal keys and cuts a key at a NUL, and so would drop a setting
 * without a word. The text is known to be valid, so finding its keys takes no parser.
 */
static int check_keys_differ(const char *text, sbx_error **err)
{
    __attribute__((cleanup(leave_all_objects))) struct open_objects objects = {0};
    const char *at = text;
    while (*at) {
        if (*at == '{')
            enter_object(&objects);
        if (*at == '}')
            leave_object(&objects);
        if (*at != '"' && *at != '\'') {
            at++;
            continue;
        }
        const char *start = at;
        at = json_skip_string(start);
        bool is_key = objects.depth > 0 && at[strspn(at, " \t\r\n")] == ':';
        if (!is_key)
            continue;
        if (add_new_key(objects.keys[objects.depth - 1], text, start, at, err) < 0)
            return -1;
    }
    return 0;
}

static json_object *tokenize(json_tokener *tokener, const char *text, int flags)
{
    json_tokener_reset(tokener);
    json_tokener_set_flags(tokener, flags);
    return json_tokener_parse_ex(tokener, text, (int)strlen(text) + 1);
}

/* When strict, json-c 0.18 refuses all but ASCII. So it judges a copy with "?" for other bytes. */
static json_object *tokenize_strictly(json_tokener *tokener, const char *text)
{
    json_object *value = tokenize(tokener, text, JSON_TOKENER_STRICT);
    if (json_tokener_get_error(tokener) != json_tokener_error_parse_string)
        return value;
    cleanup_free char *ascii = strdup(text);
    if (!ascii)
        return value;
    for (char *at = ascii; *at; at++)
        if (*at & 0x80)
            *at = '?';
    cleanup_json json_object *judged = tokenize(tokener, ascii, JSON_TOKENER_STRICT);
    if (!judged)
        return value;
    return tokenize(tokener, text, 0);
}

static int parse(const char *text, json_object **out, sbx_error **err)
{
    json_tokener *tokener = json_tokener_new_ex(JSON_DEPTH_MAX + 1);
    if (!tokener)
        return fail_memory(err);
    *out = tokenize_strictly(tokener, text);
    enum json_tokener_error problem = json_tokener_get_error(tokener);
    size_t line = line_at(text, json_tokener_get_parse_end(tokener));
    json_tokener_free(tokener);
    if (problem == json_tokener_error_depth)
        return fail(err, EINVAL, "line %zu: nested deeper than %d levels", line, JSON_DEPTH_MAX);
    if (problem != json_tokener_success)
        return fail(err, EINVAL,
                    "line %zu: not valid JSON: %s (comments, curly quotes and trailing commas are "
                    "not JSON)",
                    line, json_tokener_error_desc(problem));
    if (!json_object_is_type(*out, json_type_object))
        return fail(err, EINVAL, "expected a JSON object, {...}");
    return check_keys_differ(text, err);
}

json_object *json_parse(const char *text, sbx_error **err)
{
    json_object *object = NULL;
    if (parse(text, &object, err) < 0)
        json_release(&object);
    return object;
}

json_object *json_load(const char *path, sbx_error **err)
{
    cleanup_buf struct buf text = {0};
    if (text_load(path, &text, err) < 0)
        return NULL;
    json_object *object = json_parse(buf_text(&text), err);
    if (!object)
        error_prefix(err, "%s", path);
    return object;
}

json_object *json_member(json_object *object, const char *key)
{
    json_object *value = NULL;
    json_object_object_get_ex(object, key, &value);
    return value;
}

const char *json_text(json_object *value)
{
    if (!json_object_is_type(value, json_type_string))
        return NULL;
    const char *text = json_object_get_string(value);
    if (strlen(text) != (size_t)json_object_get_string_len(value))
        return NULL;
    return text;
}

size_t json_length(json_object *list)
{
    if (!json_object_is_type(list, json_type_array))
        return 0;
    return json_object_array_length(list);
}

int json_strings(struct arena *arena, json_object *object, const char *key, strings *out,
                 sbx_error **err)
{
    json_object *list = json_member(object, key);
    if (list && !json_object_is_type(list, json_type_array))
        return fail(err, EINVAL, "\"%s\" must be a list of strings", key);
    each_json (item, list) {
        if (!json_text(item))
            return fail(err, EINVAL, "\"%s\" must be a list of strings", key);
        strings_add(arena, out, json_text(item));
    }
    return 0;
}

int json_check_keys(json_object *object, const char *const *known, sbx_error **err)
{
    if (!json_object_is_type(object, json_type_object))
        return fail(err, EINVAL, "expected an object, {...}");
    json_object_object_foreach (object, key, value) {
        (void)value;
        if (index_of(known, key) >= 0)
            continue;
        const char *nearest = NULL;
        for (size_t i = 0; known[i]; i++)
            text_nearest(key, known[i], &nearest);
        return fail(err, EINVAL, "unknown key \"%s\" (did you mean \"%s\"?)", key, nearest);
    }
    return 0;
}

int json_check_version(json_object *object, int newest, sbx_error **err)
{
    json_object *value = json_member(object, "version");
    int version = 0;
    if (json_object_is_type(value, json_type_int))
        version = json_object_get_int(value);
    if (version < 1)
        return fail(err, EINVAL, "the format's version is missing or wrong (write \"version\": %d)",
                    newest);
    if (version > newest)
        return fail(err, ENOTSUP, "version %d is newer than this build reads (upgrade sbx)",
                    version);
    return 0;
}

json_object *json_new_text(const char *text)
{
    cleanup_buf struct buf repaired = {0};
    if (!text)
        return NULL;
    utf8_add_repaired(&repaired, text, strlen(text));
    return json_object_new_string(buf_text(&repaired));
}

json_object *json_new_strings(const strings *list)
{
    json_object *array = json_object_new_array();
    each (item, *list)
        json_put(array, NULL, json_new_text(*item));
    return array;
}

static int add_to(json_object *container, const char *key, json_object *value)
{
    if (!container)
        return -1;
    if (key)
        return json_object_object_add(container, key, value);
    return json_object_array_add(container, value);
}

json_object *json_put(json_object *container, const char *key, json_object *value)
{
    /* A value that json-c had no memory for is NULL, and would be printed as null. */
    if (!value)
        sticky_error_note();
    if (add_to(container, key, value) < 0) {
        errno = ENOMEM;
        sticky_error_note();
        json_release(&value);
    }
    return value;
}

char *json_print(json_object *value, bool pretty)
{
    int flags = JSON_C_TO_STRING_NOSLASHESCAPE;
    if (pretty)
        flags |= JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED;
    /* Without memory, json-c leaves pieces out, and only errno shows it. */
    errno = 0;
    if (!value)
        return NULL;
    const char *text = json_object_to_json_string_ext(value, flags);
    if (!text || errno == ENOMEM)
        return NULL;
    return strdup(text);
}
