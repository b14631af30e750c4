/* Chooses a sandbox's CPUs, so that many sandboxes do not all take the same ones. */
#include "init/cpus.h"

#include "common/base/clock.h"

#include <sched.h>

static size_t next_usable(const cpu_set_t *usable, size_t cpu)
{
    while (!CPU_ISSET(cpu % CPU_SETSIZE, usable))
        cpu++;
    return cpu % CPU_SETSIZE;
}

static size_t any_usable(const cpu_set_t *usable)
{
    size_t cpu = next_usable(usable, 0);
    for (uint64_t steps = clock_now() % (uint64_t)CPU_COUNT(usable); steps > 0; steps--)
        cpu = next_usable(usable, cpu + 1);
    return cpu;
}

static size_t choose_first(const struct plan *plan, const cpu_set_t *usable)
{
    if (plan->init.spreads_over_cpus)
        return any_usable(usable);
    /* The scheduler has just put init on an idle CPU. */
    int current = sched_getcpu();
    if (current < 0)
        current = 0;
    return next_usable(usable, (size_t)current);
}

/* Returns the set that init runs on from now on. */
static cpu_set_t narrow(const struct plan *plan, const cpu_set_t *usable)
{
    cpu_set_t chosen;
    if (plan->visible_cpus == 0 || plan->visible_cpus >= (unsigned)CPU_COUNT(usable))
        return *usable;
    CPU_ZERO(&chosen);
    size_t cpu = choose_first(plan, usable);
    for (unsigned count = 0; count < plan->visible_cpus; count++) {
        CPU_SET(cpu, &chosen);
        cpu = next_usable(usable, cpu + 1);
    }
    if (sched_setaffinity(0, sizeof chosen, &chosen) < 0)
        return *usable;
    return chosen;
}

/* Such as "0-3,6". */
static const char *list_cpus(struct arena *arena, const cpu_set_t *cpus)
{
    cleanup_buf struct buf list = {0};
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, cpus))
            continue;
        size_t first = cpu;
        while (cpu + 1 < CPU_SETSIZE && CPU_ISSET(cpu + 1, cpus))
            cpu++;
        if (list.length)
            buf_puts(&list, ",");
        buf_printf(&list, "%zu", first);
        if (cpu > first)
            buf_printf(&list, "-%zu", cpu);
    }
    return arena_printf(arena, "%s\n", buf_text(&list));
}

const char *choose_cpus(struct inside *inside)
{
    cpu_set_t usable;
    if (sched_getaffinity(0, sizeof usable, &usable) < 0)
        return NULL;
    cpu_set_t chosen = narrow(inside->plan, &usable);
    return list_cpus(&inside->arena, &chosen);
}
