/* JSON with comments and trailing commas, as editors keep their settings. */
#include "admin/hosts/document.h"
#include "common/base/json.h"

/* A copy with spaces in place of comments and trailing commas: plain JSON, at the same offsets. */
static char *blank_extras(struct arena *arena, const char *text)
{
    char *copy = arena_alloc(arena, strlen(text) + 1), *comma = NULL;
    if (!copy)
        return NULL;
    strcpy(copy, text);
    for (char *at = copy; *at;) {
        char *close = after(at, "/*") ? strstr(at + 2, "*/") : NULL;
        char *end = close ? close + 2 : after(at, "//") ? at + strcspn(at, "\n") : at;
        for (char *blank = at; blank < end; blank++)
            *blank = *blank == '\n' ? '\n' : ' ';
        if (comma && (*at == '}' || *at == ']'))
            *comma = ' ';
        if (!strchr(" \t\r\n", *at))
            comma = *at == ',' ? at : NULL;
        at = *at == '"' ? (char *)json_skip_string(at) : at + 1;
    }
    return copy;
}

static const char *skip_space(const char *at)
{
    return at + strspn(at, " \t\r\n");
}

static const char *skip_value(const char *at)
{
    if (!strchr("{[\"'", *at))
        return at + strcspn(at, ",}] \t\r\n");
    int depth = 0;
    do {
        depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        at = *at == '"' || *at == '\'' ? json_skip_string(at) : at + 1;
    } while (depth > 0 && *at);
    return at;
}

/* The value of `key` in the valid object at `object`, or NULL; *last is where its members end. */
static const char *find_member(struct arena *arena, const char *object, const char *key,
                               const char **last)
{
    *last = object + 1;
    for (const char *at = skip_space(object + 1); *at == '"' || *at == '\'';) {
        const char *colon = json_skip_string(at), *value = skip_space(skip_space(colon) + 1);
        cleanup_json json_object *name =
            json_tokener_parse(arena_slice(arena, at, (size_t)(colon - at)));
        if (equal(json_text(name), key))
            return value;
        at = skip_space(*last = skip_value(value));
        at = skip_space(at + (*at == ','));
    }
    return NULL;
}

/* Sets the value at `path`. With `only_if_missing`, one that is there stays. */
static int set(struct buf *text, const char *const *path, const char *value, bool only_if_missing,
               sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    const char *plain = blank_extras(&arena, buf_text(text)), *last = NULL;
    if (!plain)
        return fail_memory(err);
    const char *at = skip_space(plain), *object = at, *real = buf_text(text);
    int depth = 0;
    for (; path[depth] && at; depth++) {
        if (*at != '{')
            return document_error(plain, at, "expected an object", err);
        at = find_member(&arena, object = at, path[depth], &last);
    }
    if (at) {
        if (!only_if_missing)
            document_splice(text, real + (at - plain), real + (skip_value(at) - plain), value);
        return 0;
    }
    /* The new member goes first, where no comma or comment of the others is disturbed. */
    bool empty = last == object + 1;
    const char *member = arena_printf(
        &arena, "\n%*s%s: %s%s", 2 * depth, "", document_string(&arena, path[depth - 1]), value,
        !empty             ? ","
        : object[1] == '}' ? arena_printf(&arena, "\n%*s", 2 * depth - 2, "")
                           : "");
    const char *place = real + (object - plain) + 1;
    document_splice(text, place, place, member);
    return arena.failed ? fail_memory(err) : 0;
}

static int write_entry(struct buf *text, const char *section, const char *name,
                       const struct server_entry *entry, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    const char *plain = blank_extras(&arena, buf_text(text));
    if (plain && !*skip_space(plain))
        buf_puts(text, text->length && !ends_with(text->data, "\n") ? "\n{}\n" : "{}\n");
    if (set(text, WORDS(section), "{}", true, err) < 0 ||
        set(text, WORDS(section, name), "{}", true, err) < 0 ||
        set(text, WORDS(section, name, "args"), document_list(&arena, &entry->arguments), false,
            err) < 0 ||
        set(text, WORDS(section, name, "command"), document_string(&arena, entry->command), false,
            err) < 0)
        return -1;
    return arena.failed ? fail_memory(err) : 0;
}

static int read_entry(struct arena *arena, const char *text, const char *section, const char *name,
                      struct server_entry *entry, sbx_error **err)
{
    const char *plain = blank_extras(arena, text);
    if (!plain)
        return fail_memory(err);
    cleanup_json json_object *root = json_parse(*skip_space(plain) ? plain : "{}", err);
    json_object *server = json_member(json_member(root, section), name),
                *variables = json_member(server, "env");
    if (!root || json_strings(arena, server, "args", &entry->arguments, err) < 0)
        return -1;
    entry->exists = server != NULL;
    entry->command = arena_copy(arena, json_text(json_member(server, "command")));
    entry->env_file = arena_copy(arena, json_text(json_member(server, "envFile")));
    if (json_object_is_type(variables, json_type_object)) {
        json_object_object_foreach (variables, variable, value)
            if (value)
                strings_add(arena, &entry->variables, variable);
    }
    return 0;
}

const struct document_format jsonc_format = {read_entry, write_entry};
