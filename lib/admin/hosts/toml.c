/* Reads and edits a TOML file. */
#include "admin/hosts/document.h"
#include "admin/hosts/document_text.h"
#include "admin/hosts/toml_scanner.h"

/* The table that a key leads to, which is made if need be. Of an array of tables, the last. */
static json_object *table_at(json_object *parent, const char *key)
{
    json_object *table = json_member(parent, key);
    if (!table)
        return json_put(parent, key, json_object_new_object());
    if (json_length(table))
        table = json_object_array_get_idx(table, json_length(table) - 1);
    return json_object_is_type(table, json_type_object) ? table : NULL;
}

static bool add_table_to_array(json_object *parent, const char *key)
{
    json_object *array = json_member(parent, key);
    if (!array)
        array = json_put(parent, key, json_object_new_array());
    if (!json_object_is_type(array, json_type_array))
        return false;
    return json_put(array, NULL, json_object_new_object()) != NULL;
}

/* The members of an inline table are items of their own. Returns false if the item has no place. */
static bool add_item(struct arena *arena, json_object *root, const struct toml_item *item)
{
    strings parts = strings_split(arena, item->name + 1, *TOML_SEPARATOR);
    json_object *parent = root;
    const char *key = NULL;
    if (parts.count > JSON_DEPTH_MAX)
        return false;
    each (part, parts) {
        if (key)
            parent = table_at(parent, key);
        if (!parent)
            return false;
        key = arena_slice(arena, *part, strcspn(*part, TOML_ELEMENT));
    }
    if (!key)
        return false;
    if (item->is_doubled)
        return add_table_to_array(parent, key);
    if (item->is_header || *item->start == '{')
        return table_at(parent, key) != NULL;
    return json_put(parent, key, json_tokener_parse(item->json)) != NULL;
}

static int add_items(json_object *root, const char *text, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    toml_items items = {0};
    if (toml_scan(&arena, text, &items, err) < 0)
        return -1;
    each (item, items)
        if (!item->in_list && !add_item(&arena, root, item))
            return document_error(text, item->key, "not valid TOML", err);
    if (arena.failed)
        return fail_memory(err);
    return 0;
}

static json_object *read_values(const char *text, sbx_error **err)
{
    json_object *root = json_object_new_object();
    if (!root)
        error_set(err, ENOMEM, "out of memory");
    else if (add_items(root, text, err) < 0)
        json_release(&root);
    return root;
}

static size_t path_length(const char *const path[])
{
    size_t length = 0;
    while (path[length])
        length++;
    return length;
}

/* The scanner's name for the first `count` keys. */
static const char *full_name(struct arena *arena, const char *const path[], size_t count)
{
    const char *name = "";
    for (size_t i = 0; i < count; i++)
        name = arena_printf(arena, "%s" TOML_SEPARATOR "%s", name, path[i]);
    return name;
}

static const char *spell_key(struct arena *arena, const char *key)
{
    bool is_bare = *key && !key[strspn(key, TOML_BARE_KEY)];
    return is_bare ? key : document_string(arena, key);
}

static const char *dotted_key(struct arena *arena, const char *const path[], size_t count)
{
    const char *key = spell_key(arena, path[0]);
    for (size_t i = 1; i < count; i++)
        key = arena_printf(arena, "%s.%s", key, spell_key(arena, path[i]));
    return key;
}

static bool is_at_or_below(const struct toml_item *item, const char *name)
{
    const char *rest = after(item->name, name);
    return rest && strcspn(rest, TOML_SEPARATOR TOML_ELEMENT) == 0;
}

/* An empty line before a header goes with it, as one came with it. */
static void cut_header(struct buf *text, const struct toml_item *header)
{
    const char *start = header->key;
    const char *before = start;
    if (before > buf_text(text) && before[-1] == '\n') {
        before--;
        if (before > buf_text(text) && before[-1] == '\r')
            before--;
        if (before > buf_text(text) && before[-1] == '\n')
            start = before;
    }
    document_cut(text, start, header->end);
}

static void cut_item(struct buf *text, const struct toml_item *item)
{
    if (item->is_header) {
        cut_header(text, item);
        return;
    }
    const char *next = item->end + strspn(item->end, " \t");
    document_cut(text, item->key, *next == ',' ? next + 1 : item->end);
}

/* The last in the text first, so that no key is left under another header meanwhile. */
static const struct toml_item *last_item_of(const toml_items *items, const char *name)
{
    const struct toml_item *last = NULL;
    each (item, *items)
        if (is_at_or_below(item, name) && !item->in_list)
            last = item;
    return last;
}

/* Returns 1 if it has removed an item, and 0 if none is left. */
static int remove_one(struct buf *text, const char *const path[], sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    toml_items items = {0};
    const char *name = full_name(&arena, path, path_length(path));
    if (toml_scan(&arena, buf_text(text), &items, err) < 0)
        return -1;
    if (arena.failed || text->failed)
        return fail_memory(err);
    const struct toml_item *item = last_item_of(&items, name);
    if (!item)
        return 0;
    cut_item(text, item);
    return 1;
}

static int remove_value(struct buf *text, const char *const path[], sbx_error **err)
{
    int result = 1;
    while (result > 0)
        result = remove_one(text, path, err);
    return result;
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

static void add_to_table(struct arena *arena, struct buf *text, const struct toml_item *table,
                         const char *pair)
{
    if (table->is_header) {
        insert(text, table->end, arena_printf(arena, "\n%s", pair));
        return;
    }
    const char *inside = table->start + 1;
    bool is_empty = inside[strspn(inside, " ")] == '}';
    insert(text, inside, arena_printf(arena, " %s%s", pair, is_empty ? " " : ","));
}

/* TOML allows no header for a table that an inline value or a dotted key has defined. */
static bool needs_dotted_key(const toml_items *items, const struct toml_item *around,
                             const char *table)
{
    if (around && !around->is_header)
        return true;
    each (item, *items)
        if (is_at_or_below(item, table))
            return !item->is_header;
    return false;
}

/* The key goes into its own table or, with dots, into the nearest that is spelt out. */
static void add_pair(struct arena *arena, struct buf *text, const toml_items *items,
                     const char *const path[], const char *value)
{
    size_t length = path_length(path);
    size_t depth = length - 1;
    while (depth > 0 && !toml_find(items, full_name(arena, path, depth)))
        depth--;
    const struct toml_item *around = toml_find(items, full_name(arena, path, depth));
    bool has_own_table = depth == length - 1;
    if (!has_own_table && !needs_dotted_key(items, around, full_name(arena, path, length - 1))) {
        insert(text, buf_text(text) + text->length,
               arena_printf(arena, "%s[%s]\n%s = %s\n", gap_after(text),
                            dotted_key(arena, path, length - 1), spell_key(arena, path[length - 1]),
                            value));
        return;
    }
    const char *pair =
        arena_printf(arena, "%s = %s", dotted_key(arena, path + depth, length - depth), value);
    if (around)
        add_to_table(arena, text, around, pair);
    else
        insert(text, buf_text(text), arena_printf(arena, "%s\n", pair));
}

static int set_value(struct buf *text, const char *const path[], json_object *value,
                     sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    toml_items items = {0};
    const char *spelling = document_value(&arena, value, " = ");
    if (toml_scan(&arena, buf_text(text), &items, err) < 0)
        return -1;
    const struct toml_item *old = toml_find(&items, full_name(&arena, path, path_length(path)));
    if (arena.failed || text->failed)
        return fail_memory(err);
    if (old && old->is_header) {
        /* An array of tables is written anew, as a list. */
        if (remove_value(text, path, err) < 0)
            return -1;
        return set_value(text, path, value, err);
    }
    if (old)
        document_splice(text, old->start, old->end,
                        document_value_for(&arena, old->start, old->end, value, " = "));
    else
        add_pair(&arena, text, &items, path, spelling);
    if (arena.failed)
        return fail_memory(err);
    return 0;
}

const struct document_format toml_format = {read_values, set_value, remove_value};
