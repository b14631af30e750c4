/* Makes new folders opaque, and hides the new paths that are gone. See new_paths.h. */
#include "caller/history/new_paths.h"

#include "caller/changes/fingerprint.h"
#include "caller/changes/layer.h"
#include "caller/history/catch_up.h"
#include "caller/history/layer_edit.h"
#include "caller/history/layer_ops.h"
#include "caller/history/layers_access.h"

static int make_opaque(struct layers *layers, const char *path, sbx_error **err)
{
    struct layer_entry entry = node_entry(ledger_find(&layers->ledger, path));
    if (!S_ISDIR(entry.mode) || ledger_is_hidden(&layers->ledger, path))
        return 0;
    if (catch_up_begin_edits(layers, err) < 0)
        return -1;
    if (op_set_opaque(layer_of(layers, path)->upper, path, true) < 0) {
        if (edit_lost_race(layers))
            return 0;
        return layers_fail_on("prepare to apply", path, err);
    }
    entry.flags |= ENTRY_OPAQUE | ENTRY_COPY;
    ledger_set_entry(&layers->ledger, path, entry);
    return 0;
}

/* Whether this adds a path that a command has removed or renamed since the layer was frozen. */
static bool adds_what_is_gone(const struct layers *layers, const struct survey *survey,
                              const struct change *change)
{
    struct stat taken, live;
    if (change->before || !change->after)
        return false;
    /* A ref that sbx itself makes was never in the layer. */
    if (layer_look(survey->upper, change->path, &taken) < 0 || !taken.st_mode)
        return false;
    return layer_look(layers->of[LAYER_WORKSPACE].upper, change->path, &live) == 0 && !live.st_mode;
}

/* The host had nothing there, so the removal left no whiteout, and its new file would show. */
static int keep_gone(struct layers *layers, const char *path, sbx_error **err)
{
    if (ledger_is_hidden(&layers->ledger, path))
        return 0;
    if (catch_up_begin_edits(layers, err) < 0)
        return -1;
    if (edit_hide_ahead(layers, path) < 0 && !edit_lost_race(layers))
        return layers_fail_on("keep the removal of", path, err);
    return 0;
}

int new_paths_prepare(struct layers *layers, const struct survey *survey, sbx_error **err)
{
    int result = 0;
    bool is_in_use = layers->of[LAYER_WORKSPACE].merged >= 0;
    if (layers->is_mounted && layers_update(layers, err) < 0)
        return -1;
    each (change, survey->changes) {
        if (result < 0)
            break;
        if (adds_what_is_gone(layers, survey, change))
            result = keep_gone(layers, change->path, err);
        else if (is_in_use && S_ISDIR(change->after) && !change->before)
            result = make_opaque(layers, change->path, err);
    }
    return catch_up_end_edits(layers, GROUP_APPLIED, result, err);
}

/* A failure only leaves it to new_paths_settle. */
void new_paths_check(struct layers *layers, const struct survey *survey,
                     const struct change *change)
{
    if (!layers->is_mounted || !adds_what_is_gone(layers, survey, change))
        return;
    (void)catch_up_end_edits(layers, GROUP_APPLIED, keep_gone(layers, change->path, NULL), NULL);
}

int new_paths_settle(struct layers *layers, const struct survey *survey, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    each (change, survey->changes) {
        struct stat host;
        if (!adds_what_is_gone(layers, survey, change))
            continue;
        if (keep_gone(layers, change->path, err) < 0)
            return -1;
        if (layer_look(survey->lower, change->path, &host) < 0)
            return layers_fail_on("keep the removal of", change->path, err);
        ledger_set_base(&layers->ledger, change->path, fingerprint_of_status(&arena, &host));
    }
    if (arena.failed)
        return fail_memory(err);
    return 0;
}
