/* Compares indexes by their entries, and a file with an entry. */
#include "caller/changes/repo_index.h"

#include "caller/changes/former.h"
#include "caller/changes/layer.h"
#include "caller/changes/repo_objects.h"
#include "common/base/path.h"
#include "common/base/quote.h"

#define HASHED_MAX GIB

int repo_index_read(struct repo *repo, int root, const char *folder, libgit_entries *entries)
{
    const char *name = path_join(repo->arena, folder, "index");
    cleanup_fd int fd = layer_open(root, repo_path(repo, name));
    return libgit_read_index(repo->git, repo->arena, fd, entries);
}

static bool same_entries(const libgit_entries *first, const libgit_entries *second)
{
    if (first->count != second->count)
        return false;
    for (size_t i = 0; i < first->count; i++) {
        const struct libgit_entry *a = &first->items[i];
        const struct libgit_entry *b = &second->items[i];
        if (a->mode != b->mode || a->flags != b->flags)
            return false;
        if (!equal(a->path, b->path) || !equal(a->id, b->id))
            return false;
    }
    return true;
}

/*
 * Whether the host has neither committed nor staged. This serves where it wrote the index during a
 * run, so that no former version is known. The log names the commit, because `apply` replaces the
 * log after the index, and may move the branch before it.
 */
static bool is_host_idle(struct repo *repo, const char *folder, const libgit_entries *hosts)
{
    const char *name = path_join(repo->arena, folder, "logs/HEAD");
    const struct change *log = repo_change(repo, name);
    libgit_entries committed = {0};
    if (!log || log->conflict)
        return false;
    /* The run that wrote the log may have begun after the one that wrote the index. */
    if (former_is_outdated(repo->changes, repo->survey->lower, log->path))
        return false;
    strings commits = repo_read_log(repo, repo->survey->lower, name);
    if (!commits.count)
        return false;
    if (repo_objects_list_files(repo, commits.items[commits.count - 1], &committed) < 0)
        return false;
    return same_entries(hosts, &committed);
}

static bool names_pruned_file(struct repo *repo, const libgit_entries *entries)
{
    each (entry, *entries)
        if (entry->mode != LIBGIT_MODE_SUBMODULE && !repo_objects_are_complete(repo, entry->id))
            return true;
    return false;
}

void repo_index_settle(struct repo *repo, const char *folder)
{
    struct change *change = repo_change(repo, path_join(repo->arena, folder, "index"));
    libgit_entries commands = {0}, hosts = {0}, former = {0};
    if (!change || repo_index_read(repo, repo->survey->upper, folder, &commands) < 0)
        return;
    if (repo_index_read(repo, repo->survey->lower, folder, &hosts) < 0)
        return;
    cleanup_fd int copy = former_open(repo->changes, change->known);
    bool knows_former = libgit_read_index(repo->git, repo->arena, copy, &former) == 0;
    bool is_only_refreshed = knows_former && same_entries(&commands, &former);
    if (is_only_refreshed || same_entries(&commands, &hosts)) {
        change->conflict = false;
        change->outcome = OUTCOME_NO_CHANGE;
        return;
    }
    if (knows_former && same_entries(&hosts, &former))
        change->conflict = false;
    if (change->conflict && !knows_former)
        change->conflict = !is_host_idle(repo, folder, &hosts);
    if (!change->conflict && names_pruned_file(repo, &commands))
        repo_refuse(change, REFUSAL_PRUNED);
}

/* Only the work tree around a ".git" folder is known. Others are named by files that can lie. */
const char *repo_index_work_tree(struct repo *repo, const char *folder)
{
    if (*folder || !equal(path_name(repo->path), ".git"))
        return NULL;
    return path_parent(repo->arena, repo->path);
}

static int compare_with_entry(const void *path, const void *entry)
{
    return strcmp(path, ((const struct libgit_entry *)entry)->path);
}

const struct libgit_entry *repo_index_find(const libgit_entries *entries, const char *path)
{
    if (!entries->count)
        return NULL;
    return bsearch(path, entries->items, entries->count, sizeof *entries->items,
                   compare_with_entry);
}

bool repo_index_matches_file(struct repo *repo, const struct libgit_entry *entry, int root,
                             const char *path)
{
    cleanup_buf struct buf contents = {0}, id = {0};
    struct stat status;
    if (!entry || layer_look(root, path, &status) < 0)
        return false;
    mode_t compared = S_IFMT;
    if (S_ISREG(status.st_mode))
        compared |= S_IXUSR;
    if ((status.st_mode ^ entry->mode) & compared)
        return false;
    if (layer_read(root, path, status.st_mode, &contents, HASHED_MAX) < 0)
        return false;
    if (libgit_add_blob_name(repo->git, &id, &contents, NULL) < 0)
        return false;
    return equal(buf_text(&id), entry->id);
}

static bool is_only_staged(struct repo *repo, const struct libgit_entry *entry, const char *tree,
                           const libgit_entries *committed)
{
    const struct libgit_entry *in_commit = repo_index_find(committed, entry->path);
    if (in_commit && equal(in_commit->id, entry->id))
        return false;
    if (entry->mode == LIBGIT_MODE_SUBMODULE || libgit_store_has(&repo->host, entry->id))
        return false;
    return !tree || !repo_index_matches_file(repo, entry, repo->survey->upper,
                                             path_join(repo->arena, tree, entry->path));
}

void repo_index_keep_hosts(struct repo *repo, const char *folder, const char *commit)
{
    struct change *change = repo_change(repo, path_join(repo->arena, folder, "index"));
    const char *tree = repo_index_work_tree(repo, folder);
    libgit_entries commands = {0}, committed = {0};
    if (!change || change->outcome == OUTCOME_NO_CHANGE)
        return;
    repo_keep_hosts(repo, change);
    if (repo_index_read(repo, repo->survey->upper, folder, &commands) < 0)
        repo_dispute(repo, change, "cannot be compared with yours; --force keeps yours");
    if (commit && repo_objects_list_files(repo, commit, &committed) < 0)
        committed.count = 0;
    each (entry, commands) {
        if (!is_only_staged(repo, entry, tree, &committed))
            continue;
        repo_dispute(repo, change,
                     arena_printf(repo->arena,
                                  "has a version of %s that the command only staged; --force keeps "
                                  "your index and drops that version",
                                  quote_word(repo->arena, entry->path)));
        return;
    }
}
