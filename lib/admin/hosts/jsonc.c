/* Edits JSON with comments and trailing commas, as editors keep their settings. */
#include "admin/hosts/document.h"
#include "admin/hosts/document_text.h"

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

struct member {
    const char *key;   /* Where its name starts. */
    const char *value; /* NULL if there is no such member. */
};

/* Looks in the valid object that opens at `object`. */
static struct member find_member(struct arena *arena, const char *object, const char *key)
{
    const char *at = first_member(object);
    while (document_is_quote(*at)) {
        const char *name_end = json_skip_string(at);
        const char *colon = skip_space(name_end);
        const char *value = skip_space(colon + 1);
        cleanup_json json_object *name =
            json_tokener_parse(arena_slice(arena, at, (size_t)(name_end - at)));
        if (equal(json_text(name), key))
            return (struct member){at, value};
        at = skip_space(skip_value(value));
        if (*at == ',')
            at = skip_space(at + 1);
    }
    return (struct member){0};
}

/* How far a path leads. The pointers are into `plain`. */
struct place {
    const char *plain;
    const char *object; /* The last object on the way. */
    struct member member;
    int depth; /* The number of keys that were looked for. */
};

/* It stops at a key that is missing, and at a null. */
static int find_place(struct arena *arena, const char *text, const char *const path[],
                      struct place *place, sbx_error **err)
{
    *place = (struct place){.plain = as_plain_json(arena, text)};
    if (!place->plain)
        return fail_memory(err);
    const char *value = skip_space(place->plain);
    while (path[place->depth] && value && !after(value, "null")) {
        if (*value != '{') {
            (void)document_error(place->plain, value, "expected an object", err);
            return -1;
        }
        place->object = value;
        place->member = find_member(arena, value, path[place->depth]);
        place->depth++;
        value = place->member.value;
    }
    if (arena->failed)
        return fail_memory(err);
    if (!place->object)
        return fail(err, EINVAL, "expected an object");
    return 0;
}

static const char *in_text(const struct buf *text, const struct place *place, const char *at)
{
    return buf_text(text) + (at - place->plain);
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

/* A new member goes first, where no comma or comment of the others is disturbed. */
static void put(struct arena *arena, struct buf *text, const struct place *place, const char *key,
                const char *value)
{
    const char *old = place->member.value;
    if (old) {
        document_splice(text, in_text(text, place, old), in_text(text, place, skip_value(old)),
                        value);
        return;
    }
    const char *first = in_text(text, place, place->object + 1);
    document_splice(text, first, first, new_member(arena, place->object, place->depth, key, value));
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

static const char *spell(struct arena *arena, const struct buf *text, const struct place *place,
                         json_object *value)
{
    const char *old = place->member.value;
    if (!old)
        return document_value(arena, value, ": ");
    return document_value_for(arena, in_text(text, place, old),
                              in_text(text, place, skip_value(old)), value, ": ");
}

/* Each round adds one more of the objects on the way. */
static int set_value(struct buf *text, const char *const path[], json_object *value,
                     sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    const char *plain = as_plain_json(&arena, buf_text(text));
    if (plain && is_blank(plain))
        add_empty_object(text);
    struct place place;
    do {
        if (find_place(&arena, buf_text(text), path, &place, err) < 0)
            return -1;
        const char *spelling = path[place.depth] ? "{}" : spell(&arena, text, &place, value);
        put(&arena, text, &place, path[place.depth - 1], spelling);
        if (arena.failed || text->failed)
            return fail_memory(err);
    } while (path[place.depth]);
    return 0;
}

/* The comma between a member and the one before it, or NULL. */
static const char *comma_before(const struct place *place)
{
    const char *at = place->member.key - 1;
    while (strchr(SPACES, *at))
        at--;
    return *at == ',' ? at : NULL;
}

/* Where the text goes on after spaces and comments. */
static const char *skip_comments(const char *at)
{
    at = skip_space(at);
    while (comment_length(at))
        at = skip_space(at + comment_length(at));
    return at;
}

/* One comma goes with the member: its own, or else the one before it. Comments stay. */
static int remove_value(struct buf *text, const char *const path[], sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct place place;
    if (find_place(&arena, buf_text(text), path, &place, err) < 0)
        return -1;
    if (!place.member.value)
        return 0;
    const char *end = skip_value(place.member.value);
    const char *next = skip_comments(in_text(text, &place, end));
    bool has_own_comma = *next == ',';
    if (has_own_comma)
        document_splice(text, next, next + 1, "");
    if (text->failed)
        return fail_memory(err);
    document_cut(text, in_text(text, &place, place.member.key), in_text(text, &place, end));
    if (text->failed)
        return fail_memory(err);
    if (!has_own_comma && comma_before(&place)) {
        const char *comma = in_text(text, &place, comma_before(&place));
        document_splice(text, comma, comma + 1, "");
    }
    return 0;
}

static json_object *read_values(const char *text, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    const char *plain = as_plain_json(&arena, text);
    if (!plain) {
        error_set(err, ENOMEM, "out of memory");
        return NULL;
    }
    return json_parse(is_blank(plain) ? "{}" : plain, err);
}

const struct document_format jsonc_format = {read_values, set_value, remove_value};
