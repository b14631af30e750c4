/* A recursive scanner for TOML. Each scan_ function moves on, and gives false or NULL on an error.
 */
#include "admin/hosts/toml_scanner.h"

#include "admin/hosts/document_text.h"
#include "common/base/units.h"

enum { DEPTH_MAX = 16, MULTILINE_QUOTES = 3 };

struct toml_scanner {
    struct arena *arena;
    const char *at;
    toml_items *items;
    int open_lists;
};

const struct toml_item *toml_find(const toml_items *items, const char *name)
{
    each (item, *items)
        if (equal(item->name, name))
            return item;
    return NULL;
}

static void skip_any_of(struct toml_scanner *scanner, const char *bytes)
{
    scanner->at += strspn(scanner->at, bytes);
}

/* Skips spaces and a comment, but not the end of the line. */
static void skip_blank(struct toml_scanner *scanner)
{
    skip_any_of(scanner, " \t\r");
    if (*scanner->at == '#')
        scanner->at += strcspn(scanner->at, "\r\n");
    /* A carriage return alone ends no line, and a comment must not swallow what follows it. */
    if (after(scanner->at, "\r\n"))
        scanner->at++;
}

static void skip_blank_lines(struct toml_scanner *scanner)
{
    skip_blank(scanner);
    while (*scanner->at == '\n') {
        scanner->at++;
        skip_blank(scanner);
    }
}

/* Moves past `token`, if only spaces stand before it. */
static bool take(struct toml_scanner *scanner, const char *token)
{
    const char *rest = after(scanner->at + strspn(scanner->at, " \t"), token);
    if (!rest)
        return false;
    scanner->at = rest;
    return true;
}

/* Finds the closing quotes of the string that opens with `width` quotes at `opening`, or NULL. */
static const char *find_string_end(const char *opening, size_t width)
{
    bool has_escapes = *opening == '"';
    const char *end = opening + width;
    while (strncmp(end, opening, width) != 0) {
        if (*end == '\0')
            return NULL;
        if (*end == '\n' && width != MULTILINE_QUOTES)
            return NULL;
        bool is_escape = has_escapes && *end == '\\';
        if (is_escape && end[1])
            end++;
        end++;
    }
    /* Quotes just before the closing three belong to the text. */
    while (width == MULTILINE_QUOTES && end[MULTILINE_QUOTES] == *opening)
        end++;
    return end;
}

/* The escapes that matter here are JSON's too. A text with others stays as it is. */
static const char *unescape(struct arena *arena, const char *raw)
{
    cleanup_json json_object *decoded = json_tokener_parse(arena_printf(arena, "\"%s\"", raw));
    if (!json_text(decoded))
        return raw;
    return arena_copy(arena, json_text(decoded));
}

static const char *scan_string(struct toml_scanner *scanner)
{
    char quote = *scanner->at;
    bool multiline = scanner->at[1] == quote && scanner->at[2] == quote;
    size_t width = multiline ? MULTILINE_QUOTES : 1;
    const char *start = scanner->at + width;
    const char *end = find_string_end(scanner->at, width);
    if (!end)
        return NULL;
    scanner->at = end + width;
    if (multiline && *start == '\n')
        start++;
    const char *raw = arena_slice(scanner->arena, start, (size_t)(end - start));
    if (quote == '"')
        return unescape(scanner->arena, raw);
    return raw;
}

static const char *scan_key_part(struct toml_scanner *scanner)
{
    skip_any_of(scanner, " \t");
    if (document_is_quote(*scanner->at))
        return scan_string(scanner);
    const char *start = scanner->at;
    skip_any_of(scanner, TOML_BARE_KEY);
    if (scanner->at == start)
        return NULL;
    return arena_slice(scanner->arena, start, (size_t)(scanner->at - start));
}

/* Returns the full name of a dotted key that stands in `table`. */
static const char *scan_key(struct toml_scanner *scanner, const char *table)
{
    const char *name = table;
    do {
        const char *part = scan_key_part(scanner);
        if (!part)
            return NULL;
        name = arena_printf(scanner->arena, "%s" TOML_SEPARATOR "%s", name, part);
    } while (take(scanner, "."));
    return name;
}

/* The elements of an array have no names. Their places in the text keep their keys apart. */
static const char *element_name(struct toml_scanner *scanner, const char *array, const char *place)
{
    return arena_printf(scanner->arena, "%s" TOML_ELEMENT "%p", array, (const void *)place);
}

static bool starts_scalar(const char *at)
{
    for (const char *const *word = WORDS("true", "false", "inf", "nan"); *word; word++)
        if (after(at, *word))
            return true;
    return strspn(at, "0123456789+-") > 0;
}

static const char *scalar_as_json(struct arena *arena, const char *word)
{
    uint64_t number;
    if (equal(word, "true") || equal(word, "false"))
        return word;
    if (parse_count(word, INT64_MAX, &number))
        return arena_printf(arena, "%ju", (uintmax_t)number);
    return document_string(arena, word);
}

/* A number, a date or a boolean. Only its start is checked. */
static bool scan_scalar(struct toml_scanner *scanner, struct toml_item *item)
{
    const char *start = scanner->at;
    if (!starts_scalar(start))
        return false;
    skip_any_of(scanner, TOML_BARE_KEY "+.: ");
    while (scanner->at[-1] == ' ')
        scanner->at--;
    const char *word = arena_slice(scanner->arena, start, (size_t)(scanner->at - start));
    item->json = scalar_as_json(scanner->arena, word);
    return true;
}

static bool scan_pair(struct toml_scanner *scanner, const char *table, int depth);
static bool scan_value(struct toml_scanner *scanner, struct toml_item *item, int depth);

/* Each returns the member as JSON, or NULL. */
typedef const char *member_scanner(struct toml_scanner *scanner, const char *container, int depth);

static const char *scan_array_element(struct toml_scanner *scanner, const char *array, int depth)
{
    struct toml_item element = {.name = element_name(scanner, array, scanner->at)};
    scanner->open_lists++;
    bool is_valid = scan_value(scanner, &element, depth);
    scanner->open_lists--;
    return is_valid ? element.json : NULL;
}

static const char *scan_inline_pair(struct toml_scanner *scanner, const char *table, int depth)
{
    if (!scan_pair(scanner, table, depth) || scanner->arena->failed)
        return NULL;
    const struct toml_item *pair = &scanner->items->items[scanner->items->count - 1];
    const char *key = pair->name + strlen(table) + strlen(TOML_SEPARATOR);
    return arena_printf(scanner->arena, "%s:%s", document_string(scanner->arena, key), pair->json);
}

/* Scans the members of an array or an inline table, up to and with its closing bracket. */
static bool scan_members(struct toml_scanner *scanner, struct toml_item *container,
                         member_scanner *scan_member, const char *brackets, int depth)
{
    const char *closing = brackets + 1;
    cleanup_buf struct buf members = {0};
    skip_blank_lines(scanner);
    while (!take(scanner, closing)) {
        if (depth == DEPTH_MAX)
            return false;
        const char *member = scan_member(scanner, container->name, depth + 1);
        if (!member)
            return false;
        buf_printf(&members, "%s%s", members.length ? "," : "", member);
        skip_blank_lines(scanner);
        if (!take(scanner, ",") && *scanner->at != *closing)
            return false;
        skip_blank_lines(scanner);
    }
    if (members.failed)
        scanner->arena->failed = true;
    container->json =
        arena_printf(scanner->arena, "%c%s%s", brackets[0], buf_text(&members), closing);
    return true;
}

static bool scan_value(struct toml_scanner *scanner, struct toml_item *item, int depth)
{
    if (take(scanner, "["))
        return scan_members(scanner, item, scan_array_element, "[]", depth);
    if (take(scanner, "{"))
        return scan_members(scanner, item, scan_inline_pair, "{}", depth);
    if (!document_is_quote(*scanner->at))
        return scan_scalar(scanner, item);
    const char *text = scan_string(scanner);
    if (!text)
        return false;
    item->json = document_string(scanner->arena, text);
    return true;
}

static bool scan_pair(struct toml_scanner *scanner, const char *table, int depth)
{
    struct toml_item item = {.key = scanner->at, .in_list = scanner->open_lists > 0};
    item.name = scan_key(scanner, table);
    if (!item.name)
        return false;
    if (toml_find(scanner->items, item.name))
        return false;
    if (!take(scanner, "="))
        return false;
    skip_any_of(scanner, " \t");
    item.start = scanner->at;
    if (!scan_value(scanner, &item, depth))
        return false;
    item.end = scanner->at;
    *vec_push(scanner->arena, scanner->items) = item;
    return true;
}

static bool is_below_an_array(const toml_items *items, const char *name)
{
    each (item, *items) {
        if (!item->in_array)
            continue;
        const char *rest = after(name, item->name);
        if (rest && after(rest, TOML_SEPARATOR))
            return true;
    }
    return false;
}

/* Scans on from a header's first bracket. Returns the name under which the next keys stand. */
static const char *scan_header(struct toml_scanner *scanner)
{
    const char *bracket = scanner->at - 1;
    bool doubled = take(scanner, "[");
    const char *place = scanner->at;
    const char *name = scan_key(scanner, "");
    if (!name)
        return NULL;
    if (!take(scanner, doubled ? "]]" : "]"))
        return NULL;
    /* Each table of an array, and each table below one, may repeat an earlier name. */
    bool in_array = doubled || is_below_an_array(scanner->items, name);
    if (!in_array && toml_find(scanner->items, name))
        return NULL;
    *vec_push(scanner->arena, scanner->items) = (struct toml_item){
        .name = name,
        .key = bracket,
        .end = scanner->at + strcspn(scanner->at, "\r\n"),
        .is_header = true,
        .is_doubled = doubled,
        .in_array = in_array,
    };
    if (in_array)
        return element_name(scanner, name, place);
    return name;
}

/* Scans a header, which changes *table, or a pair. Nothing else may stand on its last line. */
static bool scan_statement(struct toml_scanner *scanner, const char **table)
{
    if (take(scanner, "[")) {
        *table = scan_header(scanner);
        if (!*table)
            return false;
    } else if (!scan_pair(scanner, *table, 0)) {
        return false;
    }
    skip_blank(scanner);
    return *scanner->at == '\0' || *scanner->at == '\n';
}

int toml_scan(struct arena *arena, const char *text, toml_items *items, sbx_error **err)
{
    struct toml_scanner scanner = {arena, text, items};
    const char *table = "";
    skip_blank_lines(&scanner);
    while (*scanner.at) {
        bool is_valid = scan_statement(&scanner, &table);
        if (arena->failed)
            return fail_memory(err);
        if (!is_valid)
            return document_error(text, scanner.at, "not valid TOML", err);
        skip_blank_lines(&scanner);
    }
    return 0;
}
