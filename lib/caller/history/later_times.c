/* Gives new times to the files that commands wrote during an `apply`. See later_times.h. */
#include "caller/history/later_times.h"

#include "caller/changes/file_clock.h"
#include "caller/changes/file_times.h"
#include "caller/changes/git_folder.h"
#include "caller/history/catch_up.h"
#include "caller/history/layer_edit.h"
#include "caller/history/layer_ops.h"
#include "caller/history/layers_access.h"

struct later_files {
    strings paths;
    file_times times;
};

static struct later_files list_later(struct arena *arena, const struct ledger *ledger,
                                     const struct timespec *since)
{
    struct later_files files = {0};
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    each_node (node, ledger->workspace) {
        struct layer_entry entry = node_entry(node);
        struct timespec modified = {entry.modified_seconds, entry.modified_nanoseconds};
        if (!S_ISREG(entry.mode) || !entry_is_pending(&entry) || git_folder_rest(node->path))
            continue;
        if (file_clock_is_later(since, &modified) || file_clock_is_later(&modified, &now))
            continue;
        *vec_push(arena, &files.times) = (struct file_time){files.paths.count, modified};
        *vec_push(arena, &files.paths) = node->path;
    }
    return files;
}

int later_times_move(struct layers *layers, const struct timespec *since, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct later_files files = list_later(&arena, &layers->ledger, since);
    if (arena.failed)
        return fail_memory(err);
    if (!files.paths.count)
        return 0;
    if (catch_up_begin_edits(layers, err) < 0)
        return -1;
    file_times_renew(&files.times);
    each (file, files.times) {
        const char *path = files.paths.items[file->index];
        if (op_set_time(layer_of(layers, path)->upper, path, file->modified) < 0 &&
            !edit_lost_race(layers))
            return layers_fail_on("give a new time to", path, err);
    }
    /* A command may be writing these, so the ledger learns of them by a scan, as after `touch`. */
    layers->ledger.may_lag = true;
    return layers_update(layers, err);
}
