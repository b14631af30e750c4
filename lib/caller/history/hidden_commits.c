/* Says when a command's branch, index or HEAD hides the person's. See hidden_commits.h. */
#include "caller/history/hidden_commits.h"

#include "caller/changes/former.h"
#include "caller/changes/git_folder.h"
#include "caller/changes/layer.h"
#include "common/base/file.h"
#include "common/base/quote.h"
#include "common/git/git_index.h"

static const char *find_branch(const strings *contested)
{
    each (path, *contested) {
        const char *inside = git_folder_rest(*path);
        const char *branch = inside ? after(inside, "/refs/heads/") : NULL;
        if (branch)
            return branch;
    }
    return NULL;
}

/* The person's editor rewrites the index all the time, and stages nothing. */
static bool hides_hosts_staging(const struct layers *layers, const char *path)
{
    const struct layer *layer = &layers->of[LAYER_WORKSPACE];
    const char *base = node_base(ledger_find(&layers->ledger, path));
    cleanup_buf struct buf hosts = {0};
    cleanup_buf struct buf commands = {0};
    cleanup_buf struct buf former = {0};
    if (layer_read(layer->lower, path, S_IFREG, &hosts, INDEX_SIZE_MAX) < 0)
        return true;
    bool has_commands = layer_read(layer->upper, path, S_IFREG, &commands, INDEX_SIZE_MAX) == 0;
    if (has_commands && git_index_stages_same(&hosts, &commands))
        return false;
    cleanup_fd int copy = base ? former_open(&layers->changes, base) : -1;
    if (copy < 0 || fd_read_all(copy, &former, INDEX_SIZE_MAX) < 0)
        return true;
    return !git_index_stages_same(&hosts, &former);
}

static bool hides_packed_refs(const strings *contested)
{
    each (path, *contested)
        if (equal(git_folder_rest(*path), "/packed-refs"))
            return true;
    return false;
}

static bool hides_hosts_checkout(const struct layers *layers, const strings *contested)
{
    each (path, *contested) {
        const char *inside = git_folder_rest(*path);
        if (equal(inside, "/HEAD"))
            return true;
        if (git_folder_is_index(*path) && hides_hosts_staging(layers, *path))
            return true;
    }
    return false;
}

void hidden_commits_tell(const struct layers *layers, const strings *contested, struct arena *arena,
                         strings *notes)
{
    const char *branch = find_branch(contested);
    if (branch)
        strings_add(arena, notes,
                    arena_printf(arena,
                                 "the branch %s has moved on the host, but commands have committed "
                                 "to it or packed it, so they still see their own (sbx-ctl apply "
                                 "%s keeps both)",
                                 quote_word(arena, branch), layers->changes.name));
    else if (hides_packed_refs(contested))
        strings_add(
            arena, notes,
            arena_printf(arena,
                         "the host and commands have both packed their branches, as git gc does, "
                         "so commands may miss the host's commits (sbx-ctl apply %s keeps both)",
                         layers->changes.name));
    else if (hides_hosts_checkout(layers, contested))
        strings_add(
            arena, notes,
            arena_printf(
                arena,
                "the host has committed, staged or switched branch, but commands had their own git "
                "index or HEAD as this one began, so a commit here can undo the host's work or "
                "take it along (on the host, sbx-ctl apply %s ends that; so does git reset as a "
                "command of its own, unless the host has staged files or is on another branch)",
                layers->changes.name));
}
