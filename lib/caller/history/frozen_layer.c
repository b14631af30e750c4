/* Makes, checks and removes the folder `frozen`. Its lock says that an `apply` still needs it. */
#include "caller/history/frozen_layer.h"

#include "caller/changes/git_folder.h"
#include "caller/changes/layer.h"
#include "caller/history/layer_copy.h"
#include "common/base/file.h"
#include "common/git/git_index.h"

#include <sys/file.h>
#include <time.h>

static int open_locked(int folder)
{
    cleanup_fd int fd = open_beneath(folder, CHANGES_FROZEN, O_RDONLY | O_DIRECTORY);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0)
        return -1;
    return fd_take(&fd);
}

int frozen_layer_make(struct frozen_layer *frozen, const struct layers *layers,
                      const struct selection *selection, sbx_error **err)
{
    const struct changes *changes = &layers->changes;
    int upper = layers->of[LAYER_WORKSPACE].upper;
    if (upper < 0)
        return 0;
    cleanup_fd int earlier = open_locked(changes->lock);
    if (earlier < 0 && errno == EWOULDBLOCK)
        return fail(err, EBUSY, "another apply of %s is waiting for an answer (give it one)",
                    changes->name);
    if (remove_tree(changes->lock, CHANGES_FROZEN) < 0 ||
        mkdirat(changes->lock, CHANGES_FROZEN, 0700) < 0)
        return fail_errno(err, "cannot make %s/" CHANGES_FROZEN, changes->name);
    frozen->folder = open_locked(changes->lock);
    if (frozen->folder < 0)
        return fail_errno(err, "cannot lock %s/" CHANGES_FROZEN, changes->name);
    clock_gettime(CLOCK_REALTIME_COARSE, &frozen->time);
    frozen->step = ledger_last_step(&layers->ledger);
    for (const struct ledger_group *group = layers->ledger.newest;
         group && group->step == frozen->step; group = group->earlier)
        frozen->groups_in_step++;
    struct layer_copy copy = {
        .from = upper, .to = frozen->folder, .selection = *selection, .arena = &frozen->arena};
    if (layer_copy(&copy, err) < 0)
        return fail_advice(err, "while sandboxes may run, apply needs room for a copy of what it "
                                "takes; with --yes and no sandbox it does not");
    frozen->too_long = copy.too_long;
    return 0;
}

bool frozen_layer_exists(const struct frozen_layer *frozen)
{
    struct stat status;
    return frozen->folder >= 0 && fstat(frozen->folder, &status) == 0 && status.st_nlink > 0;
}

static const struct ledger_group *first_group_since(const struct frozen_layer *frozen,
                                                    const struct ledger *ledger)
{
    const struct ledger_group *group = ledger->oldest;
    while (group && group->step < frozen->step)
        group = group->later;
    for (size_t i = 0; i < frozen->groups_in_step && group && group->step == frozen->step; i++)
        group = group->later;
    return group;
}

static int read_index(int upper, int lower, const char *path, struct buf *index)
{
    if (layer_read(upper, path, S_IFREG, index, INDEX_SIZE_MAX) == 0)
        return 0;
    return layer_read(lower, path, S_IFREG, index, INDEX_SIZE_MAX);
}

/* `git status` takes a lock and rewrites the index, and that is no work. */
static bool is_work_in_git(const struct frozen_layer *frozen, const struct layers *layers,
                           const struct ledger_record *record)
{
    const struct layer *layer = &layers->of[LAYER_WORKSPACE];
    const char *path = record->node->path;
    cleanup_buf struct buf then = {0};
    cleanup_buf struct buf now = {0};
    if (layer_kind_of(path) != LAYER_WORKSPACE || !git_folder_rest(path))
        return false;
    if (git_folder_is_lock(path) || S_ISDIR(record->entry.mode))
        return false;
    if (!git_folder_is_index(path))
        return true;
    if (read_index(frozen->folder, layer->lower, path, &then) < 0 ||
        read_index(layer->upper, layer->lower, path, &now) < 0)
        return true;
    return !git_index_stages_same(&then, &now);
}

static int fail_for_edit(sbx_error **err)
{
    return fail(err, EAGAIN,
                "an undo, a discard or another apply has come in between, so nothing was applied "
                "(apply again)");
}

int frozen_layer_check(const struct frozen_layer *frozen, const struct layers *layers, bool has_git,
                       sbx_error **err)
{
    if (!frozen_layer_exists(frozen))
        return fail_for_edit(err);
    for (const struct ledger_group *group = first_group_since(frozen, &layers->ledger); group;
         group = group->later) {
        if (group->kind == GROUP_RESTORE || group->kind == GROUP_APPLIED)
            return fail_for_edit(err);
        if (!has_git || !group_is_step(group))
            continue;
        for (const struct ledger_record *record = group->first; record; record = record->next)
            if (is_work_in_git(frozen, layers, record))
                return fail(err, EAGAIN,
                            "a command has used git meanwhile, and a repository is applied whole, "
                            "so nothing was applied (apply again)");
    }
    return 0;
}

void frozen_layer_remove(struct frozen_layer *frozen, const struct layers *layers)
{
    if (frozen_layer_exists(frozen))
        (void)remove_tree(layers->changes.lock, CHANGES_FROZEN);
    fd_close(&frozen->folder);
    arena_free(&frozen->arena);
}
