/* The steps on a changes folder from before its mount until after it, in their order. */
#include "caller/history/mounted_run.h"

#include "caller/changes/former.h"
#include "caller/changes/run_start.h"
#include "caller/history/catch_up.h"
#include "caller/history/layer_scan.h"
#include "caller/history/layers_access.h"
#include "caller/history/restore.h"

#include <sys/file.h>

/* Closing an inotify instance takes as long as looking at so many entries. */
enum { WATCHED_FROM = 3000 };

static int make_layers(struct layers *layers, const struct run_request *request, sbx_error **err)
{
    if (changes_tidy(&layers->changes) < 0)
        return fail_errno(err, "cannot prepare %s", layers->changes.name);
    each_layer (kind)
        if (request->below[kind] && changes_make_layer(&layers->changes, kind) < 0)
            return fail_errno(err, "cannot prepare %s", layers->changes.name);
    return layers_open_folders(layers, err);
}

int mounted_run_begin(struct mounted_run *run, const struct run_request *request, sbx_error **err)
{
    struct layers *layers = &run->layers;
    changes_close(&layers->changes);
    if (changes_begin_run(&layers->changes, request->folder, request->below, err) < 0)
        return -1;
    if (layers_update(layers, err) < 0)
        return -1;
    if (make_layers(layers, request, err) < 0)
        return -1;
    if (request->will_last || layers->ledger.totals.entries > WATCHED_FROM)
        layer_scan_begin_watching(layers);
    /* This finds nothing new, but tells the watch what other processes have done. */
    if (layers->watch.events >= 0 && step_record(layers, STEP_UNRECORDED, NULL, err) < 0)
        return -1;
    if (catch_up(layers, request->arena, request->notes, err) < 0)
        return -1;
    if (!layers->ledger.totals.in_repositories)
        former_note_no_git_changes(&layers->changes, NULL);
    if (run_start_mark(&layers->changes, layers->ledger.unsaved.length > 0) < 0)
        return fail_errno(err, "cannot write in %s", layers->changes.name);
    return 0;
}

void mounted_run_started(struct mounted_run *run, struct mount_namespaces namespaces)
{
    run->namespaces = namespaces;
    run->layers.is_mounted = true;
    live_mount_announce(&run->layers.changes, namespaces);
    run_start_settle(&run->layers.changes);
    changes_unlock_edits(&run->layers.changes);
}

int mounted_run_lock(struct mounted_run *run, sbx_error **err)
{
    struct layers *layers = &run->layers;
    if (changes_lock_edits(&layers->changes, err) < 0)
        return -1;
    /* A run of one command never gets here, and so does not pay for this. */
    if (layers->is_mounted && !run->has_entered) {
        if (live_mount_enter(layers, run->namespaces) < 0)
            return fail_errno(err, "cannot reach the mount of %s", layers->changes.name);
        run->has_entered = true;
    }
    if (layers_read_ledger(layers, err) < 0)
        return -1;
    return restore_if_cut_short(layers, err);
}

/*
 * The order matters. A file that a process copies up before the refresh may be an old version, so
 * it must be judged by the old marker. One that it copies up later is at least as new as the new.
 */
int mounted_run_refresh(struct mounted_run *run, struct arena *arena, strings *notes,
                        sbx_error **err)
{
    struct layers *layers = &run->layers;
    const struct changes *changes = &layers->changes;
    cleanup_run_renewal struct run_renewal renewal = {0};
    struct recorded_step step;
    if (changes_check_not_applying(changes, err) < 0)
        return -1;
    if (run_start_prepare(changes, &renewal) < 0)
        return fail_errno(err, "cannot read the records in %s", changes->name);
    if (live_mount_refresh(&layers->of[LAYER_WORKSPACE]) < 0)
        return fail_errno(err, "cannot show commands the host's latest saves");
    layer_scan_begin_watching(layers);
    if (step_record(layers, STEP_IN_BACKGROUND, &step, err) < 0)
        return -1;
    if (catch_up(layers, arena, notes, err) < 0)
        return -1;
    if (!layers->ledger.totals.in_repositories)
        former_note_no_git_changes(changes, &renewal.time);
    if (!step.is_unsaved && run_start_renew(changes, &renewal) < 0)
        return fail_errno(err, "cannot write in %s", changes->name);
    return 0;
}

/* The mount lasts for as long as anything holds its namespace, or a descriptor in it. */
static void unmount(struct mounted_run *run)
{
    layers_leave_mount(&run->layers);
    run->has_entered = false;
    fd_close(&run->namespaces.user);
    fd_close(&run->namespaces.mounts);
}

void mounted_run_abandon(struct mounted_run *run)
{
    struct changes *changes = &run->layers.changes;
    unmount(run);
    if (changes->lock >= 0)
        (void)flock(changes->lock, LOCK_UN);
    changes_unlock_edits(changes);
}

static int record_last_step(struct mounted_run *run, const char *label, struct recorded_step *step,
                            sbx_error **err)
{
    struct layers *layers = &run->layers;
    int locked = changes_lock_edits(&layers->changes, err);
    unmount(run);
    if (locked < 0)
        return -1;
    if (layers_read_ledger(layers, err) < 0)
        return -1;
    if (restore_if_cut_short(layers, err) < 0)
        return -1;
    if (step_record(layers, label, step, err) < 0)
        return -1;
    return layers_end_run(layers, err);
}

int mounted_run_end(struct mounted_run *run, const char *label, struct recorded_step *step,
                    sbx_error **err)
{
    int result = record_last_step(run, label, step, err);
    mounted_run_abandon(run);
    return result;
}
