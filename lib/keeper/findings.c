/* Turns a result's findings into notes for the user. */
#include "common/base/quote.h"
#include "common/base/units.h"
#include "keeper/keeper.h"

#include <inttypes.h>

static const struct folder_use *find_use(const struct findings *findings, const char *target)
{
    each (use, findings->folders)
        if (equal(use->target, target))
            return use;
    return NULL;
}

/*
 * Such as "/home/sandbox (440m) and /tmp (64m)". A guest may have sent the findings, so only names
 * from the plan are printed.
 */
static const char *name_folders(const struct plan *plan, struct arena *arena,
                                const struct findings *findings)
{
    const char *names = "";
    const char *separator = "";
    each (mount, plan->mounts) {
        const struct folder_use *use = find_use(findings, mount->target);
        if (!use || !mount_in_memory(mount))
            continue;
        names = arena_printf(arena, "%s%s%s (%" PRIu64 "m)", names, separator,
                             quote_word(arena, mount->target), use->bytes / MIB);
        separator = " and ";
    }
    return names;
}

void findings_explain(const struct plan *plan, struct arena *arena, struct result *result)
{
    const struct findings *findings = &result->findings;
    if (findings->flags & FOUND_BACKGROUND_KILLED)
        strings_add(arena, &result->notes,
                    "what an earlier command left running in the background was killed: it had "
                    "used up that command's CPU time (raise it with --cpu-time)");
    if (findings->flags & FOUND_LEFTOVERS_KILLED)
        strings_add(arena, &result->notes,
                    "processes that the command left at work were killed with its sandbox (end "
                    "the command with `wait`, or use a session)");
    if (findings->flags & FOUND_STRAY_FILES)
        strings_add(
            arena, &result->notes,
            "what the command wrote beside the workspace or in the home is not on the host, and is "
            "thrown away with the sandbox (keep it inside the workspace, or mount a folder "
            "for it with -v)");
    if (findings->flags & FOUND_RELAY_LOST)
        strings_add(arena, &result->notes,
                    "the network is closed, because the sandbox's relay died: lookups, connections "
                    "and published ports fail (start a new sandbox or session)");
    else if (findings->flags & FOUND_RELAY_LATE)
        strings_add(arena, &result->notes,
                    "the sandbox's network relay did not answer in time, so blocked hosts and "
                    "connections may be missing from this report");
    const char *folders = name_folders(plan, arena, findings);
    if (!*folders)
        return;
    if (findings->flags & FOUND_FOLDERS_FROZEN)
        *vec_push(arena, &result->notes) = arena_printf(
            arena,
            "files in %s fill the session's memory; until some are removed, commands have about %s "
            "and no folder in memory can grow (remove files, or raise --memory)",
            folders, format_size(arena, MEMORY_RESERVE));
    else
        *vec_push(arena, &result->notes) = arena_printf(
            arena, "files in %s count as memory (keep large files in a --workspace)", folders);
}
