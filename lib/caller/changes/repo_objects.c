/* Decides which objects are carried over, and follows what they refer to. */
#include "caller/changes/repo_objects.h"

#include "caller/changes/fingerprint.h"
#include "caller/changes/former.h"
#include "caller/changes/layer.h"
#include "common/base/file.h"
#include "common/base/path.h"

/* A few small trees can name each other so often that they describe billions of files. */
#define LISTING_MAX (256 * MIB)
enum { ENTRY_COST = 128, LINEAGE_MAX = 1000 };

/* Such a file describes one side's packs and commits, and git makes it again. */
static bool is_cache(const char *name)
{
    if (after(name, "objects/info/commit-graph") || after(name, "objects/pack/multi-pack-index"))
        return true;
    return equal(name, "objects/info/packs");
}

/* An `apply` of release 0.1.0 that was cut short left each new folder with mode 700. */
static bool is_unfinished_folder(const struct repo *repo, const struct change *change)
{
    if (change->before != (S_IFDIR | 0700) || !S_ISDIR(change->after))
        return false;
    if (!equal(change->known, FINGERPRINT_NOTHING))
        return false;
    return file_exists(repo->changes->lock, CHANGES_APPLYING);
}

/* The host's commits may need an object that the command has pruned or overwritten. */
static void settle(const struct repo *repo, struct change *change)
{
    const char *name = repo_name(repo, change);
    if (!path_below(name, "objects") || ends_with(name, "alternates"))
        return;
    change->conflict = false;
    if (is_unfinished_folder(repo, change))
        return;
    if (change->before || is_cache(name))
        change->outcome = OUTCOME_NO_CHANGE;
}

/* libgit2 would follow a link, and wait on a FIFO. A device here is a whiteout. */
static bool holds_only_files(struct repo *repo, const char *folder, strings *subfolders)
{
    int upper = repo->survey->upper;
    strings names = {0};
    if (layer_list(repo->arena, upper, repo_path(repo, folder), &names) < 0)
        return false;
    each (name, names) {
        const char *inner = path_join(repo->arena, folder, *name);
        mode_t mode = repo_mode(repo, upper, inner);
        if (S_ISDIR(mode))
            *vec_push(repo->arena, subfolders) = inner;
        else if (!S_ISREG(mode) && !S_ISCHR(mode))
            return false;
    }
    return true;
}

static const char *reach(struct repo *repo, int root, const char *name)
{
    return arena_printf(repo->arena, "/proc/self/fd/%d/%s", root, repo_path(repo, name));
}

/* What cannot be added is missing later, which is never taken for success. */
static void add_commands_objects(struct repo *repo)
{
    int upper = repo->survey->upper;
    strings folders = {0};
    strings deeper = {0};
    if (!holds_only_files(repo, "objects", &folders))
        return;
    each (folder, folders)
        if (!holds_only_files(repo, *folder, &deeper))
            return;
    (void)libgit_store_add_loose(&repo->both, reach(repo, upper, "objects"));
    each (change, repo->files) {
        const char *name = repo_name(repo, *change);
        const char *pack = after(name, "objects/pack/");
        if (!pack || strchr(pack, '/') || (*change)->before)
            continue;
        if (ends_with(pack, ".idx"))
            (void)libgit_store_add_pack(&repo->both, reach(repo, upper, name));
    }
}

static bool has_host_changed(struct repo *repo, const char *name)
{
    return former_is_outdated(repo->changes, repo->survey->lower, repo_path(repo, name));
}

static bool has_host_written_objects(struct repo *repo)
{
    strings names = {0};
    (void)layer_list(repo->arena, repo->survey->lower, repo_path(repo, "objects"), &names);
    each (name, names)
        if (has_host_changed(repo, path_join(repo->arena, "objects", *name)))
            return true;
    return has_host_changed(repo, "objects");
}

/* A partial clone lacks objects on purpose, and so may a repository that borrows them. */
static bool may_lack_objects(struct repo *repo, int root)
{
    strings names = {0};
    (void)layer_list(repo->arena, root, repo_path(repo, "objects/pack"), &names);
    each (name, names)
        if (ends_with(*name, ".promisor"))
            return true;
    return repo_mode(repo, root, "objects/info/alternates") != 0;
}

/* A repository that only the command has cannot break one of the host's, so it is not checked. */
static void choose_checks(struct repo *repo)
{
    int lower = repo->survey->lower;
    /* An `apply` that was cut short had found the objects complete before it began to write. */
    if (file_exists(repo->changes->lock, CHANGES_APPLYING))
        return;
    repo->has_host_repacked = has_host_changed(repo, "objects/pack");
    bool is_whole = !may_lack_objects(repo, lower) && !may_lack_objects(repo, repo->survey->upper);
    bool is_hosts = S_ISDIR(repo_mode(repo, lower, "objects"));
    repo->checks_objects = (is_hosts && is_whole) || has_host_written_objects(repo);
}

void repo_objects_open(struct repo *repo)
{
    const char *folder = reach(repo, repo->survey->lower, "objects");
    each (change, repo->files)
        settle(repo, *change);
    each (change, repo->folders)
        settle(repo, *change);
    choose_checks(repo);
    (void)libgit_store_open(&repo->host, repo->git, folder);
    if (libgit_store_open(&repo->both, repo->git, folder) == 0)
        add_commands_objects(repo);
}

void repo_objects_close(struct repo *repo)
{
    text_set_free(&repo->complete);
    libgit_store_close(&repo->host);
    libgit_store_close(&repo->both);
}

/* Git touches an object instead of writing it again, and such a copy is no pending change. */
static bool is_only_touched(struct repo *repo, const char *id)
{
    const char *name = arena_printf(repo->arena, "objects/%.2s/%s", id, id + 2);
    return S_ISREG(repo_mode(repo, repo->survey->upper, name)) && !repo_change(repo, name);
}

/* An object that the host has is taken to be complete, so only the command's are read. */
static int visit(struct repo *repo, const char *id, const char *shallow, strings *waiting)
{
    cleanup_arena struct arena arena = {0};
    libgit_entries entries = {0};
    if (is_only_touched(repo, id) || libgit_store_read(&repo->both, &arena, id, &entries) < 0)
        return -1;
    bool lacks_parents = strstr(shallow, id) != NULL;
    each (entry, entries) {
        if (entry->mode == LIBGIT_MODE_SUBMODULE || (lacks_parents && !entry->mode))
            continue;
        if (text_set_has(&repo->complete, entry->id))
            continue;
        if (libgit_store_has(&repo->host, entry->id))
            continue;
        const char *next = arena_copy(repo->arena, entry->id);
        if (text_set_add(&repo->complete, next) < 0)
            return -1;
        *vec_push(repo->arena, waiting) = next;
    }
    return 0;
}

bool repo_objects_are_complete(struct repo *repo, const char *id)
{
    strings waiting = {0};
    if (!repo->checks_objects || !repo_is_id(id))
        return true;
    /* libgit2 reads no repository that uses SHA-256. */
    if (strlen(id) != LIBGIT_ID_LENGTH)
        return !repo->has_host_repacked;
    if (libgit_store_has(&repo->host, id))
        return true;
    const char *shallow = text_or(repo_read(repo, repo->survey->upper, "shallow"), "");
    *vec_push(repo->arena, &waiting) = id;
    for (size_t i = 0; i < waiting.count; i++) {
        if (visit(repo, waiting.items[i], shallow, &waiting) < 0) {
            text_set_free(&repo->complete);
            return false;
        }
    }
    return true;
}

/* A commit, its first parent, that one's first parent, and so on. */
static strings lineage(struct repo *repo, const char *commit)
{
    strings ids = {0};
    while (ids.count < LINEAGE_MAX) {
        libgit_entries entries = {0};
        if (libgit_store_read(&repo->both, repo->arena, commit, &entries) < 0)
            break;
        *vec_push(repo->arena, &ids) = commit;
        if (entries.count < 2)
            break;
        commit = entries.items[1].id;
    }
    return ids;
}

const char *repo_objects_merge_base(struct repo *repo, const char *first, const char *second)
{
    const char *base = libgit_store_merge_base(&repo->both, repo->arena, first, second);
    if (base)
        return base;
    /* libgit2 gives up at the edge of a shallow clone. */
    strings firsts = lineage(repo, first);
    strings seconds = lineage(repo, second);
    each (id, firsts)
        if (strings_have(&seconds, *id))
            return *id;
    return NULL;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct libgit_entry *)a)->path, ((const struct libgit_entry *)b)->path);
}

int repo_objects_list_files(struct repo *repo, const char *commit, libgit_entries *files)
{
    libgit_entries trees = {0};
    uint64_t cost = 0;
    if (libgit_store_read(&repo->both, repo->arena, commit, &trees) < 0)
        return -1;
    if (!trees.count || trees.items[0].mode != LIBGIT_MODE_TREE)
        return -1;
    trees.count = 1;
    for (size_t i = 0; i < trees.count; i++) {
        const struct libgit_entry tree = trees.items[i];
        libgit_entries entries = {0};
        if (libgit_store_read(&repo->both, repo->arena, tree.id, &entries) < 0)
            return -1;
        each (entry, entries) {
            entry->path = path_join(repo->arena, tree.path, entry->path);
            cost += ENTRY_COST + strlen(entry->path);
            if (cost > LISTING_MAX)
                return -1;
            if (entry->mode == LIBGIT_MODE_TREE)
                *vec_push(repo->arena, &trees) = *entry;
            else
                *vec_push(repo->arena, files) = *entry;
        }
    }
    if (files->count)
        qsort(files->items, files->count, sizeof *files->items, compare_paths);
    return 0;
}
