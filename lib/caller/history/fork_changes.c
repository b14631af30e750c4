/* Makes a second changes folder, with the same layers and the same history. */
#include "caller/changes/held.h"
#include "caller/history/layer_copy.h"
#include "caller/history/layer_ops.h"
#include "caller/history/layers_access.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/base/random.h"

#include <sandbox/sandbox.h>

static int copy_folder(int from, int folder, const char *name, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    if (mkdirat(folder, name, 0700) < 0)
        return fail_errno(err, "cannot make %s", name);
    cleanup_fd int to = open_beneath(folder, name, O_PATH | O_DIRECTORY);
    if (to < 0)
        return fail_errno(err, "cannot open %s", name);
    struct layer_copy copy = {.from = from, .to = to, .arena = &arena};
    if (layer_copy(&copy, err) < 0)
        return -1;
    if (copy.too_long.count)
        return fail(err, ENAMETOOLONG, "a path is over 4000 bytes (remove %s first)",
                    quote_word(&arena, copy.too_long.items[0]));
    return 0;
}

/* One that is missing is no failure. A folder is copied with its time, and without its contents. */
static int copy_name(int from, int to, const char *name, sbx_error **err)
{
    struct stat status;
    if (fstatat(from, name, &status, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
        return 0;
    struct layer_entry entry;
    if (op_look(from, name, &entry) < 0 || op_create_copy(to, name, &entry, from, name) < 0)
        return fail_errno(err, "cannot copy %s", name);
    if (utimensat(to, name, (struct timespec[]){status.st_atim, status.st_mtim}, 0) < 0)
        return fail_errno(err, "cannot copy %s", name);
    return 0;
}

static int copy_parts(const struct layers *layers, int to, sbx_error **err)
{
    int from = layers->changes.lock;
    each_layer (kind) {
        int upper = layers->of[kind].upper;
        if (upper >= 0 && copy_folder(upper, to, layer_names(kind).upper, err) < 0)
            return -1;
    }
    cleanup_fd int former = open_beneath(from, CHANGES_FORMER, O_PATH | O_DIRECTORY);
    if (former < 0 && errno != ENOENT)
        return fail_errno(err, "cannot open " CHANGES_FORMER);
    if (former >= 0 && copy_folder(former, to, CHANGES_FORMER, err) < 0)
        return -1;
    /* With the marker, the next use finds what a command wrote while the layers were copied. */
    for (const char *const *name = WORDS(CHANGES_HISTORY, CHANGES_CONTENTS, CHANGES_RUNNING,
                                         layer_names(LAYER_WORKSPACE).lower);
         *name; name++)
        if (copy_name(from, to, *name, err) < 0)
            return -1;
    if (changes_describe(to, layers->changes.below) < 0)
        return fail_errno(err, "cannot write " CHANGES_DESCRIPTION);
    return 0;
}

/* The copies are other inodes. Unless the ledger knows them, each would be read and compared. */
static int adopt_copies(struct layers *fork, sbx_error **err)
{
    each_layer (kind) {
        struct ledger_node *top = ledger_find(&fork->ledger, layer_top(kind));
        each_node (node, top) {
            struct layer_entry known = node_entry(node);
            struct layer_entry copy;
            if (!known.inode)
                continue;
            if (op_look(fork->of[kind].upper, node->path, &copy) < 0)
                return layers_fail_on("look at the copy of", node->path, err);
            known.flags &= ~(unsigned)ENTRY_LINKED;
            known.inode = copy.inode;
            known.changed = copy.changed;
            ledger_set_entry(&fork->ledger, node->path, known);
        }
    }
    int unsaved = layers_commit(fork, GROUP_ADJUSTMENT, "", 0, err);
    if (unsaved > 0)
        return fail(err, ENOSPC, "the disk is full");
    return unsaved;
}

static int fill(const struct layers *layers, const char *folder, sbx_error **err)
{
    cleanup_layers struct layers fork = LAYERS_NONE;
    cleanup_fd int to = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (to < 0)
        return fail_errno(err, "cannot open it");
    if (layers->ledger.unsaved.length)
        return fail(err, ENOSPC, "the disk that holds %s is full", layers->changes.name);
    if (copy_parts(layers, to, err) < 0)
        return -1;
    if (changes_open(&fork.changes, folder, err) < 0)
        return -1;
    if (layers_open_folders(&fork, err) < 0 || layers_read_ledger(&fork, err) < 0)
        return -1;
    return adopt_copies(&fork, err);
}

static int check_place(struct arena *arena, const struct layers *layers, const char *target,
                       sbx_error **err)
{
    strings names = {0};
    const char *own = path_real(arena, path_through_fd(arena, layers->changes.lock));
    for (const char *const *other =
             WORDS(text_or(own, "/"), text_or(layers->changes.workspace, own));
         *other; other++)
        if (paths_overlap(target, *other))
            return fail(err, EINVAL, "it overlaps %s (give a folder outside that)",
                        quote_word(arena, *other));
    if (dir_names(arena, AT_FDCWD, target, &names) < 0 && errno != ENOENT)
        return fail_errno(err, "cannot read it");
    if (names.count)
        return fail(err, ENOTEMPTY, "it is not empty (give a new folder)");
    if (make_folders(path_parent(arena, target), 0700) < 0)
        return fail_errno(err, "cannot make its folder");
    return held_forget(target, err);
}

/* It is filled under another name, so that a kill leaves no half of a changes folder. */
static int fork_into(struct arena *arena, const struct layers *layers, const char *folder,
                     sbx_error **err)
{
    char token[9];
    const char *here = text_or(path_real(arena, "."), "/");
    const char *target = path_real_so_far(arena, path_clean(arena, here, folder));
    if (random_token(token, sizeof token) < 0)
        return fail_errno(err, "cannot name a folder");
    const char *unfinished = arena_printf(arena, "%s.%s.tmp", target, token);
    if (arena->failed)
        return fail_memory(err);
    if (check_place(arena, layers, target, err) < 0)
        return -1;
    if (mkdir(unfinished, 0700) < 0)
        return fail_errno(err, "cannot make a folder beside it");
    int result = fill(layers, unfinished, err);
    if (result == 0 && rename(unfinished, target) < 0)
        result = fail_errno(err, "cannot give the copy its name");
    if (result < 0)
        (void)remove_tree(AT_FDCWD, unfinished);
    return result;
}

int sbx_changes_fork(const char *folder, const char *new_folder, sbx_error **err)
{
    cleanup_layers struct layers layers = LAYERS_NONE;
    cleanup_arena struct arena arena = {0};
    if (layers_open(&layers, folder, "fork", err) < 0)
        return -1;
    if (changes_check_not_applying(&layers.changes, err) < 0)
        return -1;
    if (fork_into(&arena, &layers, new_folder, err) < 0)
        return fail_context(err, "cannot fork into %s", quote_word(&arena, new_folder));
    return 0;
}
