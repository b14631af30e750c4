/* Compares and combines snapshots. It touches no file. */
#include "common/protect/snapshot.h"

#include "common/base/path.h"

bool entries_equal(const struct file_entry *a, const struct file_entry *b)
{
    if ((a->mode & S_IFMT) != (b->mode & S_IFMT))
        return false;
    if (S_ISREG(a->mode) && (a->mode & 0777) != (b->mode & 0777))
        return false;
    return a->size == b->size && memcmp(a->data, b->data, a->size) == 0;
}

struct file_entry entry_copy(struct arena *arena, const struct file_entry *entry)
{
    struct file_entry copy = *entry;
    copy.path = arena_copy(arena, entry->path);
    copy.data = arena_slice(arena, entry->data, entry->size);
    if (arena->failed)
        copy.size = 0;
    return copy;
}

snapshot snapshot_copy(struct arena *arena, const snapshot *version)
{
    snapshot copy = {0};
    each (entry, *version)
        *vec_push(arena, &copy) = entry_copy(arena, entry);
    return copy;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct file_entry *)a)->path, ((const struct file_entry *)b)->path);
}

struct file_entry snapshot_at(const snapshot *version, const char *path)
{
    struct file_entry missing = entry_missing(path);
    if (!version->count)
        return missing;
    const struct file_entry *found =
        bsearch(&missing, version->items, version->count, sizeof missing, compare_paths);
    if (!found)
        return missing;
    return *found;
}

/* Walks two snapshots side by side. */
struct pairing {
    const snapshot *first, *second;
    size_t in_first, in_second;
    bool second_has_it;
};

/* Gives what each has at the next path, or returns false at the end. */
static bool next_pair(struct pairing *pairing, struct edit *pair)
{
    bool first_is_left = pairing->in_first < pairing->first->count;
    bool second_is_left = pairing->in_second < pairing->second->count;
    if (!first_is_left && !second_is_left)
        return false;
    int order = first_is_left ? -1 : 1;
    if (first_is_left && second_is_left)
        order = compare_paths(&pairing->first->items[pairing->in_first],
                              &pairing->second->items[pairing->in_second]);
    if (order <= 0)
        pair->before = pairing->first->items[pairing->in_first++];
    if (order >= 0)
        pair->after = pairing->second->items[pairing->in_second++];
    if (order < 0)
        pair->after = entry_missing(pair->before.path);
    if (order > 0)
        pair->before = entry_missing(pair->after.path);
    pairing->second_has_it = order >= 0;
    return true;
}

edit_list snapshot_compare(struct arena *arena, const snapshot *before, const snapshot *after)
{
    struct pairing pairing = {.first = before, .second = after};
    edit_list edits = {0};
    struct edit pair;
    while (next_pair(&pairing, &pair))
        if (!entries_equal(&pair.before, &pair.after))
            *vec_push(arena, &edits) = pair;
    return edits;
}

bool snapshots_equal(const snapshot *a, const snapshot *b)
{
    struct pairing pairing = {.first = a, .second = b};
    struct edit pair;
    while (next_pair(&pairing, &pair))
        if (!entries_equal(&pair.before, &pair.after))
            return false;
    return true;
}

/* Adds the folders that `path` lacks to `folders`. Returns false if a file is in the way. */
static bool find_folders_above(struct arena *arena, const snapshot *version, const char *path,
                               snapshot *folders)
{
    if (!*path)
        return true;
    const char *parent = arena_slice(arena, path, (size_t)(path_name(path) - path) - 1);
    struct file_entry above = snapshot_at(version, parent);
    if (above.mode)
        return S_ISDIR(above.mode) && find_folders_above(arena, version, parent, folders);
    if (!find_folders_above(arena, version, parent, folders))
        return false;
    above.mode = S_IFDIR | 0755;
    *vec_push(arena, folders) = above;
    return true;
}

static snapshot sorted_without_twins(struct arena *arena, snapshot entries)
{
    snapshot sorted = {0};
    if (entries.count)
        qsort(entries.items, entries.count, sizeof *entries.items, compare_paths);
    each (entry, entries)
        if (entry == entries.items || !equal(entry->path, entry[-1].path))
            *vec_push(arena, &sorted) = *entry;
    return sorted;
}

snapshot snapshot_with(struct arena *arena, const snapshot *base, const snapshot *entries)
{
    struct pairing pairing = {.first = base, .second = entries};
    snapshot joined = {0};
    snapshot whole = {0};
    struct edit pair;
    if (!entries->count)
        return *base;
    while (next_pair(&pairing, &pair)) {
        struct file_entry chosen = pairing.second_has_it ? pair.after : pair.before;
        if (chosen.mode)
            *vec_push(arena, &joined) = chosen;
    }
    each (entry, joined)
        if (find_folders_above(arena, &joined, entry->path, &whole))
            *vec_push(arena, &whole) = *entry;
    return sorted_without_twins(arena, whole);
}
