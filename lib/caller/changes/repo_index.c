/* Compares indexes by their entries, and the command's files with its commit. */
#include "caller/changes/repo_index.h"

#include "caller/changes/former.h"
#include "caller/changes/layer.h"
#include "caller/changes/repo_objects.h"
#include "common/base/path.h"

#define HASHED_MAX GIB

static int read_index(struct repo *repo, int root, const char *folder, libgit_entries *entries)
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
    if (!change || read_index(repo, repo->survey->upper, folder, &commands) < 0)
        return;
    if (read_index(repo, repo->survey->lower, folder, &hosts) < 0)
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
static const char *work_tree(struct repo *repo, const char *folder)
{
    if (*folder || !equal(path_name(repo->path), ".git"))
        return NULL;
    return path_parent(repo->arena, repo->path);
}

static int compare_with_entry(const void *path, const void *entry)
{
    return strcmp(path, ((const struct libgit_entry *)entry)->path);
}

static const struct libgit_entry *find(const libgit_entries *entries, const char *path)
{
    if (!entries->count)
        return NULL;
    return bsearch(path, entries->items, entries->count, sizeof *entries->items,
                   compare_with_entry);
}

/* Whether the command's file at `path` is what the entry describes. */
static bool matches_file(struct repo *repo, const struct libgit_entry *entry, const char *path)
{
    cleanup_buf struct buf contents = {0}, id = {0};
    struct stat status;
    if (!entry || layer_look(repo->survey->upper, path, &status) < 0)
        return false;
    mode_t compared = S_IFMT;
    if (S_ISREG(status.st_mode))
        compared |= S_IXUSR;
    if ((status.st_mode ^ entry->mode) & compared)
        return false;
    if (layer_read(repo->survey->upper, path, status.st_mode, &contents, HASHED_MAX) < 0)
        return false;
    if (libgit_add_blob_name(repo->git, &id, &contents, NULL) < 0)
        return false;
    return equal(buf_text(&id), entry->id);
}

static bool is_only_staged(struct repo *repo, const struct libgit_entry *entry, const char *tree,
                           const libgit_entries *committed)
{
    const struct libgit_entry *in_commit = find(committed, entry->path);
    if (in_commit && equal(in_commit->id, entry->id))
        return false;
    if (entry->mode == LIBGIT_MODE_SUBMODULE || libgit_store_has(&repo->host, entry->id))
        return false;
    return !tree || !matches_file(repo, entry, path_join(repo->arena, tree, entry->path));
}

void repo_index_keep_hosts(struct repo *repo, const char *folder, const libgit_entries *committed)
{
    struct change *change = repo_change(repo, path_join(repo->arena, folder, "index"));
    const char *tree = work_tree(repo, folder);
    libgit_entries commands = {0};
    if (!change || change->outcome == OUTCOME_NO_CHANGE)
        return;
    repo_keep_hosts(repo, change);
    if (read_index(repo, repo->survey->upper, folder, &commands) < 0)
        change->conflict = true;
    each (entry, commands)
        if (is_only_staged(repo, entry, tree, committed))
            change->conflict = true;
}

static bool is_committed(struct repo *repo, const struct change *change, const char *inside,
                         const libgit_entries *committed, const libgit_entries *tracked)
{
    const struct libgit_entry *entry = find(committed, inside);
    if (change->after)
        return matches_file(repo, entry, change->path);
    return !entry && find(tracked, inside);
}

/* Git makes a new folder for the files that a merge brings. Additions list a folder first. */
static void leave_added_folder(struct survey *survey, size_t index)
{
    struct change *changes = survey->changes.items;
    bool holds_committed = false;
    size_t end = index + 1;
    for (; end < survey->changes.count; end++) {
        if (!path_below(changes[end].path, changes[index].path))
            break;
        if (changes[end].outcome == OUTCOME_COMMITTED)
            holds_committed = true;
        else if (!change_is_to_folder(&changes[end]))
            return;
    }
    if (!holds_committed)
        return;
    for (size_t i = index; i < end; i++)
        changes[i].outcome = OUTCOME_COMMITTED;
}

/* A folder stays while a file in it does. Removals list a folder last. */
static void leave_removed_folder(struct survey *survey, size_t index)
{
    struct change *changes = survey->changes.items;
    for (size_t i = index; i > 0; i--) {
        const struct change *earlier = &changes[i - 1];
        if (!path_below(earlier->path, changes[index].path))
            return;
        if (earlier->outcome == OUTCOME_COMMITTED) {
            changes[index].outcome = OUTCOME_COMMITTED;
            return;
        }
    }
}

/* `path` as seen from the work tree, which is "" at the top of the workspace. NULL if outside. */
static const char *path_in_tree(const char *path, const char *tree)
{
    if (!*tree)
        return path;
    if (!path_below(path, tree))
        return NULL;
    return path + strlen(tree) + 1;
}

static void leave_folders_to_merge(struct survey *survey)
{
    for (size_t i = 0; i < survey->changes.count; i++) {
        struct change *change = &survey->changes.items[i];
        bool is_new_folder = S_ISDIR(change->after) && !change->before;
        if (S_ISDIR(change->before) && !change->after)
            leave_removed_folder(survey, i);
        else if (is_new_folder && !survey_follows_removal(survey, i))
            leave_added_folder(survey, i);
        if (change->outcome == OUTCOME_COMMITTED)
            change->conflict = false;
    }
}

void repo_index_leave_to_merge(struct repo *repo, const char *folder,
                               const libgit_entries *committed)
{
    struct survey *survey = repo->survey;
    const char *tree = work_tree(repo, folder);
    libgit_entries tracked = {0};
    if (!tree || read_index(repo, survey->lower, folder, &tracked) < 0)
        return;
    for (size_t i = 0; i < survey->changes.count; i++) {
        struct change *change = &survey->changes.items[i];
        bool changes_type = change->makes_room || survey_follows_removal(survey, i);
        const char *inside = path_in_tree(change->path, tree);
        if (changes_type || !inside)
            continue;
        /* A hostile commit can name files in ".git". */
        if (change_is_to_folder(change) || survey_git_folder(inside))
            continue;
        if (is_committed(repo, change, inside, committed, &tracked))
            change->outcome = OUTCOME_COMMITTED;
    }
    leave_folders_to_merge(survey);
}
