/* Judges what the layers hold by their limit, between commands. */
#include "caller/history/disk_bound.h"

#include "caller/history/history_bounds.h"
#include "caller/history/kept_contents.h"
#include "common/base/units.h"

uint64_t disk_bound_automatic(const struct layers *layers)
{
    uint64_t free_bytes = history_disk_room(layers);
    if (free_bytes == UINT64_MAX)
        return 0;
    uint64_t room = free_bytes + layers->ledger.totals.layer_bytes + contents_disk_bytes(layers);
    return larger(room / 3 / MIB, 1) * MIB;
}

bool disk_bound_was_passed(const struct layers *layers, uint64_t before)
{
    uint64_t now = layers->ledger.totals.layer_bytes;
    if (!layers->disk_limit || now <= layers->disk_limit)
        return false;
    return before <= layers->disk_limit || now > before + DISK_LIMIT_SLACK;
}

int disk_bound_admit_command(const struct layers *layers, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    uint64_t now = layers->ledger.totals.layer_bytes;
    uint64_t least = now;
    if (!layers->disk_limit)
        return 0;
    for (const struct ledger_group *group = layers->ledger.newest; group; group = group->earlier) {
        if (group->totals.layer_bytes <= layers->disk_limit)
            break;
        least = smaller(least, group->totals.layer_bytes);
    }
    if (now <= least + DISK_LIMIT_SLACK)
        return 0;
    return fail(err, EDQUOT,
                "nothing was run: the changes were over their limit of %s, and have grown again "
                "(undo the last step, apply or discard some of them, or raise --disk-limit)",
                format_size(&arena, layers->disk_limit));
}
