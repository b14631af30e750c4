/* Edits JSON with comments and trailing commas, as editors keep their settings. */
#include "admin/hosts/document.h"
#include "common/base/json.h"

#define SPACES " \t\r\n"
enum { INDENT = 2 };

/* The length of the comment that starts at `at`, or 0. An unclosed one is left to the parser. */
static size_t comment_length(const char *at)
{
    if (after(at, "//"))
        return strcspn(at, "\n");
    if (!after(at, "/*"))
        return 0;
    const char *close = strstr(at + 2, "*/");
    if (!close)
        return 0;
    return (size_t)(close + 2 - at);
}

/* Line ends stay, so that an error names the right line. */
static void blank_comment(char *at)
{
    size_t length = comment_length(at);
    for (size_t i = 0; i < length; i++)
        if (at[i] != '\n')
            at[i] = ' ';
}

static bool is_closing_bracket(char byte)
{
    return byte == '}' || byte == ']';
}

/* A copy with spaces in place of comments and trailing commas: plain JSON, at the same offsets. */
static char *as_plain_json(struct arena *arena, const char *text)
{
    char *copy = arena_alloc(arena, strlen(text) + 1);
    char *comma = NULL; /* The last comma, while only spaces have followed it. */
    if (!copy)
        return NULL;
    strcpy(copy, text);
    for (char *at = copy; *at;) {
        blank_comment(at);
        if (comma && is_closing_bracket(*at))
            *comma = ' ';
        if (*at == ',')
            comma = at;
        else if (!strchr(SPACES, *at))
            comma = NULL;

        if (*at == '"')
            at = (char *)json_skip_string(at);
        else
            at++;
    }
    return copy;
}

static const char *skip_space(const char *at)
{
    return at + strspn(at, SPACES);
}

static const char *skip_value(const char *at)
{
    if (!strchr("{[\"'", *at))
        return at + strcspn(at, ",}]" SPACES);
    int depth = 0;
    do {
        if (*at == '{' || *at == '[')
            depth++;
        else if (is_closing_bracket(*at))
            depth--;

        if (document_is_quote(*at))
            at = json_skip_string(at);
        else
            at++;
    } while (depth > 0 && *at);
    return at;
}

static const char *first_member(const char *object)
{
    return skip_space(object + 1);
}

/* The value of `key` in the valid object that opens at `object`, or NULL. */
static const char *find_member(struct arena *arena, const char *object, const char *key)
{
    const char *at = first_member(object);
    while (document_is_quote(*at)) {
        const char *name_end = json_skip_string(at);
        const char *colon = skip_space(name_end);
        const char *value = skip_space(colon + 1);
        cleanup_json json_object *name =
            json_tokener_parse(arena_slice(arena, at, (size_t)(name_end - at)));
        if (equal(json_text(name), key))
            return value;
        at = skip_space(skip_value(value));
        if (*at == ',')
            at = skip_space(at + 1);
    }
    return NULL;
}

/* The text of a new first member of `object`, which lies `depth` objects deep. */
static const char *new_member(struct arena *arena, const char *object, int depth, const char *key,
                              const char *value)
{
    const char *ending = "";
    if (document_is_quote(*first_member(object)))
        ending = ",";
    else if (object[1] == '}')
        ending = arena_printf(arena, "\n%*s", INDENT * (depth - 1), "");
    return arena_printf(arena, "\n%*s%s: %s%s", INDENT * depth, "", document_string(arena, key),
                        value, ending);
}

enum if_present { KEEP, REPLACE };

/* Sets the value at `path`. Each key but the last must be there already. */
static int set(struct buf *text, const char *const *path, const char *value,
               enum if_present if_present, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    const char *original = buf_text(text);
    const char *plain = as_plain_json(&arena, original);
    if (!plain)
        return fail_memory(err);

    const char *found = skip_space(plain);
    const char *object = found;
    int depth = 0;
    for (; path[depth] && found; depth++) {
        if (*found != '{')
            return document_error(plain, found, "expected an object", err);
        object = found;
        found = find_member(&arena, object, path[depth]);
    }
    if (found) {
        const char *start = original + (found - plain);
        const char *end = original + (skip_value(found) - plain);
        if (if_present == REPLACE)
            document_splice(text, start, end, value);
        return 0;
    }

    /* The new member goes first, where no comma or comment of the others is disturbed. */
    const char *place = original + (object - plain) + 1;
    document_splice(text, place, place, new_member(&arena, object, depth, path[depth - 1], value));
    if (arena.failed)
        return fail_memory(err);
    return 0;
}

static bool is_blank(const char *plain)
{
    return !*skip_space(plain);
}

static void add_empty_object(struct buf *text)
{
    if (text->length && !ends_with(text->data, "\n"))
        buf_puts(text, "\n");
    buf_puts(text, "{}\n");
}

static int write_entry(struct buf *text, const char *section, const char *name,
                       const struct server_entry *entry, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    const char *plain = as_plain_json(&arena, buf_text(text));
    if (plain && is_blank(plain))
        add_empty_object(text);
    if (set(text, WORDS(section), "{}", KEEP, err) < 0)
        return -1;
    if (set(text, WORDS(section, name), "{}", KEEP, err) < 0)
        return -1;
    const char *arguments = document_list(&arena, &entry->arguments);
    if (set(text, WORDS(section, name, "args"), arguments, REPLACE, err) < 0)
        return -1;
    const char *command = document_string(&arena, entry->command);
    if (set(text, WORDS(section, name, "command"), command, REPLACE, err) < 0)
        return -1;
    if (arena.failed)
        return fail_memory(err);
    return 0;
}

static void read_variable_names(struct arena *arena, json_object *variables, strings *names)
{
    if (!json_object_is_type(variables, json_type_object))
        return;
    json_object_object_foreach (variables, name, value)
        if (value)
            strings_add(arena, names, name);
}

static int read_entry(struct arena *arena, const char *text, const char *section, const char *name,
                      struct server_entry *entry, sbx_error **err)
{
    const char *plain = as_plain_json(arena, text);
    if (!plain)
        return fail_memory(err);
    if (is_blank(plain))
        plain = "{}";
    cleanup_json json_object *root = json_parse(plain, err);
    if (!root)
        return -1;
    json_object *server = json_member(json_member(root, section), name);
    if (json_strings(arena, server, "args", &entry->arguments, err) < 0)
        return -1;
    entry->exists = server != NULL;
    entry->command = arena_copy(arena, json_text(json_member(server, "command")));
    entry->env_file = arena_copy(arena, json_text(json_member(server, "envFile")));
    read_variable_names(arena, json_member(server, "env"), &entry->variables);
    return 0;
}

const struct document_format jsonc_format = {read_entry, write_entry};
