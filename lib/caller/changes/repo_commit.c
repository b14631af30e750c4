/* Lists what the command's commit changes where none of its files shows that. */
#include "caller/changes/repo_commit.h"

#include "caller/changes/former.h"
#include "caller/changes/layer.h"
#include "caller/changes/repo_advice.h"
#include "caller/changes/repo_comparison.h"
#include "caller/changes/repo_index.h"
#include "caller/changes/repo_work_tree.h"
#include "common/base/path.h"
#include "common/base/quote.h"

/* So much of what is only in a commit is held in memory for the review. */
#define BLOBS_MAX (64 * MIB)

static struct blob read_blob(struct repo *repo, const struct libgit_entry *entry, size_t *room)
{
    struct blob blob = {.data = ""};
    if (entry_is_submodule(entry)) {
        blob.data = arena_printf(&repo->survey->arena, "Subproject commit %s\n", entry->id);
        blob.size = strlen(blob.data);
    } else if (entry) {
        blob.data =
            libgit_store_read_blob(&repo->both, &repo->survey->arena, entry->id, *room, &blob.size);
    }
    if (blob.data)
        *room -= smaller(blob.size, *room);
    return blob;
}

static mode_t mode_of(const struct libgit_entry *entry)
{
    if (!entry)
        return 0;
    if (entry_is_submodule(entry))
        return S_IFREG | 0644;
    return entry->mode;
}

/* A run that has an older index than the host's branch commits the old versions of its files. */
static bool undoes_hosts_change(const struct comparison *comparison,
                                const struct difference *difference, const char *path)
{
    struct repo *repo = comparison->repo;
    struct stat file;
    if (!comparison->stays || layer_look(repo->survey->lower, path, &file) < 0)
        return false;
    if (file.st_mode)
        return former_is_outdated(repo->changes, repo->survey->lower, path);
    if (difference->before)
        return false;
    return libgit_store_has(&repo->host, difference->after->id);
}

/* Whether the commit has a version that the person would not expect from the command's files. */
static bool is_unexpected(const struct comparison *comparison, const struct difference *difference,
                          const char *path)
{
    struct repo *repo = comparison->repo;
    struct stat file;
    if (difference->is_pending || difference->is_persons || entry_is_submodule(difference->after))
        return false;
    const struct libgit_entry *hosts =
        repo_index_find(&comparison->host.committed, difference->path);
    if (comparison->stays && entry_is_same(hosts, difference->after))
        return false;
    if (difference->after)
        return !repo_index_matches_file(repo, difference->after, repo->survey->lower, path);
    return layer_look(repo->survey->lower, path, &file) < 0 || file.st_mode;
}

static void list_unshown(const struct comparison *comparison)
{
    struct repo *repo = comparison->repo;
    struct survey *survey = repo->survey;
    const char *unexpected = NULL;
    size_t room = BLOBS_MAX;
    each (difference, comparison->differences) {
        if (difference->is_shown)
            continue;
        struct blobs *blobs = arena_alloc(&survey->arena, sizeof *blobs);
        if (!blobs)
            return;
        blobs->before = read_blob(repo, difference->before, &room);
        blobs->after = read_blob(repo, difference->after, &room);
        struct change *change = vec_push(&survey->arena, &survey->only_committed);
        *change = (struct change){
            .path = arena_copy(&survey->arena,
                               path_join(repo->arena, comparison->tree, difference->path)),
            .before = mode_of(difference->before),
            .after = mode_of(difference->after),
            .size = (off_t)blobs->after.size,
            .host.size = (off_t)blobs->before.size,
            .blobs = blobs,
            .outcome = OUTCOME_COMMITTED,
            .is_committed = true};
        if (!is_unexpected(comparison, difference, change->path))
            continue;
        unexpected = text_or(unexpected, change->path);
        if (undoes_hosts_change(comparison, difference, change->path))
            repo_dispute(repo, change,
                         "has a change of yours that merging the command's commit would undo; "
                         "--force brings that commit over, and leaves your file");
    }
    if (unexpected)
        repo_note(repo,
                  arena_printf(repo->arena,
                               "the command's commit %.8s has changes that its files lack, such as "
                               "to %s; read it before you use it",
                               comparison->commit, quote_word(repo->arena, unexpected)),
                  NULL);
}

void repo_commit_settle(struct repo *repo, const char *folder, struct checkout_commits commits,
                        bool stays)
{
    const char *commit = commits.commands;
    struct comparison comparison = {.repo = repo,
                                    .commit = commit,
                                    .tree = repo_index_work_tree(repo, folder),
                                    .stays = stays,
                                    .command.root = repo->survey->upper,
                                    .host.root = repo->survey->lower};
    if (equal(commit, commits.hosts))
        return;
    if (!comparison.tree || comparison_load(&comparison, commits.hosts) < 0) {
        repo_note(repo,
                  arena_printf(repo->arena,
                               "the review shows the command's files, but not its commit %.8s; "
                               "read it before you use it",
                               commit),
                  NULL);
        return;
    }
    if (commits.left)
        comparison_mark_persons(&comparison, commits.left);
    list_unshown(&comparison);
    if (!stays)
        return;
    repo_work_tree_settle(&comparison);
    repo_advice_add(&comparison);
}
