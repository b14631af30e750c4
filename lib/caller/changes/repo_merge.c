/* Finds the repositories that both sides have, and guards the history in all others. */
#include "caller/changes/repo_merge.h"

#include "caller/changes/git_folder.h"
#include "caller/changes/layer.h"
#include "caller/changes/repo_checkouts.h"
#include "caller/changes/repo_objects.h"
#include "caller/changes/repo_settings.h"
#include "caller/changes/uncommitted.h"
#include "common/base/path.h"
#include "common/base/quote.h"

/* Whether overwriting or removing this file of a ".git" folder could lose a commit. */
static bool is_history(const char *inside)
{
    for (const char *const *part = WORDS("/refs/", "/logs/", "/objects/", "/reftable/"); *part;
         part++)
        if (strstr(inside, *part))
            return true;
    return ends_with(inside, "/HEAD") || ends_with(inside, "/packed-refs");
}

static bool is_hosts_repository(struct arena *arena, int lower, const char *folder)
{
    struct stat head, objects;
    if (layer_look(lower, path_join(arena, folder, "HEAD"), &head) < 0)
        return false;
    if (layer_look(lower, path_join(arena, folder, "objects"), &objects) < 0)
        return false;
    return S_ISREG(head.st_mode) && S_ISDIR(objects.st_mode);
}

/* The host's innermost repository at or above `folder`: a ".git", or a submodule's in it. */
static const char *find_repository(struct arena *arena, int lower, const char *folder)
{
    for (; git_folder_rest(folder); folder = path_parent(arena, folder)) {
        const char *inside = git_folder_rest(folder);
        bool may_be_one = !*inside || after(inside, "/modules/");
        if (may_be_one && is_hosts_repository(arena, lower, folder))
            return folder;
    }
    return NULL;
}

/* Whether the command has removed a folder, or one above it, or put something else there. */
static bool is_replaced(struct repo *repo, const char *name)
{
    int upper = repo->survey->upper;
    for (const char *path = repo_path(repo, name); *path; path = path_parent(repo->arena, path)) {
        struct stat status;
        if (layer_look(upper, path, &status) < 0)
            return true;
        if (!status.st_mode)
            continue;
        if (!S_ISDIR(status.st_mode) || layer_is_opaque(upper, path) != 0)
            return true;
    }
    return false;
}

/* Whether the command's repository is still the host's, with changes that git could have made. */
static bool is_same_repository(struct repo *repo)
{
    if (is_replaced(repo, "objects") || is_replaced(repo, "refs"))
        return false;
    const char *objects = repo_path(repo, "objects");
    each (change, repo->survey->changes)
        if (change->makes_room && path_below(change->path, objects))
            return false;
    each (change, repo->files) {
        bool is_odd_file = (*change)->after && !S_ISREG((*change)->after);
        if (is_odd_file && (*change)->is_history)
            return false;
    }
    return true;
}

static int compare_changes(const void *a, const void *b)
{
    const struct change *const *first = a;
    const struct change *const *second = b;
    return strcmp((*first)->path, (*second)->path);
}

static void merge(struct repo repo)
{
    cleanup_arena struct arena arena = {0};
    repo.arena = &arena;
    if (is_same_repository(&repo)) {
        if (repo.files.count)
            qsort(repo.files.items, repo.files.count, sizeof(struct change *), compare_changes);
        repo_objects_open(&repo);
        repo_checkouts_settle(&repo);
        repo_settings_settle(&repo);
        repo_objects_close(&repo);
    }
    if (arena.failed)
        repo.survey->arena.failed = true;
}

typedef VEC(struct repo) repo_list;

static struct repo *entry_for(struct arena *arena, repo_list *repos, const char *path)
{
    if (!path)
        return NULL;
    each (repo, *repos)
        if (equal(repo->path, path))
            return repo;
    struct repo *added = vec_push(arena, repos);
    added->path = path;
    return added;
}

/* A git that was killed leaves its lock, which would stop the host's. */
static bool is_lock(const struct survey *survey, const struct change *change)
{
    if (!S_ISREG(change->after) || !git_folder_is_lock(change->path))
        return false;
    return !survey_follows_removal(survey, (size_t)(change - survey->changes.items));
}

static repo_list group_by_repository(struct arena *arena, struct survey *survey)
{
    repo_list repos = {0};
    struct repo *repo = NULL;
    const char *previous = NULL;
    each (change, survey->changes) {
        const char *inside = git_folder_rest(change->path);
        if (!inside)
            continue;
        if (is_lock(survey, change)) {
            change->conflict = false;
            change->outcome = OUTCOME_NO_CHANGE;
            continue;
        }
        change->is_history = !change_is_to_folder(change) && is_history(inside);
        const char *folder = path_parent(arena, change->path);
        if (!equal(folder, previous))
            repo = entry_for(arena, &repos, find_repository(arena, survey->lower, folder));
        previous = folder;
        if (!repo)
            continue;
        if (change_is_to_folder(change))
            *vec_push(arena, &repo->folders) = change;
        else
            *vec_push(arena, &repo->files) = change;
    }
    return repos;
}

static void explain_conflict(struct survey *survey, struct change *change, bool has_libgit)
{
    if (change->is_history)
        change->refusal = "both sides changed it";
    if (!has_libgit && git_folder_rest(change->path))
        survey->misses_libgit = true;
}

static void finish_list(struct survey *survey, bool has_libgit)
{
    size_t count = 0;
    each (change, survey->changes) {
        if (change->conflict && !change->refusal)
            explain_conflict(survey, change, has_libgit);
        if (change->outcome != OUTCOME_NO_CHANGE)
            survey->changes.items[count++] = *change;
    }
    survey->changes.count = count;
    /* These come last, so that their objects are there before them. */
    each (ref, survey->new_refs)
        *vec_push(&survey->arena, &survey->changes) = *ref;
    each (change, survey->only_committed)
        *vec_push(&survey->arena, &survey->changes) = *change;
}

/* No advice holds for changes that cannot be applied. */
static void note_refusal(struct survey *survey)
{
    struct arena *arena = &survey->arena;
    each (change, survey->changes) {
        if (!change->refusal)
            continue;
        survey->notes.count = 0;
        *vec_push(arena, &survey->notes) = (struct note){
            .sentence = arena_printf(arena, "%s cannot be applied, because %s",
                                     quote_word(arena, change->path), change->refusal)};
        return;
    }
}

int repo_merge_all(struct survey *survey, const struct changes *changes, struct libgit *git,
                   sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    repo_list repos = group_by_repository(&arena, survey);
    if (arena.failed)
        return fail_memory(err);
    bool has_libgit = !repos.count || libgit_start(git, NULL) == 0;
    for (size_t i = 0; has_libgit && i < repos.count; i++) {
        struct repo *repo = &repos.items[i];
        repo->survey = survey;
        repo->changes = changes;
        repo->git = git;
        merge(*repo);
    }
    finish_list(survey, has_libgit);
    uncommitted_note(survey, changes);
    note_refusal(survey);
    if (survey->arena.failed)
        return fail_memory(err);
    return 0;
}
