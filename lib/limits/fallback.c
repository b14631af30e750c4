/*
 * Limits without a cgroup: RLIMIT_NPROC, and a watchdog that weighs and throttles the tree.
 *
 * There is no RLIMIT_AS: Node, Go, the JVM and the sanitizers reserve far more than they touch.
 */
#include "base/clock.h"
#include "base/file.h"
#include "limits/limiter.h"

#include <inttypes.h>
#include <sys/vfs.h>

struct watchdog {
    uint64_t sampled_at;
    int64_t credit; /* CPU time that the tree may still use. */
    struct arena stopped_arena;
    process_list stopped;
    uint64_t victim_started; /* With `victim`: the last kill, whose memory may not be back yet. */
    pid_t victim;
};

/* Without a user namespace, RLIMIT_NPROC counts all of the user's threads. */
static uint64_t threads_of_user(struct limiter *limiter)
{
    cleanup_arena struct arena scratch = {0};
    process_list all = process_all(&scratch);
    uint64_t threads = 0;
    struct stat status;
    each (process, all)
        if (process->pid != limiter->init &&
            stat(arena_printf(&scratch, "/proc/%d", process->pid), &status) == 0 &&
            status.st_uid == limiter->plan->identity.host_uid)
            threads += process->threads;
    return threads;
}

static void show(struct limiter *limiter, const char *target, const char *text)
{
    *vec_push(limiter->arena, &limiter->inside.view) =
        (struct mount){.kind = MOUNT_FILE, .flags = MOUNT_OPTIONAL, .target = target, .text = text};
}

static int configure(struct limiter *limiter, sbx_error **err)
{
    const struct plan *plan = limiter->plan;
    limiter->watchdog = arena_alloc(limiter->arena, sizeof *limiter->watchdog);
    if (!limiter->watchdog)
        return fail_memory(err);
    /* gVisor refuses one process sooner than Linux does. */
    if (plan->limits.pids)
        limiter->inside.process_rlimit =
            limiter_pids(limiter) +
            (plan->shares_host ? threads_of_user(limiter) : plan_in_gvisor(plan));
    /* Node reads these files without checking what file system they are on. */
    if (plan->limits.memory) {
        const char *bytes = arena_printf(limiter->arena, "%" PRIu64 "\n", plan->limits.memory);
        show(limiter, "/sys/fs/cgroup/memory.max", bytes);
        show(limiter, "/sys/fs/cgroup/memory.high", "max\n");
        show(limiter, "/sys/fs/cgroup/memory/memory.limit_in_bytes", bytes);
        show(limiter, "/sys/fs/cgroup/memory/memory.soft_limit_in_bytes", bytes);
    }
    return 0;
}

static uint64_t bytes_in_folders(const struct limiter *limiter)
{
    uint64_t bytes = 0;
    struct statfs space;
    each (folder, limiter->memory_folders)
        if (fstatfs(*folder, &space) == 0)
            bytes += (space.f_blocks - space.f_bfree) * (uint64_t)space.f_bsize;
    return bytes;
}

/*
 * Resident sizes count shared libraries, and pages shared since a fork, many times over. This
 * slower measure does not. Shared memory may or may not lie in the tmpfs mounts.
 */
static uint64_t weigh_exactly(const process_list *tree, uint64_t in_folders)
{
    uint64_t private = 0, shared = 0;
    each (process, *tree) {
        char path[48], text[2048];
        snprintf(path, sizeof path, "/proc/%d/smaps_rollup", process->pid);
        if (file_read_short(AT_FDCWD, path, text, sizeof text) < 0 &&
            (errno == EACCES || (errno == ENOENT && process_alive(process))))
        private += process->resident;
        private += (keyed_number(text, "Pss_Anon:") + keyed_number(text, "SwapPss:")) * KIB;
        shared += keyed_number(text, "Pss_Shmem:") * KIB;
    }
    return private + larger(shared, in_folders);
}

static void kill_largest(struct limiter *limiter, const process_list *tree)
{
    struct watchdog *dog = limiter->watchdog;
    const struct process_facts *largest = NULL;
    each (process, *tree) {
        if (!process_alive(process))
            continue;
        if (process->pid == dog->victim && process->started == dog->victim_started)
            return;
        if (!largest || process->resident > largest->resident)
            largest = process;
    }
    if (largest) {
        dog->victim = largest->pid;
        dog->victim_started = largest->started;
        process_signal_listed(largest, SIGKILL);
    }
    limiter->usage.oom_kills += largest || !limiter->plan->lasting;
}

static void hold_memory(struct limiter *limiter, const process_list *tree)
{
    uint64_t limit = limiter->plan->limits.memory, in_folders = bytes_in_folders(limiter);
    uint64_t used = in_folders;
    each (process, *tree)
        used += process->resident;
    if (limit && used > limit)
        used = weigh_exactly(tree, in_folders);
    limiter->usage.peak_memory = larger(limiter->usage.peak_memory, used);
    if (limit && used > limit)
        kill_largest(limiter, tree);
}

/* Host uid 0 is exempt from RLIMIT_NPROC, so any excess is killed here, the newest first. */
static void hold_processes(struct limiter *limiter, const process_list *tree)
{
    uint64_t threads = 1, limit = limiter_pids(limiter);
    each (process, *tree) {
        threads += process->threads;
        if (limit && threads > limit)
            process_signal_listed(process, SIGKILL);
    }
    /* One short counts too: a process that was refused a fork has often just exited. */
    limiter->usage.pids_refusals += limit > 3 && threads + 1 >= limit;
}

/* Children go on before their parents, so that no shell sees a job stop. */
static void resume(struct watchdog *dog)
{
    while (dog->stopped.count)
        process_signal_listed(&dog->stopped.items[--dog->stopped.count], SIGCONT);
    arena_free(&dog->stopped_arena);
}

static void hold_cpu(struct limiter *limiter, const process_list *tree, uint64_t spent)
{
    struct watchdog *dog = limiter->watchdog;
    uint64_t quota = limiter_quota(limiter), now = clock_now();
    uint64_t earned = smaller(now - dog->sampled_at, 10 * SECOND) * quota / QUOTA_PERIOD;
    dog->sampled_at = now;
    dog->credit += (int64_t)earned - (int64_t)spent;
    if (dog->credit > (int64_t)quota || !quota)
        dog->credit = (int64_t)quota;
    if (dog->credit >= 0) {
        resume(dog);
        return;
    }
    each (process, *tree)
        if (process_alive(process) && process->state != 'T' && process->state != 't' &&
            process_signal_listed(process, SIGSTOP) == 0)
            *vec_push(&dog->stopped_arena, &dog->stopped) = *process;
}

static void sample(struct limiter *limiter)
{
    cleanup_arena struct arena scratch = {0};
    if (!limiter->init || !limiter->watchdog)
        return;
    process_list tree = {&(struct process_facts){.cpu = limiter->cpu_so_far}, 1};
    if (!limiter->init_alone)
        tree = process_tree(&scratch, limiter->init, plan_in_gvisor(limiter->plan));
    if (!tree.count)
        return;
    uint64_t cpu = 0;
    each (process, tree)
        cpu += process->cpu;
    uint64_t spent = cpu > limiter->usage.cpu ? cpu - limiter->usage.cpu : 0;
    limiter->usage.cpu += spent;

    process_list commands = {tree.items + 1, tree.count - 1};
    limiter->wants_ticks = commands.count > 0;
    hold_memory(limiter, &commands);
    hold_processes(limiter, &commands);
    hold_cpu(limiter, &commands, spent);
}

static void release(struct limiter *limiter)
{
    if (limiter->watchdog)
        resume(limiter->watchdog);
}

const struct limiter_ops fallback_ops = {NULL, configure, NULL, sample, release, NULL, release};
