/* Marks and kills the processes of one command. */
#include "inside/scope.h"

#include "base/clock.h"
#include "base/process.h"

#include <sys/resource.h>

static const __rlimit_resource_t carriers[] = {RLIMIT_LOCKS, RLIMIT_RSS};

static rlim_t mark_for(__rlimit_resource_t carrier, uint32_t id)
{
    struct rlimit own = {0};
    getrlimit(carrier, &own);
    return smaller(own.rlim_max, UINT64_C(1) << 40) - id;
}

int scope_mark(uint32_t id)
{
    for (size_t i = 0; i < COUNT(carriers); i++) {
        rlim_t mark = mark_for(carriers[i], id);
        if (setrlimit(carriers[i], &(struct rlimit){mark, mark}) == 0)
            return 0;
    }
    return -1;
}

bool scope_holds(uint32_t id, pid_t pid)
{
    struct rlimit limit;
    for (size_t i = 0; i < COUNT(carriers); i++)
        if (prlimit(pid, carriers[i], NULL, &limit) == 0 &&
            limit.rlim_max == mark_for(carriers[i], id))
            return true;
    return false;
}

static bool kill_round(const struct plan *plan, uint32_t id)
{
    cleanup_arena struct arena arena = {0};
    process_list tree = process_tree(&arena, getpid(), plan_in_gvisor(plan));
    bool found = false;
    for (size_t i = 1; i < tree.count; i++) {
        const struct process_facts *process = &tree.items[i];
        if (process_alive(process) && (id == 0 || scope_holds(id, process->pid)))
            found |= process_signal_listed(process, SIGKILL) == 0;
    }
    return found;
}

/*
 * Nothing is reaped meanwhile: the dead keep their places under the process limit, so a fork bomb
 * runs out of room. A process that changes parents can slip past one round, hence two clean ones.
 */
void scope_kill(const struct plan *plan, uint32_t id)
{
    for (int clean = 0; clean < 2;) {
        clean = kill_round(plan, id) ? 0 : clean + 1;
        if (!clean)
            clock_sleep(MILLISECOND / 4);
    }
}
