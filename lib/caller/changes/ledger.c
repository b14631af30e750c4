/* The ledger in memory: a tree of paths with a hash table over it, and the list of groups. */
#include "caller/changes/ledger.h"

#include "common/base/text.h"
#include "common/plan/layer_names.h"

enum { FIRST_BUCKET_COUNT = 256, BUCKET_GROWTH = 8 };
#define NANOSECONDS UINT64_C(1000000000)

void ledger_free(struct ledger *ledger)
{
    fd_close(&ledger->file);
    free(ledger->buckets);
    buf_free(&ledger->unsaved);
    arena_free(&ledger->arena);
    *ledger = (struct ledger)LEDGER_NONE;
}

static struct ledger_node **bucket_of(const struct ledger *ledger, const char *path)
{
    return &ledger->buckets[text_hash(path) % ledger->bucket_count];
}

struct ledger_node *ledger_find(const struct ledger *ledger, const char *path)
{
    if (!ledger->bucket_count)
        return NULL;
    struct ledger_node *node = *bucket_of(ledger, path);
    while (node && !equal(node->path, path))
        node = node->next_in_bucket;
    return node;
}

static void put_in_bucket(const struct ledger *ledger, struct ledger_node *node)
{
    struct ledger_node **bucket = bucket_of(ledger, node->path);
    node->next_in_bucket = *bucket;
    *bucket = node;
}

static bool make_room_for_node(struct ledger *ledger)
{
    if (ledger->node_count < ledger->bucket_count)
        return true;
    size_t count = larger(FIRST_BUCKET_COUNT, ledger->bucket_count * BUCKET_GROWTH);
    struct ledger_node **buckets = calloc(count, sizeof(struct ledger_node *));
    if (!buckets) {
        ledger->arena.failed = true;
        return false;
    }
    free(ledger->buckets);
    ledger->buckets = buckets;
    ledger->bucket_count = count;
    each_node (node, ledger->workspace)
        put_in_bucket(ledger, node);
    each_node (node, ledger->root)
        put_in_bucket(ledger, node);
    return true;
}

/* `path` must last. A top has no parent. */
static struct ledger_node *add_node(struct ledger *ledger, struct ledger_node *parent,
                                    const char *path)
{
    if (ledger->arena.failed || !make_room_for_node(ledger))
        return NULL;
    struct ledger_node *node = arena_alloc(&ledger->arena, sizeof *node);
    if (!node)
        return NULL;
    *node = (struct ledger_node){.path = path, .parent = parent};
    if (parent) {
        node->next_sibling = parent->first_child;
        parent->first_child = node;
    }
    put_in_bucket(ledger, node);
    ledger->node_count++;
    return node;
}

static struct ledger_node *find_or_add_top(struct ledger *ledger, const char *path)
{
    if (!ledger->workspace)
        ledger->workspace = add_node(ledger, NULL, "");
    if (!ledger->root)
        ledger->root = add_node(ledger, NULL, "/");
    if (*path == '/')
        return ledger->root;
    return ledger->workspace;
}

static bool is_parent_of(const struct ledger_node *node, const char *path)
{
    const char *rest = after(path, node->path);
    return rest && rest == strrchr(path, '/') && node->parent;
}

static struct ledger_node *find_or_add_parent(struct ledger *ledger, const char *path)
{
    char folder[PATH_MAX];
    if (ledger->last_parent && is_parent_of(ledger->last_parent, path))
        return ledger->last_parent;
    struct ledger_node *parent = find_or_add_top(ledger, path);
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        struct ledger_node *node = ledger_find(ledger, folder);
        if (!node)
            node = add_node(ledger, parent, arena_copy(&ledger->arena, folder));
        parent = node;
    }
    ledger->last_parent = parent;
    return parent;
}

struct layer_entry node_entry(const struct ledger_node *node)
{
    if (!node || !node->now)
        return (struct layer_entry){0};
    return node->now->entry;
}

const char *node_base(const struct ledger_node *node)
{
    if (!node || !node->now)
        return NULL;
    return node->now->base;
}

bool node_hides_host(const struct ledger_node *node)
{
    struct layer_entry entry = node_entry(node);
    if (S_ISDIR(entry.mode))
        return entry.flags & ENTRY_OPAQUE;
    return entry.mode != 0;
}

/* The node of the nearest folder above `path` that has one, or NULL. */
static const struct ledger_node *find_above(const struct ledger *ledger, const char *path)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    for (char *slash = strrchr(folder, '/'); slash; slash = strrchr(folder, '/')) {
        *slash = '\0';
        const struct ledger_node *node = ledger_find(ledger, folder);
        if (node)
            return node;
    }
    return NULL;
}

bool ledger_is_hidden(const struct ledger *ledger, const char *path)
{
    for (const struct ledger_node *node = find_above(ledger, path); node; node = node->parent)
        if (node_hides_host(node))
            return true;
    return false;
}

struct ledger_node *node_next_beside(const struct ledger_node *node, const struct ledger_node *top)
{
    for (; node != top; node = node->parent)
        if (node->next_sibling)
            return node->next_sibling;
    return NULL;
}

struct ledger_node *node_next(const struct ledger_node *node, const struct ledger_node *top)
{
    if (node->first_child)
        return node->first_child;
    return node_next_beside(node, top);
}

static struct ledger_totals totals_of(const char *path, const struct layer_entry *entry)
{
    struct ledger_totals totals = {.layer_bytes = entry->disk_bytes};
    bool is_change = entry_is_pending(entry) && !S_ISDIR(entry->mode);
    if (is_change && (strstr(path, ".git/") || ends_with(path, ".git")))
        totals.in_repositories = 1;
    if (entry->mode)
        totals.entries = 1;
    if (entry->flags & ENTRY_COPY)
        totals.copies = 1;
    if (entry->flags & ENTRY_KEPT)
        totals.kept_bytes = smaller(entry->size, larger(entry->disk_bytes, PATH_MAX));
    return totals;
}

static void replace_in_totals(struct ledger_totals *totals, const char *path,
                              const struct layer_entry *old, const struct layer_entry *new)
{
    struct ledger_totals gone = totals_of(path, old);
    struct ledger_totals added = totals_of(path, new);
    totals->entries += added.entries - gone.entries;
    totals->in_repositories += added.in_repositories - gone.in_repositories;
    totals->copies += added.copies - gone.copies;
    totals->layer_bytes += added.layer_bytes - gone.layer_bytes;
    totals->kept_bytes += added.kept_bytes - gone.kept_bytes;
}

static struct ledger_group *open_group(struct ledger *ledger)
{
    if (!ledger->open)
        ledger->open = arena_alloc(&ledger->arena, sizeof *ledger->open);
    return ledger->open;
}

/* A node has at most one record in a group. */
static struct ledger_record *record_for(struct ledger *ledger, struct ledger_node *node)
{
    struct ledger_group *group = open_group(ledger);
    struct ledger_record *now = (struct ledger_record *)node->now;
    if (!group)
        return NULL;
    if (now && now->group == group)
        return now;
    struct ledger_record *record = arena_alloc(&ledger->arena, sizeof *record);
    if (!record)
        return NULL;
    *record = (struct ledger_record){.node = node, .group = group, .replaced = now};
    if (group->last)
        group->last->next = record;
    else
        group->first = record;
    group->last = record;
    ledger->record_count++;
    return record;
}

void ledger_set_lasting(struct ledger *ledger, const char *path, const struct layer_entry *entry,
                        const char *base)
{
    struct ledger_node *node = ledger_find(ledger, path);
    if (!node && !ledger->arena.failed)
        node = add_node(ledger, find_or_add_parent(ledger, path), path);
    if (!node || ledger->arena.failed)
        return;
    struct layer_entry old = node_entry(node);
    struct ledger_record *record = record_for(ledger, node);
    if (!record)
        return;
    replace_in_totals(&ledger->totals, path, &old, entry);
    record->entry = *entry;
    record->base = base;
    node->now = record;
}

void ledger_set(struct ledger *ledger, const char *path, struct layer_entry entry, const char *base)
{
    const struct ledger_node *node = ledger_find(ledger, path);
    if (node)
        path = node->path;
    else
        path = arena_copy(&ledger->arena, path);
    if (equal(base, node_base(node)))
        base = node_base(node);
    else
        base = arena_copy(&ledger->arena, base);
    ledger_set_lasting(ledger, path, &entry, base);
}

void ledger_set_entry(struct ledger *ledger, const char *path, struct layer_entry entry)
{
    ledger_set(ledger, path, entry, node_base(ledger_find(ledger, path)));
}

void ledger_set_base(struct ledger *ledger, const char *path, const char *base)
{
    ledger_set(ledger, path, node_entry(ledger_find(ledger, path)), base);
}

void ledger_forget(struct ledger *ledger, const char *path)
{
    struct ledger_node *top = ledger_find(ledger, path);
    each_node (node, top)
        if (node_entry(node).mode || node_base(node))
            ledger_set_lasting(ledger, node->path, &(struct layer_entry){0}, NULL);
}

const struct ledger_group *ledger_close_group(struct ledger *ledger,
                                              const struct ledger_group *fields)
{
    struct ledger_group *group = open_group(ledger);
    if (!group)
        return NULL;
    group->kind = fields->kind;
    group->step = fields->step;
    group->time = fields->time;
    group->change_count = fields->change_count;
    group->totals = ledger->totals;
    group->label = arena_copy(&ledger->arena, fields->label);
    group->earlier = ledger->newest;
    if (ledger->newest)
        ledger->newest->later = group;
    else
        ledger->oldest = group;
    ledger->newest = group;
    ledger->open = NULL;
    ledger->record_count++;
    if (group_is_step(group))
        ledger->step_count++;
    return group;
}

struct layer_entry entry_from_status(const struct stat *status)
{
    struct layer_entry entry = {.mode = status->st_mode};
    if (entry_is_whiteout(&entry) || !entry.mode)
        return (struct layer_entry){.mode = status->st_mode & S_IFMT};
    entry.disk_bytes = layer_disk_bytes(status);
    if (S_ISDIR(entry.mode))
        return entry;
    if (status->st_nlink > 1)
        entry.flags = ENTRY_LINKED;
    entry.size = (uint64_t)status->st_size;
    entry.inode = status->st_ino;
    entry.changed =
        (uint64_t)status->st_ctim.tv_sec * NANOSECONDS + (uint64_t)status->st_ctim.tv_nsec;
    entry.modified_seconds = status->st_mtim.tv_sec;
    entry.modified_nanoseconds = status->st_mtim.tv_nsec;
    return entry;
}

bool entry_is_unchanged(const struct layer_entry *known, const struct layer_entry *now)
{
    if (known->mode != now->mode || (known->flags & ENTRY_OPAQUE) != (now->flags & ENTRY_OPAQUE))
        return false;
    if (known->modified_seconds != now->modified_seconds)
        return false;
    if (known->modified_nanoseconds != now->modified_nanoseconds)
        return false;
    return known->size == now->size && known->inode == now->inode && known->changed == now->changed;
}
