/* Decides when the oldest steps are merged. A merge that fails is tried again after the next step.
 */
#include "caller/history/history_bounds.h"

#include "caller/changes/former.h"
#include "caller/changes/ledger_file.h"
#include "caller/history/kept_contents.h"

#include <sys/statvfs.h>

/* Of records that have been replaced. Each takes some 250 bytes of a server's memory. */
enum { OLD_RECORDS_MAX = 250000 };

uint64_t history_disk_room(const struct layers *layers)
{
    struct statvfs disk;
    if (fstatvfs(layers->changes.lock, &disk) < 0)
        return 0;
    /* A tmpfs with no size says 0 for both. */
    if (disk.f_blocks == 0)
        return UINT64_MAX;
    return (uint64_t)disk.f_bavail * disk.f_frsize;
}

/* The first group of the newest `count` steps. With 0, it is NULL. */
static const struct ledger_group *start_of_newest(const struct ledger *ledger, size_t count)
{
    const struct ledger_group *start = NULL;
    for (const struct ledger_group *group = ledger->newest; group && count > 0;
         group = group->earlier) {
        start = group;
        if (group_is_step(group))
            count--;
    }
    return start;
}

/* Halving keeps the cost of rewriting the ledger small for each step. Returns whether it merged. */
static bool merge_older_half(struct layers *layers, size_t spared)
{
    struct ledger *ledger = &layers->ledger;
    size_t kept = larger(spared, (ledger->step_count - 1) / 2);
    if (ledger->step_count == 0)
        kept = 0;
    const struct ledger_group *first_kept = start_of_newest(ledger, kept);
    bool has_several = ledger->oldest != first_kept && ledger->oldest->later != first_kept;
    if (!has_several || ledger->open || ledger_merge(ledger, layers->changes.lock, first_kept) < 0)
        return false;
    contents_sweep(layers);
    former_sweep(&layers->changes, ledger);
    return true;
}

static uint64_t minus(uint64_t total, uint64_t part)
{
    return total - smaller(total, part);
}

static uint64_t old_bytes(const struct layers *layers)
{
    return minus(contents_disk_bytes(layers), layers->ledger.totals.kept_bytes);
}

/* Copies never take more than half of what the disk has left, nor more than the disk limit. */
static uint64_t room_to_keep(const struct layers *layers)
{
    uint64_t room = history_disk_room(layers) / 2;
    if (!layers->disk_limit)
        return room;
    return smaller(room, minus(layers->disk_limit, contents_disk_bytes(layers)));
}

uint64_t history_make_room(struct layers *layers, uint64_t wanted)
{
    uint64_t room = room_to_keep(layers);
    /* No step is given up for what would not fit anyway. */
    if (room >= wanted || room + old_bytes(layers) < wanted)
        return room;
    while (room < wanted && merge_older_half(layers, 0))
        room = room_to_keep(layers);
    return room;
}

static bool is_over_bounds(const struct layers *layers)
{
    const struct ledger *ledger = &layers->ledger;
    if (ledger->step_count > HISTORY_STEPS_MAX)
        return true;
    if (minus(ledger->record_count, ledger->node_count) > OLD_RECORDS_MAX)
        return true;
    if (minus(ledger->node_count, ledger->totals.entries) > 4 * OLD_RECORDS_MAX)
        return true;
    return old_bytes(layers) > HISTORY_BYTES_MAX;
}

void history_trim(struct layers *layers)
{
    while (is_over_bounds(layers))
        if (!merge_older_half(layers, 1))
            return;
}
