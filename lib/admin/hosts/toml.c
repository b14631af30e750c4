/* Reads and edits a server's table in a TOML file. */
#include "admin/hosts/document.h"
#include "admin/hosts/toml_scanner.h"

static const char *name_below(struct arena *arena, const char *table, const char *key)
{
    return arena_printf(arena, "%s" TOML_SEPARATOR "%s", table, key);
}

/* `key` is the item's name within the server's table. */
static void read_key(struct arena *arena, const char *key, const struct toml_item *item,
                     struct server_entry *entry)
{
    const char *variable = after(key, "env" TOML_SEPARATOR);
    if (variable) {
        strings_add(arena, &entry->variables, variable);
    } else if (equal(key, "command")) {
        entry->command = item->text;
    } else if (equal(key, "args")) {
        entry->arguments = item->texts;
    } else if (equal(key, "env_vars")) {
        each (name, item->texts)
            strings_add(arena, &entry->variables, *name);
    }
}

static int read_entry(struct arena *arena, const char *text, const char *section, const char *name,
                      struct server_entry *entry, sbx_error **err)
{
    toml_items items = {0};
    if (toml_scan(arena, text, &items, err) < 0)
        return -1;
    const char *table = name_below(arena, name_below(arena, "", section), name);
    const char *prefix = name_below(arena, table, "");
    each (item, items) {
        const char *key = after(item->name, prefix);
        if (key || equal(item->name, table))
            entry->exists = true;
        if (key)
            read_key(arena, key, item, entry);
    }
    return 0;
}

/* One key of the table [SECTION.SERVER], with its new value. */
struct assignment {
    const char *section;
    const char *server;
    const char *key;
    const char *value;
};

static bool is_inline_table_with_members(const struct toml_item *item)
{
    if (*item->start != '{')
        return false;
    const char *inside = item->start + 1;
    return inside[strspn(inside, " ")] != '}';
}

/* TOML allows no header for a table that an inline value or a dotted key has defined. */
static bool may_add_header(struct arena *arena, const toml_items *items, const char *section,
                           const char *table)
{
    const struct toml_item *whole_section = toml_find(items, section);
    const char *prefix = name_below(arena, table, "");
    if (whole_section && !whole_section->is_header)
        return false;
    each (item, *items)
        if (after(item->name, prefix))
            return false;
    return true;
}

static void insert(struct buf *text, const char *place, const char *addition)
{
    document_splice(text, place, place, addition);
}

/* What leaves an empty line before a table that is appended. */
static const char *gap_after(const struct buf *text)
{
    if (text->length == 0)
        return "";
    if (ends_with(buf_text(text), "\n"))
        return "\n";
    return "\n\n";
}

/* Returns false if the server is written in a form that cannot take another key. */
static bool assign(struct arena *arena, struct buf *text, const toml_items *items,
                   const struct assignment *assignment)
{
    const char *section_name = name_below(arena, "", assignment->section);
    const char *table_name = name_below(arena, section_name, assignment->server);
    const struct toml_item *old = toml_find(items, name_below(arena, table_name, assignment->key));
    if (old && !old->is_header) {
        document_splice(text, old->start, old->end, assignment->value);
        return true;
    }

    const struct toml_item *table = toml_find(items, table_name);
    const char *pair = arena_printf(arena, "%s = %s", assignment->key, assignment->value);
    if (!table) {
        if (!may_add_header(arena, items, section_name, table_name))
            return false;
        insert(text, buf_text(text) + text->length,
               arena_printf(arena, "%s[%s.%s]\n%s\n", gap_after(text), assignment->section,
                            assignment->server, pair));
        return true;
    }
    if (table->is_header) {
        insert(text, table->end, arena_printf(arena, "\n%s", pair));
        return true;
    }
    if (!is_inline_table_with_members(table))
        return false;
    insert(text, table->start + 1, arena_printf(arena, " %s,", pair));
    return true;
}

static int set(struct buf *text, const struct assignment *assignment, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    toml_items items = {0};
    if (toml_scan(&arena, buf_text(text), &items, err) < 0)
        return -1;
    if (!assign(&arena, text, &items, assignment))
        return fail(
            err, ENOTSUP,
            "the servers are written inline or with dotted keys (give this one a [%s.%s] table)",
            assignment->section, assignment->server);
    if (arena.failed)
        return fail_memory(err);
    return 0;
}

static int write_entry(struct buf *text, const char *section, const char *name,
                       const struct server_entry *entry, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct assignment arguments = {section, name, "args", document_list(&arena, &entry->arguments)};
    struct assignment command = {section, name, "command", document_string(&arena, entry->command)};
    if (set(text, &arguments, err) < 0)
        return -1;
    if (set(text, &command, err) < 0)
        return -1;
    if (arena.failed)
        return fail_memory(err);
    return 0;
}

const struct document_format toml_format = {read_entry, write_entry};
