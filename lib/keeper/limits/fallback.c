/*
 * Limits without a cgroup: RLIMIT_NPROC, and a watchdog that samples the sandbox's processes, and
 * kills or stops them.
 *
 * There is no RLIMIT_AS: Node, Go, the JVM and the sanitizers reserve far more than they touch.
 */
#include "common/base/clock.h"
#include "common/base/file.h"
#include "keeper/limits/fallback_view.h"
#include "keeper/limits/limiter.h"
#include "keeper/limits/memory_use.h"

/* A search of all descriptors is slow, so searches start this many times their length apart. */
enum { FILE_SEARCH_SPACING = 50 };

struct watchdog {
    uint64_t sampled_at;
    int64_t credit; /* CPU time that the tree may still use. */
    struct arena stopped_arena;
    process_list stopped;
    /* The process that was killed last, whose memory may not be free yet. */
    pid_t victim;
    uint64_t victim_started;
    uint64_t in_open_files; /* Bytes in memory files, by the last search. */
    uint64_t next_file_search;
};

static bool belongs_to(pid_t pid, uid_t user)
{
    char path[32];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d", pid);
    if (stat(path, &status) < 0)
        return false;
    return status.st_uid == user;
}

/* The threads of the user's other processes. */
static uint64_t threads_of_user(const struct limiter *limiter)
{
    cleanup_arena struct arena scratch = {0};
    process_list all = process_all(&scratch);
    uint64_t threads = 0;
    each (process, all) {
        if (process->pid == limiter->init)
            continue;
        if (belongs_to(process->pid, limiter->plan->identity.host_uid))
            threads += process->threads;
    }
    return threads;
}

/* Without a user namespace, RLIMIT_NPROC counts all of the user's threads. */
static uint64_t process_rlimit(const struct limiter *limiter)
{
    if (limiter->plan->keeper.counts_users_threads)
        return limiter_pids(limiter) + threads_of_user(limiter);
    return limiter_pids(limiter) + limiter->plan->kernel.processes_withheld;
}

static int configure(struct limiter *limiter, sbx_error **err)
{
    limiter->watchdog = arena_alloc(limiter->arena, sizeof *limiter->watchdog);
    if (!limiter->watchdog)
        return fail_memory(err);
    if (limiter->plan->limits.pids)
        limiter->inside.process_rlimit = process_rlimit(limiter);
    if (limiter->plan->limits.memory)
        fallback_show_memory_limit(limiter);
    return 0;
}

/* Kills nothing while the last victim still lives, since its memory is about to be freed. */
static void kill_largest(struct limiter *limiter, const process_list *tree)
{
    struct watchdog *watchdog = limiter->watchdog;
    const struct process_facts *largest = NULL;
    each (process, *tree) {
        if (!process_alive(process))
            continue;
        if (process->pid == watchdog->victim && process->started == watchdog->victim_started)
            return;
        if (!largest || process->resident > largest->resident)
            largest = process;
    }
    if (largest) {
        watchdog->victim = largest->pid;
        watchdog->victim_started = largest->started;
        process_signal_listed(largest, SIGKILL);
    }
    /* Files alone can exceed the limit. That ends a sandbox which does not survive such a kill. */
    if (largest || !limiter->plan->keeper.survives_oom)
        limiter->usage.oom_kills++;
}

static void search_open_files(struct watchdog *watchdog, const process_list *tree)
{
    uint64_t start = clock_now();
    watchdog->in_open_files = memory_in_open_files(tree);
    watchdog->next_file_search = start + (clock_now() - start) * FILE_SEARCH_SPACING;
}

static bool is_search_due(const struct watchdog *watchdog, const process_list *tree)
{
    /* With no process left the search costs nothing, and drops the old figure. */
    if (!tree->count)
        return true;
    return clock_now() >= watchdog->next_file_search;
}

static void enforce_memory(struct limiter *limiter, const process_list *tree)
{
    struct watchdog *watchdog = limiter->watchdog;
    uint64_t limit = UINT64_MAX;
    if (limiter->plan->limits.memory)
        limit = limiter->plan->limits.memory + limiter->memory_reserve;
    uint64_t in_folders = limiter_memory_in_folders(limiter);
    uint64_t used = in_folders + memory_resident(tree);
    /* An old search must not be the reason for a kill. */
    bool files_may_decide = watchdog->in_open_files && used + watchdog->in_open_files > limit;
    if (files_may_decide || is_search_due(watchdog, tree))
        search_open_files(watchdog, tree);
    used += watchdog->in_open_files;
    if (used > limit)
        used = memory_exact(tree, in_folders + watchdog->in_open_files);
    limiter->usage.peak_memory = larger(limiter->usage.peak_memory, used);
    if (used > limit)
        kill_largest(limiter, tree);
}

/* Host uid 0 is exempt from RLIMIT_NPROC, so any excess is killed here, the newest first. */
static void enforce_processes(struct limiter *limiter, const process_list *tree)
{
    uint64_t limit = limiter_pids(limiter);
    if (!limit)
        return;
    uint64_t threads = 1; /* Init's. */
    each (process, *tree) {
        threads += process->threads;
        if (threads > limit)
            process_signal_listed(process, SIGKILL);
    }
    /*
     * One thread below the limit counts too: a process that was refused a fork has often just
     * exited. With a limit of three or less, init and any command would count.
     */
    if (limit > 3 && threads + 1 >= limit)
        limiter->usage.pids_refusals++;
}

/* A process that is stopped cannot take the SIGTSTP of Ctrl-Z, which stays pending. */
static bool awaits_suspension(const struct process_facts *process)
{
    static const char key[] = "\nShdPnd:";
    char path[32];
    char status[4096];
    snprintf(path, sizeof path, "/proc/%d/status", process->pid);
    if (file_read_short(AT_FDCWD, path, status, sizeof status) < 0)
        return false;
    const char *line = strstr(status, key);
    if (!line)
        return false;
    uint64_t pending = strtoull(line + strlen(key), NULL, 16);
    return pending & (UINT64_C(1) << (SIGTSTP - 1));
}

/* SIGCONT discards a pending SIGTSTP, so that is sent again. */
static void let_go_on(const struct process_facts *process)
{
    bool suspends = awaits_suspension(process);
    process_signal_listed(process, SIGCONT);
    if (suspends)
        process_signal_listed(process, SIGTSTP);
}

/* Children go on before their parents, so that no shell sees a job stop. */
static void resume(struct watchdog *watchdog)
{
    process_list *stopped = &watchdog->stopped;
    while (stopped->count) {
        stopped->count--;
        let_go_on(&stopped->items[stopped->count]);
    }
    arena_free(&watchdog->stopped_arena);
}

static bool is_stopped(const struct process_facts *process)
{
    return process->state == 'T' || process->state == 't';
}

/*
 * Linux sends SIGHUP to a stopped job whose parent exits, and SIGSTOP does not hold a parent that
 * has begun to exit. The parent has been sent its SIGSTOP, so it is read afresh.
 */
static bool would_be_hung_up(const struct process_facts *process)
{
    struct process_facts parent;
    if (process_read(process->parent, &parent) < 0)
        return false;
    if (is_stopped(&parent))
        return false;
    /* An exiting process lets go of its memory first. */
    if (!parent.resident)
        return true;
    /* In vfork, a parent cannot stop until its child goes on. */
    if (parent.state == 'D')
        return false;
    bool same_session = getsid(process->pid) == getsid(parent.pid);
    return same_session && getpgid(process->pid) != getpgid(parent.pid);
}

static bool is_listed(const process_list *list, pid_t pid)
{
    each (process, *list)
        if (process->pid == pid)
            return true;
    return false;
}

/* Parents come before their children. What is unsafe to stop now is left to the next sample. */
static void stop_tree(struct watchdog *watchdog, const process_list *tree)
{
    cleanup_arena struct arena scratch = {0};
    process_list later = {0};
    each (process, *tree) {
        if (!process_alive(process) || is_stopped(process))
            continue;
        if (is_listed(&later, process->parent) || would_be_hung_up(process))
            *vec_push(&scratch, &later) = *process;
        else if (process_signal_listed(process, SIGSTOP) == 0)
            *vec_push(&watchdog->stopped_arena, &watchdog->stopped) = *process;
    }
}

/* The tree earns CPU time at the rate of the quota, and is stopped while it has spent more. */
static void enforce_cpu(struct limiter *limiter, const process_list *tree, uint64_t spent)
{
    struct watchdog *watchdog = limiter->watchdog;
    uint64_t quota = limiter_quota(limiter);
    uint64_t now = clock_now();
    uint64_t earned = smaller(now - watchdog->sampled_at, 10 * SECOND) * quota / QUOTA_PERIOD;
    watchdog->sampled_at = now;
    watchdog->credit += (int64_t)earned - (int64_t)spent;
    if (watchdog->credit > (int64_t)quota || !quota)
        watchdog->credit = (int64_t)quota;
    if (watchdog->credit < 0 || watchdog->stopped.count)
        limiter->throttled_at = now;
    if (watchdog->credit >= 0)
        resume(watchdog);
    else
        stop_tree(watchdog, tree);
}

static void sample(struct limiter *limiter)
{
    cleanup_arena struct arena scratch = {0};
    if (!limiter->init || !limiter->watchdog)
        return;
    process_list tree = limiter_processes(limiter, &scratch);
    if (!tree.count)
        return;
    cpu_accounts_update(&limiter->accounts, &tree);
    uint64_t spent = limiter->accounts.all.total - limiter->usage.cpu;
    limiter->usage.cpu += spent;

    /* The first process is init, which is neither killed nor stopped. */
    process_list commands = {tree.items + 1, tree.count - 1};
    limiter->wants_ticks = commands.count > 0;
    enforce_memory(limiter, &commands);
    enforce_processes(limiter, &commands);
    enforce_cpu(limiter, &commands, spent);
}

static void release(struct limiter *limiter)
{
    if (limiter->watchdog)
        resume(limiter->watchdog);
}

const struct limiter_ops fallback_ops = {
    .configure = configure,
    .sample = sample,
    .set_quota = release,
    .destroy = release,
};
