/* Judges what the layers hold by their limit, between commands. */
#include "caller/history/disk_bound.h"

#include "caller/history/history_bounds.h"
#include "caller/history/kept_contents.h"
#include "common/base/quote.h"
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

/* The file that takes over half of all the room, or NULL. */
static const char *find_main_file(const struct ledger *ledger)
{
    each_layer (kind)
        each_node (node, ledger_find(ledger, layer_top(kind)))
            if (node_entry(node).disk_bytes > ledger->totals.layer_bytes / 2)
                return node->path;
    return NULL;
}

const char *disk_bound_explain(const struct layers *layers, struct arena *arena, bool was_step)
{
    uint64_t mebibytes = (layers->ledger.totals.layer_bytes + MIB - 1) / MIB;
    const char *main_file = find_main_file(&layers->ledger);
    const char *where = "";
    const char *advice = "remove files or undo this step, or raise --disk-limit";
    if (main_file)
        where = arena_printf(arena, ", mostly in %s", quote_word(arena, main_file));
    if (!was_step)
        advice =
            "this command made no step, but a file is copied even if it is only touched, as git "
            "does to its packs: raise --disk-limit";
    return arena_printf(arena, "the changes went past their limit of %s, and now hold %s%s (%s)",
                        format_size(arena, layers->disk_limit), format_size(arena, mebibytes * MIB),
                        where, advice);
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
