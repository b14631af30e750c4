/* Words the steps before and after a merge, for the files that the merge alone would get wrong. */
#include "caller/changes/repo_advice.h"

#include "caller/changes/layer.h"
#include "caller/changes/repo_index.h"
#include "common/base/path.h"
#include "common/base/quote.h"

enum { NAMED_MAX = 100 };

/* Paths in the work tree, by what must be done about them. */
struct merge_steps {
    strings edited, untracked; /* The host's own files, which are in the merge's way. */
    strings removed;           /* The commit has these, and the command's work tree does not. */
    strings restored;          /* The commit changes these, and the work tree has them unchanged. */
};

static void note_files_behind(const struct comparison *comparison)
{
    struct repo *repo = comparison->repo;
    each (change, repo->survey->changes) {
        if (change->outcome != OUTCOME_HOSTS_STAYS || !comparison_name(comparison, change))
            continue;
        repo_note(repo,
                  arena_printf(repo->arena,
                               "the command went to %.8s, which lacks commits of yours; your files "
                               "stay as those left them, such as %s",
                               comparison->commit, quote_word(repo->arena, change->path)),
                  NULL);
        return;
    }
}

/* Whether the command's work tree lacks the file. An unchanged path is as the host has it. */
static bool command_lacks(const struct difference *difference, bool host_has_file)
{
    if (difference->is_pending)
        return difference->is_removed;
    return !host_has_file;
}

static void add_steps_for(const struct comparison *comparison, const struct difference *difference,
                          struct merge_steps *steps)
{
    struct repo *repo = comparison->repo;
    const char *name = difference->path;
    const char *path = path_join(repo->arena, comparison->tree, name);
    const struct libgit_entry *tracked = repo_index_find(&comparison->host.committed, name);
    struct stat file;
    if (entry_is_same(tracked, difference->after) || entry_is_submodule(difference->after))
        return;
    if (layer_look(repo->survey->lower, path, &file) < 0 || S_ISDIR(file.st_mode))
        return;
    bool host_has_file = file.st_mode != 0;
    if (difference->after && !difference->is_persons && command_lacks(difference, host_has_file))
        *vec_push(repo->arena, &steps->removed) = name;
    if (!host_has_file)
        return;
    if (!tracked) {
        *vec_push(repo->arena, &steps->untracked) = name;
        return;
    }
    if (!comparison_is_clean(comparison, &comparison->host, name))
        *vec_push(repo->arena, &steps->edited) = name;
    if (difference->is_pending || difference->is_persons)
        return;
    if (!repo_index_matches_file(repo, difference->after, repo->survey->lower, path))
        *vec_push(repo->arena, &steps->restored) = name;
}

/* The command chose the names, so only plain ones go into a line that the person may paste. */
static const char *command_for(struct arena *arena, const char *command, const strings *names)
{
    if (!command || names->count > NAMED_MAX)
        return NULL;
    each (name, *names) {
        if (!quote_is_word(*name))
            return NULL;
        command = arena_printf(arena, "%s ./%s", command, *name);
    }
    return command;
}

static void note_step(struct repo *repo, const strings *names, const char *step,
                      const char *command)
{
    if (!names->count)
        return;
    const char *which = quote_word(repo->arena, names->items[0]);
    if (names->count > 1)
        which = arena_printf(repo->arena, "%s and %zu more", which, names->count - 1);
    repo_note(repo, arena_printf(repo->arena, "%s (%s)", step, which),
              command_for(repo->arena, command, names));
}

void repo_advice_add(const struct comparison *comparison)
{
    struct repo *repo = comparison->repo;
    struct merge_steps steps = {0};
    note_files_behind(comparison);
    each (difference, comparison->differences)
        add_steps_for(comparison, difference, &steps);
    note_step(repo, &steps.edited, "before the merge, commit or stash your own edits", NULL);
    note_step(repo, &steps.untracked,
              "before the merge, move away your untracked files that it brings too; git overwrites "
              "an ignored one",
              NULL);
    note_step(repo, &steps.removed,
              "after the merge, remove what the command committed and then removed",
              "git rm -q --");
    note_step(repo, &steps.restored,
              "after the merge, take back what the command's commit changes and its files do not",
              "git restore --source=ORIG_HEAD --");
}
