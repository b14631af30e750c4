/* Reads /proc. */
#include "common/base/proc.h"

#include "common/base/clock.h"
#include "common/base/file.h"

#include <sched.h>
#include <sys/wait.h>

void process_reap(int pidfd)
{
    enum { BY_PIDFD = 3 }; /* P_PIDFD, which glibc has only from 2.36 on. */
    siginfo_t info;
    while (waitid((idtype_t)BY_PIDFD, (id_t)pidfd, &info, WEXITED | __WALL) < 0 && errno == EINTR)
        continue;
}

void process_send_away(pid_t child)
{
    cpu_set_t usable, others;
    int here = sched_getcpu();
    if (here < 0 || sched_getaffinity(0, sizeof usable, &usable) < 0 || CPU_COUNT(&usable) < 2)
        return;
    others = usable;
    CPU_CLR((size_t)here, &others);
    if (sched_setaffinity(child, sizeof others, &others) == 0)
        (void)sched_setaffinity(child, sizeof usable, &usable);
}

void signals_reset(void)
{
    sigset_t none;
    for (int number = 1; number < NSIG; number++)
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static uint64_t from_ticks(uint64_t ticks)
{
    return ticks * SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
}

static int read_stat(const char *path, struct process_facts *facts)
{
    /* Field numbers from proc(5). */
    enum {
        PARENT = 4,
        UTIME = 14,
        STIME,
        CUTIME,
        CSTIME,
        THREADS = 20,
        STARTED = 22,
        RSS = 24,
        IGNORED = 33
    };
    char text[1024];
    uint64_t fields[IGNORED + 1] = {0};
    if (file_read_short(AT_FDCWD, path, text, sizeof text) < 0)
        return -1;
    char *at = strrchr(text, ')');
    if (!at || strlen(at) < 4)
        return -1;
    char state = at[2];
    at += 3;
    for (int i = PARENT; i <= IGNORED; i++)
        fields[i] = strtoull(at, &at, 10);
    *facts = (struct process_facts){
        .parent = (pid_t)fields[PARENT],
        .state = state,
        .ignores_children = fields[IGNORED] & (1U << (SIGCHLD - 1)),
        .threads = larger(fields[THREADS], 1),
        .started = fields[STARTED],
        .own_cpu = from_ticks(fields[UTIME] + fields[STIME]),
        .reaped_cpu = from_ticks(fields[CUTIME] + fields[CSTIME]),
        .resident = fields[RSS] * (uint64_t)getpagesize(),
    };
    return 0;
}

/* After pthread_exit in main, a process looks like a zombie without memory. */
static void read_live_thread(struct process_facts *facts)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", facts->pid);
    cleanup_dir DIR *threads = dir_open(AT_FDCWD, path);
    each_entry (entry, threads) {
        struct process_facts thread;
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        snprintf(path, sizeof path, "/proc/%d/task/%d/stat", facts->pid, id);
        if (read_stat(path, &thread) < 0 || !thread.resident)
            continue;
        facts->live_thread = id;
        facts->state = thread.state;
        facts->resident = thread.resident;
        return;
    }
}

int process_read(pid_t pid, struct process_facts *facts)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    if (read_stat(path, facts) < 0)
        return -1;
    facts->pid = pid;
    facts->live_thread = pid;
    if (!facts->resident && facts->threads > 1)
        read_live_thread(facts);
    return 0;
}

uint64_t process_exact_cpu(pid_t pid)
{
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
        return 0;
    return (uint64_t)used.tv_sec * SECOND + (uint64_t)used.tv_nsec / 1000;
}

static void add_process(struct arena *arena, process_list *list, long pid)
{
    struct process_facts facts;
    if (pid > 0 && process_read((pid_t)pid, &facts) == 0)
        *vec_push(arena, list) = facts;
}

process_list process_all(struct arena *arena)
{
    process_list list = {0};
    cleanup_dir DIR *proc = dir_open(AT_FDCWD, "/proc");
    each_entry (entry, proc)
        add_process(arena, &list, strtol(entry->d_name, NULL, 10));
    return list;
}

static int add_thread_children(struct arena *arena, process_list *list, pid_t pid, long thread)
{
    char path[64];
    cleanup_buf struct buf text = {0};
    snprintf(path, sizeof path, "/proc/%d/task/%ld/children", pid, thread);
    if (file_read(AT_FDCWD, path, &text, 16 * MIB) < 0)
        return -1;
    char *at = text.data;
    for (long child; at && (child = strtol(at, &at, 10)) > 0;)
        add_process(arena, list, child);
    return 0;
}

static int add_children(struct arena *arena, process_list *list, struct process_facts parent)
{
    if (parent.threads == 1)
        return add_thread_children(arena, list, parent.pid, parent.pid);
    cleanup_dir DIR *threads = dir_open(AT_FDCWD, arena_printf(arena, "/proc/%d/task", parent.pid));
    each_entry (entry, threads)
        add_thread_children(arena, list, parent.pid, strtol(entry->d_name, NULL, 10));
    return 0;
}

process_list process_tree(struct arena *arena, pid_t root, bool strays)
{
    process_list tree = {0};
    add_process(arena, &tree, root);
    if (!tree.count)
        return tree;
    if (!strays && add_children(arena, &tree, tree.items[0]) == 0) {
        for (size_t i = 1; i < tree.count; i++)
            add_children(arena, &tree, tree.items[i]);
        return tree;
    }
    /* The kernel was built without the "children" files. */
    process_list all = process_all(arena);
    for (size_t i = 0; i < tree.count; i++)
        each (other, all)
            if (other->parent == tree.items[i].pid ||
                (strays && i == 0 && other->parent == 1 && other->pid != tree.items[0].parent))
                *vec_push(arena, &tree) = *other;
    return tree;
}

int process_signal_listed(const struct process_facts *facts, int signal)
{
    struct process_facts now;
    cleanup_fd int pidfd = process_open(facts->pid);
    if ((pidfd < 0 && errno != ENOSYS) || process_read(facts->pid, &now) < 0 ||
        now.started != facts->started)
        return -1;
    return pidfd < 0 ? kill(facts->pid, signal) : process_signal(pidfd, signal);
}

bool process_alive(const struct process_facts *facts)
{
    return (facts->state != 'Z' && facts->state != 'X') || facts->threads > 1;
}

static bool is_busy_state(char state)
{
    return state == 'R' || state == 'D';
}

bool process_busy(const struct process_facts *facts)
{
    char path[64];
    if (is_busy_state(facts->state) || facts->threads == 1)
        return is_busy_state(facts->state);
    snprintf(path, sizeof path, "/proc/%d/task", facts->pid);
    cleanup_dir DIR *threads = dir_open(AT_FDCWD, path);
    each_entry (entry, threads) {
        struct process_facts thread;
        snprintf(path, sizeof path, "/proc/%d/task/%.16s/stat", facts->pid, entry->d_name);
        if (read_stat(path, &thread) == 0 && is_busy_state(thread.state))
            return true;
    }
    return false;
}
