/* JSON helpers. */
#include "common/base/json.h"

#include "common/base/text.h"

static size_t line_at(const char *text, size_t offset)
{
    size_t line = 1;
    for (size_t i = 0; i < offset && text[i]; i++)
        line += text[i] == '\n';
    return line;
}

const char *json_skip_string(const char *quote)
{
    const char *at = quote + 1;
    while (*at && *at != *quote)
        at += *at == '\\' && at[1] ? 2 : 1;
    return at + (*at != '\0');
}

/*
 * json-c keeps the last of two equal keys and cuts a key at a NUL, and so would drop a setting
 * without a word. The text is known to be valid, so finding its keys takes no parser.
 */
static int check_keys_differ(const char *text, sbx_error **err)
{
    json_object *seen[JSON_DEPTH_MAX + 2] = {0};
    size_t depth = 0;
    int result = 0;
    for (const char *at = text; *at && result == 0;) {
        const char *start = at;
        at = *at == '"' || *at == '\'' ? json_skip_string(at) : at + 1;
        if (*start == '{' && depth < COUNT(seen)) {
            seen[depth++] = json_object_new_object();
        } else if (*start == '}' && depth) {
            json_release(&seen[--depth]);
        } else if (at - start > 1 && depth && at[strspn(at, " \t\r\n")] == ':') {
            cleanup_free char *quoted = strndup(start, (size_t)(at - start));
            cleanup_json json_object *key = quoted ? json_tokener_parse(quoted) : NULL;
            if (!key || !seen[depth - 1])
                result = fail_memory(err);
            else if (!json_text(key) ||
                     json_object_object_get_ex(seen[depth - 1], json_text(key), NULL))
                result = fail(err, EINVAL, "line %zu: the key %s %s",
                              line_at(text, (size_t)(start - text)), quoted,
                              json_text(key) ? "appears twice (keep one)" : "holds a NUL");
            else
                json_put(seen[depth - 1], json_text(key), NULL);
        }
    }
    while (depth)
        json_release(&seen[--depth]);
    return result;
}

static json_object *tokenize(json_tokener *tokener, const char *text, int flags)
{
    json_tokener_reset(tokener);
    json_tokener_set_flags(tokener, flags);
    return json_tokener_parse_ex(tokener, text, (int)strlen(text) + 1);
}

/* When strict, json-c 0.18 refuses all but ASCII. So it judges a copy that has nothing else. */
static json_object *tokenize_strictly(json_tokener *tokener, const char *text)
{
    json_object *value = tokenize(tokener, text, JSON_TOKENER_STRICT);
    cleanup_free char *ascii =
        json_tokener_get_error(tokener) == json_tokener_error_parse_string ? strdup(text) : NULL;
    for (char *at = ascii; at && *at; at++)
        *at = (char)(*at & 0x80 ? '?' : *at);
    cleanup_json json_object *judged = ascii ? tokenize(tokener, ascii, JSON_TOKENER_STRICT) : NULL;
    return judged ? tokenize(tokener, text, 0) : value;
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
    return strlen(text) == (size_t)json_object_get_string_len(value) ? text : NULL;
}

size_t json_length(json_object *list)
{
    return json_object_is_type(list, json_type_array) ? json_object_array_length(list) : 0;
}

int json_strings(struct arena *arena, json_object *object, const char *key, strings *out,
                 sbx_error **err)
{
    json_object *list = json_member(object, key);
    bool good = !list || json_object_is_type(list, json_type_array);
    each_json (item, list) {
        good = good && json_text(item);
        if (good)
            strings_add(arena, out, json_text(item));
    }
    return good ? 0 : fail(err, EINVAL, "\"%s\" must be a list of strings", key);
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
    int version = json_object_is_type(value, json_type_int) ? json_object_get_int(value) : 0;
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

json_object *json_put(json_object *container, const char *key, json_object *value)
{
    /* json-c makes null of a value that it had no memory for. */
    sticky_error_if(!value);
    if (!container || (key ? json_object_object_add(container, key, value)
                           : json_object_array_add(container, value)) < 0) {
        errno = ENOMEM;
        sticky_error_note();
        json_release(&value);
    }
    return value;
}

char *json_print(json_object *value, bool pretty)
{
    int flags = pretty ? JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED : JSON_C_TO_STRING_PLAIN;
    /* Without memory, json-c leaves pieces out and says nothing. */
    errno = 0;
    const char *text =
        value ? json_object_to_json_string_ext(value, flags | JSON_C_TO_STRING_NOSLASHESCAPE)
              : NULL;
    return text && errno != ENOMEM ? strdup(text) : NULL;
}
