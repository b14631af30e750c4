/* Compares the command's commit with the merge base, and with the files of both sides. */
#include "caller/changes/repo_comparison.h"

#include "caller/changes/file_clock.h"
#include "caller/changes/git_folder.h"
#include "caller/changes/layer.h"
#include "caller/changes/repo_index.h"
#include "caller/changes/repo_objects.h"
#include "common/base/path.h"

bool entry_is_same(const struct libgit_entry *a, const struct libgit_entry *b)
{
    if (!a || !b)
        return a == b;
    return a->mode == b->mode && equal(a->id, b->id);
}

bool entry_is_submodule(const struct libgit_entry *entry)
{
    return entry && entry->mode == LIBGIT_MODE_SUBMODULE;
}

static int compare_differences(const void *a, const void *b)
{
    return strcmp(((const struct difference *)a)->path, ((const struct difference *)b)->path);
}

static void find_differences(struct comparison *comparison)
{
    struct arena *arena = comparison->repo->arena;
    each (entry, comparison->command.committed) {
        const struct libgit_entry *before = repo_index_find(&comparison->base, entry->path);
        if (!entry_is_same(before, entry))
            *vec_push(arena, &comparison->differences) =
                (struct difference){.path = entry->path, .before = before, .after = entry};
    }
    each (entry, comparison->base)
        if (!repo_index_find(&comparison->command.committed, entry->path))
            *vec_push(arena, &comparison->differences) =
                (struct difference){.path = entry->path, .before = entry};
    if (comparison->differences.count)
        qsort(comparison->differences.items, comparison->differences.count,
              sizeof(struct difference), compare_differences);
}

struct difference *comparison_find(const struct comparison *comparison, const char *path)
{
    if (!comparison->differences.count)
        return NULL;
    return bsearch(&(struct difference){.path = path}, comparison->differences.items,
                   comparison->differences.count, sizeof(struct difference), compare_differences);
}

const char *comparison_name(const struct comparison *comparison, const struct change *change)
{
    const char *path = change->path;
    if (*comparison->tree) {
        if (!path_below(path, comparison->tree))
            return NULL;
        path += strlen(comparison->tree) + 1;
    }
    if (git_folder_rest(path))
        return NULL;
    return path;
}

bool comparison_is_clean(const struct comparison *comparison, const struct side *side,
                         const char *name)
{
    struct repo *repo = comparison->repo;
    const char *path = path_join(repo->arena, comparison->tree, name);
    const struct libgit_entry *committed = repo_index_find(&side->committed, name);
    const struct libgit_entry *staged = repo_index_find(&side->staged, name);
    struct stat file;
    if (repo_index_matches_file(repo, committed, side->root, path))
        return true;
    if (!staged || !entry_is_same(staged, committed))
        return false;
    if (layer_look(side->root, path, &file) < 0)
        return false;
    if ((file.st_mode ^ staged->mode) & (S_IFMT | S_IXUSR))
        return false;
    if (!file_clock_is_later(&side->staged_at, &file.st_mtim))
        return false;
    if ((uint32_t)file.st_size != staged->size)
        return false;
    return file.st_mtim.tv_sec == staged->modified.tv_sec &&
           file.st_mtim.tv_nsec == staged->modified.tv_nsec;
}

static void match_with_files(const struct comparison *comparison)
{
    struct repo *repo = comparison->repo;
    each (change, repo->survey->changes) {
        const char *name = comparison_name(comparison, change);
        if (!name || change_is_to_folder(change))
            continue;
        struct difference *difference = comparison_find(comparison, name);
        if (!difference)
            continue;
        change->is_committed = true;
        difference->is_pending = true;
        difference->is_removed = !change->after && !change->makes_room;
        if (change->after)
            difference->is_shown =
                repo_index_matches_file(repo, difference->after, repo->survey->upper, change->path);
        else
            difference->is_shown = !difference->after;
    }
}

/* Without an index, a file is clean only by its contents. */
static void load_index(struct repo *repo, struct side *side)
{
    struct stat index;
    if (layer_look(side->root, repo_path(repo, "index"), &index) < 0)
        return;
    side->staged_at = index.st_mtim;
    if (repo_index_read(repo, side->root, "", &side->staged) < 0)
        side->staged.count = 0;
}

static int load_commits(struct comparison *comparison, const char *hosts)
{
    struct repo *repo = comparison->repo;
    if (repo_objects_list_files(repo, comparison->commit, &comparison->command.committed) < 0)
        return -1;
    if (!repo_is_id(hosts))
        return 0;
    if (comparison->stays && repo_objects_list_files(repo, hosts, &comparison->host.committed) < 0)
        return -1;
    const char *base = repo_objects_merge_base(repo, comparison->commit, hosts);
    if (!base)
        return 0;
    return repo_objects_list_files(repo, base, &comparison->base);
}

int comparison_load(struct comparison *comparison, const char *hosts)
{
    if (load_commits(comparison, hosts) < 0)
        return -1;
    find_differences(comparison);
    match_with_files(comparison);
    if (comparison->stays) {
        load_index(comparison->repo, &comparison->command);
        load_index(comparison->repo, &comparison->host);
    }
    return 0;
}

void comparison_mark_persons(const struct comparison *comparison, const char *left)
{
    libgit_entries files = {0};
    if (repo_objects_list_files(comparison->repo, left, &files) < 0)
        return;
    each (difference, comparison->differences)
        if (!difference->is_pending)
            difference->is_persons =
                entry_is_same(repo_index_find(&files, difference->path), difference->after);
}
