/* Decides which of a command's changes to a protected file the host may have at once. */
#include "common/base/file.h"
#include "common/base/path.h"
#include "keeper/protect/protect_parts.h"

struct judging {
    struct settling *work;
    strings approved, tracked;
    bool has_tracked;
    const char *tree;           /* The working tree that the file lies in, or NULL. */
    struct file_entry *granted; /* For each change, what the host gets. */
};

static bool has_content(const struct file_entry *entry)
{
    return S_ISREG(entry->mode) || S_ISLNK(entry->mode);
}

static const char *whole_path(struct arena *arena, const struct watched *file,
                              const struct file_entry *entry)
{
    return arena_printf(arena, "%s%s", file->path, entry->path);
}

/* It would not do to keep `rm -rf` from removing a package, a clone or a finished rebase. */
static bool is_removable_kind(const struct watched *file)
{
    if (is_own_file(file->kind))
        return false;
    return file->is_nested || file->kind == PROTECTED_TODO || file->kind == PROTECTED_STRATEGY;
}

/* The working tree that the file lies in, or NULL. */
static const char *find_tree(struct arena *arena, const struct watched *file)
{
    const char *folder = file->path;
    while (path_below(folder, file->project->path)) {
        if (equal(path_name(folder), ".git"))
            return NULL;
        folder = path_parent(arena, folder);
        if (file_exists(AT_FDCWD, path_join(arena, folder, ".git")))
            return folder;
    }
    return NULL;
}

/* Returns false if the entry lies in no working tree, and so cannot be in history. */
static bool add_query(struct arena *arena, query_list *queries, const char *tree,
                      const struct watched *file, const struct file_entry *entry)
{
    const char *path = tree ? path_within(whole_path(arena, file, entry), tree) : NULL;
    if (!path)
        return false;
    *vec_push(arena, queries) =
        (struct version_query){.path = path + strspn(path, "/"), .entry = entry};
    return true;
}

/* Whether git can bring back each of the host's files: from the index, or from history. */
static bool git_has_copies(struct protector *protector, const struct watched *file)
{
    cleanup_arena struct arena arena = {0};
    const char *tree = find_tree(&arena, file);
    strings tracked = index_tracked(protector, &arena, file->path);
    query_list untracked = {0};
    each (entry, file->trusted) {
        if (!has_content(entry) || strings_have(&tracked, whole_path(&arena, file, entry)))
            continue;
        if (file->kind == PROTECTED_REDIRECT || !add_query(&arena, &untracked, tree, file, entry))
            return false;
    }
    if (arena.failed)
        return false;
    history_ask(protector, &untracked);
    each (query, untracked)
        if (!query->is_own)
            return false;
    return true;
}

bool verdicts_allow_removal(struct protector *protector, const struct watched *file)
{
    if (is_removable_kind(file))
        return true;
    /* Git stops if its hooks' folder is missing and a tool wants to add one. */
    if (file->kind == PROTECTED_HOOKS && file->trusted.count)
        return false;
    return git_has_copies(protector, file);
}

static bool is_tracked(struct judging *judging, const struct file_entry *entry)
{
    struct settling *work = judging->work;
    if (!judging->has_tracked)
        judging->tracked = index_tracked(work->protector, &work->arena, work->file->path);
    judging->has_tracked = true;
    return strings_have(&judging->tracked, whole_path(&work->arena, work->file, entry));
}

/* A removal runs no code, but the person's only copy of a hook or a rule must not go unasked. */
static bool is_harmless_removal(struct judging *judging, const struct file_entry *host)
{
    const struct watched *file = judging->work->file;
    if (is_removable_kind(file) || !has_content(host))
        return true;
    if (file->kind == PROTECTED_HOOKS)
        return ends_with(host->path, ".sample");
    return is_tracked(judging, host);
}

/* Anybody else on the host could then write it. */
static bool opens_to_others(const struct file_entry *host, const struct file_entry *wanted)
{
    if (!S_ISREG(wanted->mode) || !host->mode)
        return false;
    return (wanted->mode & S_IWOTH) && !(host->mode & S_IWOTH);
}

/* Returns the host's own entry if the change is not known to be harmless. */
static struct file_entry judge_at_once(struct judging *judging, const struct pending_change *change)
{
    struct settling *work = judging->work;
    const struct file_entry *host = &change->base;
    const struct file_entry *wanted = &change->wanted;
    if (!wanted->mode)
        return is_harmless_removal(judging, host) ? *wanted : *host;
    if (opens_to_others(host, wanted))
        return *host;
    if (is_approved(&judging->approved, work->file->path, wanted))
        return *wanted;
    return harmless_part(work, host, wanted);
}

static bool is_open_to_verdict(const struct settling *work, const struct pending_change *change)
{
    struct file_entry host = snapshot_at(&work->trusted, change->base.path);
    return change->is_fresh && entries_equal(&host, &change->base);
}

/* The version that history would have to hold: the new one or, for a removal, the old. */
static const struct file_entry *version_in_question(const struct judging *judging, size_t index)
{
    const struct pending_change *change = &judging->work->changes.items[index];
    if (!is_open_to_verdict(judging->work, change) || S_ISDIR(change->base.mode))
        return NULL;
    if (entries_equal(&judging->granted[index], &change->wanted))
        return NULL;
    if (opens_to_others(&change->base, &change->wanted))
        return NULL;
    const struct file_entry *version = change->wanted.mode ? &change->wanted : &change->base;
    return has_content(version) ? version : NULL;
}

static void judge_by_history(struct judging *judging)
{
    struct settling *work = judging->work;
    query_list queries = {0};
    VEC(size_t) indexes = {0};
    for (size_t i = 0; i < work->changes.count; i++) {
        const struct file_entry *version = version_in_question(judging, i);
        if (!version)
            continue;
        if (!add_query(&work->arena, &queries, judging->tree, work->file, version))
            return;
        *vec_push(&work->arena, &indexes) = i;
    }
    if (work->arena.failed)
        return;
    history_ask(work->protector, &queries);
    each (index, indexes)
        if (queries.items && queries.items[index - indexes.items].is_own)
            judging->granted[*index] = work->changes.items[*index].wanted;
}

static bool is_to_folder(const struct pending_change *change)
{
    return !has_content(&change->base) && !has_content(&change->wanted);
}

/* A folder comes or goes once nothing below it stays pending. Its contents come after it. */
static void judge_folders(struct judging *judging)
{
    const pending_list *changes = &judging->work->changes;
    enum protected_kind kind = judging->work->file->kind;
    if (kind != PROTECTED_FILE && kind != PROTECTED_HOOKS)
        return;
    for (size_t left = changes->count; left > 0; left--) {
        const struct pending_change *folder = &changes->items[left - 1];
        bool is_settled = is_to_folder(folder);
        for (size_t i = left; is_settled && i < changes->count; i++) {
            const struct file_entry *wanted = &changes->items[i].wanted;
            if (!after(wanted->path, folder->wanted.path))
                break;
            if (wanted->path[strlen(folder->wanted.path)] == '/')
                is_settled = entries_equal(&judging->granted[i], wanted);
        }
        struct file_entry host = snapshot_at(&judging->work->trusted, folder->base.path);
        if (is_settled && entries_equal(&host, &folder->base))
            judging->granted[left - 1] = folder->wanted;
    }
}

snapshot verdicts_carry(struct settling *work)
{
    struct arena *arena = &work->arena;
    struct judging judging = {.work = work, .tree = find_tree(arena, work->file)};
    snapshot carried = {0};
    judging.approved = store_approved(arena, &work->file->project->store);
    judging.granted = arena_alloc(arena, work->changes.count * sizeof *judging.granted);
    if (!judging.granted)
        return work->trusted;
    for (size_t i = 0; i < work->changes.count; i++) {
        const struct pending_change *change = &work->changes.items[i];
        judging.granted[i] = change->base;
        bool replaces_folder = S_ISDIR(change->base.mode);
        if (is_open_to_verdict(work, change) && !is_to_folder(change) && !replaces_folder)
            judging.granted[i] = judge_at_once(&judging, change);
    }
    if (judging.tree && work->file->kind != PROTECTED_REDIRECT)
        judge_by_history(&judging);
    judge_folders(&judging);
    for (size_t i = 0; i < work->changes.count; i++) {
        struct pending_change *change = &work->changes.items[i];
        if (entries_equal(&judging.granted[i], &change->base))
            continue;
        change->base = judging.granted[i];
        *vec_push(arena, &carried) = judging.granted[i];
    }
    return snapshot_with(arena, &work->trusted, &carried);
}
