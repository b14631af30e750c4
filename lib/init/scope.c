/* Marks and kills the processes of one command. */
#include "init/scope.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/proc.h"

#include <sys/resource.h>

/* The limits that may carry the mark, in the order in which they are tried. */
static const __rlimit_resource_t carriers[] = {RLIMIT_LOCKS, RLIMIT_RSS};

/* A hard limit can only be lowered, so marks count down from the caller's own. */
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

/* Root without CAP_SYS_RESOURCE may not ask for another user's limits, but may read them. */
static int read_hard_locks_limit(pid_t pid, rlim_t *hard)
{
    static const char label[] = "Max file locks";
    char path[32];
    char text[2048];
    snprintf(path, sizeof path, "/proc/%d/limits", pid);
    if (file_read_short(AT_FDCWD, path, text, sizeof text) < 0)
        return -1;
    const char *at = strstr(text, label);
    if (!at)
        return -1;
    /* The soft limit comes first. */
    at += strlen(label);
    at += strspn(at, " ");
    at += strcspn(at, " ");
    char *end;
    *hard = strtoull(at, &end, 10);
    if (end == at)
        return -1;
    return 0;
}

static int get_hard_limit(pid_t pid, __rlimit_resource_t carrier, rlim_t *hard)
{
    struct rlimit limit;
    if (prlimit(pid, carrier, NULL, &limit) == 0) {
        *hard = limit.rlim_max;
        return 0;
    }
    if (errno == EPERM && carrier == RLIMIT_LOCKS)
        return read_hard_locks_limit(pid, hard);
    return -1;
}

uint32_t scope_of(pid_t pid)
{
    for (size_t i = 0; i < COUNT(carriers); i++) {
        rlim_t unmarked = mark_for(carriers[i], 0);
        rlim_t hard;
        if (get_hard_limit(pid, carriers[i], &hard) < 0)
            continue;
        if (hard < unmarked)
            return (uint32_t)smaller(unmarked - hard, UINT32_MAX);
    }
    return 0;
}

/* Returns whether it found a process to kill. */
static bool kill_round(const struct plan *plan, uint32_t id)
{
    cleanup_arena struct arena arena = {0};
    process_list tree = process_tree(&arena, getpid(), plan->kernel.lacks_subreapers);
    bool found = false;
    /* The first is the caller itself. */
    for (size_t i = 1; i < tree.count; i++) {
        const struct process_facts *process = &tree.items[i];
        if (!process_alive(process))
            continue;
        if (id != 0 && scope_of(process->pid) != id)
            continue;
        if (process_signal_listed(process, SIGKILL) == 0)
            found = true;
    }
    return found;
}

/*
 * Nothing is reaped meanwhile: the dead keep their places under the process limit, so a fork bomb
 * runs out of room. A process that changes parents can slip past one round, hence two clean ones.
 */
void scope_kill(const struct plan *plan, uint32_t id)
{
    int clean_rounds = 0;
    while (clean_rounds < 2) {
        if (kill_round(plan, id)) {
            clean_rounds = 0;
            clock_sleep(MILLISECOND / 4);
        } else {
            clean_rounds++;
        }
    }
}
