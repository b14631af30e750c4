/* Opens and closes the descriptors of the layers, and reads and commits their ledger. */
#include "caller/history/layers.h"

#include "caller/changes/ledger_file.h"
#include "common/base/file.h"
#include "common/base/quote.h"

void layers_leave_mount(struct layers *layers)
{
    each_layer (kind) {
        fd_close(&layers->of[kind].merged);
        fd_close(&layers->of[kind].context);
    }
    layers->is_mounted = false;
}

void layers_close(struct layers *layers)
{
    layers_leave_mount(layers);
    each_layer (kind) {
        fd_close(&layers->of[kind].upper);
        fd_close(&layers->of[kind].lower);
    }
    fd_close(&layers->contents);
    layer_watch_stop(&layers->watch);
    ledger_free(&layers->ledger);
    changes_close(&layers->changes);
}

/* What is watched belongs to the folder that was open before. */
static void replace_folder(struct layers *layers, int *kept, int opened)
{
    bool is_same = *kept < 0 && opened < 0;
    if (*kept >= 0 && opened >= 0)
        is_same = fd_same_file(*kept, opened);
    if (!is_same)
        layer_watch_stop(&layers->watch);
    fd_close(kept);
    *kept = opened;
}

static int open_layer(struct layers *layers, enum layer_kind kind, sbx_error **err)
{
    const int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    struct changes *changes = &layers->changes;
    const char *name = layer_names(kind).upper;
    cleanup_fd int upper = -1;
    cleanup_fd int lower = -1;
    if (changes->below[kind]) {
        upper = openat(changes->lock, name, flags);
        if (upper < 0 && errno != ENOENT)
            return fail_errno(err, "cannot open %s/%s", changes->name, name);
    }
    if (upper >= 0) {
        const char *below = quote_word(&changes->arena, changes->below[kind]);
        lower = open(changes->below[kind], flags);
        if (lower < 0 && kind == LAYER_WORKSPACE)
            return changes_fail_to_open_workspace(changes, err);
        /* An image may be removed, and the workspace's changes must still be of use. */
        if (lower < 0 && errno != ENOENT)
            return fail_errno(err, "cannot open the root %s", below);
    }
    replace_folder(layers, &layers->of[kind].upper, fd_take(&upper));
    replace_folder(layers, &layers->of[kind].lower, fd_take(&lower));
    return 0;
}

int layers_open_folders(struct layers *layers, sbx_error **err)
{
    fd_close(&layers->contents);
    each_layer (kind)
        if (open_layer(layers, kind, err) < 0)
            return -1;
    return 0;
}

int layers_read_ledger(struct layers *layers, sbx_error **err)
{
    struct ledger *ledger = &layers->ledger;
    if (ledger_sync(ledger, layers->changes.lock, O_RDWR) < 0)
        return fail_errno(err, "cannot read the records in %s", layers->changes.name);
    /* Whoever was editing the layers has been killed. */
    if (ledger->newest && ledger->newest->kind == GROUP_EDITING)
        ledger->may_lag = true;
    return 0;
}

int layers_commit(struct layers *layers, enum group_kind kind, const char *label,
                  uint64_t change_count, sbx_error **err)
{
    int result = ledger_commit(&layers->ledger, layers->changes.lock, kind, label, change_count);
    if (result < 0)
        return fail_errno(err, "cannot write %s/" CHANGES_HISTORY, layers->changes.name);
    return result;
}

int layers_fail_on(const char *verb, const char *path, sbx_error **err)
{
    int code = errno;
    cleanup_arena struct arena arena = {0};
    const char *name = "the workspace";
    if (*path)
        name = quote_word(&arena, path);
    errno = code;
    return fail_errno(err, "cannot %s %s", verb, name);
}
