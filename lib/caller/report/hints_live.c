/* Gives the line that widens a live sandbox or server by what the other hints have proposed. */
#include "caller/report/hinter.h"
#include "caller/report/report.h"
#include "common/base/units.h"

enum { HOSTS_PROPOSED = 3 };

static void propose_hosts(const struct hinter *hinter, strings *proposed)
{
    each (violation, hinter->result->violations) {
        const char *host = violation_host_to_allow(hinter->arena, violation);
        if (!host || proposed->count == HOSTS_PROPOSED)
            continue;
        /* The brackets around an IPv6 address are a pattern to a shell. */
        const char *quote = *host == '[' ? "'" : "";
        strings_add_once(hinter->arena, proposed,
                         arena_printf(hinter->arena, "--allow-host %s%s%s", quote, host, quote));
    }
}

static void propose_limits(const struct hinter *hinter, strings *proposed)
{
    struct arena *arena = hinter->arena;
    const struct limits *limits = &hinter->plan->limits;
    struct limits doubled = {.memory = 2 * limits->memory, .pids = 2 * limits->pids};
    if (!hinter->evidence->is_served && !hinter->plan->takes_limits)
        return;
    if (!hinter->evidence->is_served)
        doubled = limits_raised(*limits, doubled, hinter->plan->placement.enforcement);
    unsigned hit = hinter->result->limits_hit;
    bool lacks_memory = hinter->result->outcome == SBX_OOM || (hit & SBX_LIMIT_MEMORY);
    if (lacks_memory && doubled.memory > limits->memory)
        strings_add(arena, proposed,
                    arena_printf(arena, "--memory %s", format_size(arena, doubled.memory)));
    if ((hit & SBX_LIMIT_PIDS) && doubled.pids > limits->pids)
        strings_add(arena, proposed,
                    arena_printf(arena, "--pids-limit %llu", (unsigned long long)doubled.pids));
}

void hint_grant(const struct hinter *hinter)
{
    const struct plan *plan = hinter->plan;
    const struct evidence *evidence = hinter->evidence;
    strings proposed = {0};
    if (!evidence->live_name)
        return;
    /* A server makes new sandboxes, which can take anything. */
    if (evidence->is_served || plan->takes_hosts)
        propose_hosts(hinter, &proposed);
    propose_limits(hinter, &proposed);
    if (evidence->is_served) {
        each (option, *hinter->grants)
            strings_add(hinter->arena, &proposed, *option);
    }
    if (!proposed.count)
        return;
    const char *line = evidence->live_name;
    each (option, proposed)
        line = arena_printf(hinter->arena, "%s %s", line, *option);
    add_hint(hinter, "to allow that with no restart, the user can run: sbx-ctl allow %s", line);
}
