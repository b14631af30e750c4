/* Takes a changes folder over for a moment from whoever has it mounted, or was killed with it. */
#include "caller/history/layers_access.h"

#include "caller/changes/held.h"
#include "caller/history/live_mount.h"
#include "caller/history/restore.h"
#include "caller/history/step_record.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/quote.h"

/* A run that is starting or ending has the folder, but no mount. */
#define MOUNT_TIMEOUT (2 * SECOND)

/* Returns 1 if the folder is in use, but its mount cannot be reached. */
static int try_lock(struct layers *layers, sbx_error **err)
{
    struct changes *changes = &layers->changes;
    layers_leave_mount(layers);
    if (changes_lock_edits(changes, err) < 0)
        return -1;
    int in_use = changes_is_in_use(changes);
    if (in_use < 0)
        return fail_errno(err, "cannot lock %s", changes->name);
    if (!in_use)
        return 0;
    if (layers_open_folders(layers, err) < 0)
        return -1;
    if (live_mount_find(layers) == 0)
        return 0;
    changes_unlock_edits(changes);
    return 1;
}

int layers_lock(struct layers *layers, sbx_error **err)
{
    uint64_t deadline = clock_now() + MOUNT_TIMEOUT;
    int result = try_lock(layers, err);
    while (result > 0 && clock_now() < deadline) {
        clock_sleep(10 * MILLISECOND);
        result = try_lock(layers, err);
    }
    if (result <= 0)
        return result;
    return fail(err, EBUSY,
                "the changes in %s are in use by a run that cannot be reached from here, such as "
                "one in a container (end it first)",
                layers->changes.name);
}

int layers_end_run(struct layers *layers, sbx_error **err)
{
    const struct changes *changes = &layers->changes;
    /* On a full disk, doing this before the ledger is written would let it take a mount's room. */
    if (changes_tidy(changes) < 0)
        return fail_errno(err, "cannot tidy %s", changes->name);
    if (layers->ledger.unsaved.length)
        return 0;
    if (unlinkat(changes->lock, CHANGES_RUNNING, 0) < 0 && errno != ENOENT)
        return fail_errno(err, "cannot tidy %s", changes->name);
    return 0;
}

int layers_update(struct layers *layers, sbx_error **err)
{
    struct stat marker;
    bool has_run = fstatat(layers->changes.lock, CHANGES_RUNNING, &marker, 0) == 0;
    if (!has_run && errno != ENOENT)
        return fail_errno(err, "cannot look in %s", layers->changes.name);
    if (layers_open_folders(layers, err) < 0)
        return -1;
    if (layers_read_ledger(layers, err) < 0)
        return -1;
    if (restore_if_cut_short(layers, err) < 0)
        return -1;
    if (!has_run && !layers->ledger.may_lag)
        return 0;
    layers->ledger.may_lag = true;
    if (step_record(layers, layers->is_mounted ? STEP_IN_BACKGROUND : STEP_UNRECORDED, NULL, err) <
        0)
        return -1;
    if (layers->is_mounted)
        return 0;
    return layers_end_run(layers, err);
}

int layers_open(struct layers *layers, const char *folder, const char *verb, sbx_error **err)
{
    cleanup_held struct held held;
    int is_workspace = held_open(&held, folder, err);
    if (is_workspace < 0)
        return -1;
    if (is_workspace)
        return fail(err, EINVAL,
                    "%s is a writable workspace, whose commands write to it directly, so there is "
                    "nothing to %s (give the folder of --changes, with --workspace DIR:cow)",
                    quote_word(&held.arena, folder), verb);
    if (changes_open(&layers->changes, folder, err) < 0)
        return -1;
    if (layers_lock(layers, err) < 0)
        return -1;
    return layers_update(layers, err);
}
