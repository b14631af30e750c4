/* TOML, scanned far enough to know each key's full name and where its value lies. */
#include "admin/hosts/document.h"
#include "common/base/json.h"

#define BARE_KEY "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
#define JOINT "\x1f" /* Between the parts of a full name. */
enum { DEPTH_MAX = 32 };

struct item {
    const char *name;
    const char *start, *end; /* Of the value; for a table's header, of its line. */
    bool header, inline_member;
    const char *text; /* If it is a string. */
    strings texts;    /* If it is a list: its strings. */
};

struct scanner {
    struct arena *arena;
    const char *at;
    VEC(struct item) items;
};

static void skip_blank(struct scanner *scanner, bool lines)
{
    do {
        scanner->at += strspn(scanner->at, lines ? " \t\r\n" : " \t\r");
        if (*scanner->at == '#')
            scanner->at += strcspn(scanner->at, "\n");
    } while (lines && *scanner->at == '\n');
}

static bool take(struct scanner *scanner, const char *token)
{
    const char *rest = after(scanner->at + strspn(scanner->at, " \t"), token);
    scanner->at = rest ? rest : scanner->at;
    return rest != NULL;
}

/* The escapes that matter here are JSON's too. */
static const char *scan_string(struct scanner *scanner)
{
    char quote = *scanner->at;
    size_t width = scanner->at[1] == quote && scanner->at[2] == quote ? 3 : 1;
    const char *start = scanner->at + width, *end = start;
    while (*end && (width == 3 || *end != '\n') && strncmp(end, scanner->at, width) != 0)
        end += quote == '"' && *end == '\\' && end[1] ? 2 : 1;
    if (*end != quote)
        return NULL;
    while (width == 3 && end[3] == quote)
        end++;
    scanner->at = end + width;
    start += width == 3 && *start == '\n';
    const char *raw = arena_slice(scanner->arena, start, (size_t)(end - start));
    cleanup_json json_object *decoded =
        quote == '"' ? json_tokener_parse(arena_printf(scanner->arena, "\"%s\"", raw)) : NULL;
    return json_text(decoded) ? arena_copy(scanner->arena, json_text(decoded)) : raw;
}

static const char *scan_key(struct scanner *scanner, const char *name)
{
    do {
        scanner->at += strspn(scanner->at, " \t");
        size_t length = strspn(scanner->at, BARE_KEY);
        const char *part = length ? arena_slice(scanner->arena, scanner->at, length)
                           : *scanner->at == '"' || *scanner->at == '\'' ? scan_string(scanner)
                                                                         : NULL;
        if (!part)
            return NULL;
        scanner->at += length;
        name = arena_printf(scanner->arena, "%s" JOINT "%s", name, part);
    } while (take(scanner, "."));
    return name;
}

static bool scan_pair(struct scanner *scanner, const char *table, int depth);

static bool scan_value(struct scanner *scanner, struct item *item, int depth)
{
    const char *close = take(scanner, "[") ? "]" : take(scanner, "{") ? "}" : NULL;
    if (!close && (*scanner->at == '"' || *scanner->at == '\''))
        return (item->text = scan_string(scanner)) != NULL;
    if (!close) {
        bool known = *scanner->at && (strchr("0123456789+-", *scanner->at) ||
                                      after(scanner->at, "true") || after(scanner->at, "false") ||
                                      after(scanner->at, "inf") || after(scanner->at, "nan"));
        scanner->at += strspn(scanner->at, BARE_KEY "+.: ");
        return known;
    }
    for (skip_blank(scanner, true); !take(scanner, close); skip_blank(scanner, true)) {
        struct item element = {
            .name = arena_printf(scanner->arena, "%s[%p]", item->name, (const void *)scanner->at)};
        if (depth == DEPTH_MAX || !(*close == '}' ? scan_pair(scanner, item->name, depth + 1)
                                                  : scan_value(scanner, &element, depth + 1)))
            return false;
        if (element.text)
            *vec_push(scanner->arena, &item->texts) = element.text;
        skip_blank(scanner, true);
        if (!take(scanner, ",") && *scanner->at != *close)
            return false;
    }
    return true;
}

static const struct item *find(const struct scanner *scanner, const char *name)
{
    each (item, scanner->items)
        if (equal(item->name, name))
            return item;
    return NULL;
}

static bool scan_pair(struct scanner *scanner, const char *table, int depth)
{
    struct item item = {.name = scan_key(scanner, table), .inline_member = depth > 0};
    if (!item.name || find(scanner, item.name) || !take(scanner, "="))
        return false;
    item.start = scanner->at += strspn(scanner->at, " \t");
    bool good = scan_value(scanner, &item, depth);
    item.end = scanner->at;
    *vec_push(scanner->arena, &scanner->items) = item;
    return good;
}

static const char *scan_header(struct scanner *scanner)
{
    bool repeated = take(scanner, "[");
    const char *start = scanner->at, *name = scan_key(scanner, "");
    if (!name || !take(scanner, repeated ? "]]" : "]"))
        return NULL;
    /* Each table of an array, and each below it, is its own. */
    each (item, scanner->items)
        repeated |= item->header && !item->start && after(name, item->name) &&
                    name[strlen(item->name)] == *JOINT;
    if (!repeated && find(scanner, name))
        return NULL;
    *vec_push(scanner->arena, &scanner->items) = (struct item){
        name, repeated ? NULL : start, scanner->at + strcspn(scanner->at, "\r\n"), true};
    return repeated ? arena_printf(scanner->arena, "%s[%p]", name, (const void *)start) : name;
}

static int scan(struct scanner *scanner, sbx_error **err)
{
    const char *text = scanner->at, *table = "";
    for (skip_blank(scanner, true); *scanner->at; skip_blank(scanner, true)) {
        bool good = take(scanner, "[") ? (table = scan_header(scanner)) != NULL
                                       : scan_pair(scanner, table, 0);
        if (good)
            skip_blank(scanner, false);
        if (!good || (*scanner->at && *scanner->at != '\n'))
            return document_error(text, scanner->at, "not valid TOML", err);
    }
    return scanner->arena->failed ? fail_memory(err) : 0;
}

static const char *full_name(struct arena *arena, const char *section, const char *name,
                             const char *key)
{
    return arena_printf(arena, JOINT "%s" JOINT "%s%s%s", section, name, key ? JOINT : "",
                        key ? key : "");
}

static int read_entry(struct arena *arena, const char *text, const char *section, const char *name,
                      struct server_entry *entry, sbx_error **err)
{
    struct scanner scanner = {.arena = arena, .at = text};
    if (scan(&scanner, err) < 0)
        return -1;
    each (item, scanner.items) {
        const char *key = after(item->name, full_name(arena, section, name, ""));
        entry->exists |= key || equal(item->name, full_name(arena, section, name, NULL));
        if (equal(key, "command"))
            entry->command = item->text;
        if (equal(key, "args"))
            entry->arguments = item->texts;
        if (key && after(key, "env" JOINT))
            strings_add(arena, &entry->variables, after(key, "env" JOINT));
        each (variable, item->texts)
            if (equal(key, "env_vars"))
                strings_add(arena, &entry->variables, *variable);
    }
    return 0;
}

static int set(struct buf *text, const char *section, const char *name, const char *key,
               const char *value, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct scanner scanner = {.arena = &arena, .at = buf_text(text)};
    if (scan(&scanner, err) < 0)
        return -1;
    const struct item *present = find(&scanner, full_name(&arena, section, name, key));
    const struct item *table = find(&scanner, full_name(&arena, section, name, NULL));
    const struct item *whole = find(&scanner, arena_printf(&arena, JOINT "%s", section));
    const char *end = buf_text(text) + text->length;
    bool mentioned = whole && !whole->header;
    each (item, scanner.items)
        mentioned |= after(item->name, full_name(&arena, section, name, "")) != NULL;
    if (present && !present->header)
        document_splice(text, present->start, present->end, value);
    else if (table && table->header)
        document_splice(text, table->end, table->end,
                        arena_printf(&arena, "\n%s = %s", key, value));
    else if (table && *table->start == '{' &&
             table->start[1 + strspn(table->start + 1, " ")] != '}')
        document_splice(text, table->start + 1, table->start + 1,
                        arena_printf(&arena, " %s = %s,", key, value));
    else if (table || mentioned)
        return fail(
            err, ENOTSUP,
            "the servers are written inline or with dotted keys (give this one a [%s.%s] table)",
            section, name);
    else
        document_splice(text, end, end,
                        arena_printf(&arena, "%s[%s.%s]\n%s = %s\n",
                                     !text->length     ? ""
                                     : end[-1] == '\n' ? "\n"
                                                       : "\n\n",
                                     section, name, key, value));
    return arena.failed ? fail_memory(err) : 0;
}

static int write_entry(struct buf *text, const char *section, const char *name,
                       const struct server_entry *entry, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    if (set(text, section, name, "args", document_list(&arena, &entry->arguments), err) < 0 ||
        set(text, section, name, "command", document_string(&arena, entry->command), err) < 0)
        return -1;
    return arena.failed ? fail_memory(err) : 0;
}

const struct document_format toml_format = {read_entry, write_entry};
