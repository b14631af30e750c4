/* Waits for processes, signals them, and reads what /proc says about them. */
#include "common/base/proc.h"

#include "common/base/clock.h"
#include "common/base/file.h"

#include <sched.h>
#include <sys/wait.h>

void process_reap(int pidfd)
{
    enum { BY_PIDFD = 3 }; /* P_PIDFD, which glibc has only from 2.36 on. */
    siginfo_t info;
    (void)TEMP_FAILURE_RETRY(waitid((idtype_t)BY_PIDFD, (id_t)pidfd, &info, WEXITED | __WALL));
}

void process_send_away(pid_t child)
{
    cpu_set_t usable;
    int here = sched_getcpu();
    if (here < 0)
        return;
    if (sched_getaffinity(0, sizeof usable, &usable) < 0)
        return;
    if (CPU_COUNT(&usable) < 2)
        return;
    cpu_set_t others = usable;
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
    /* A process can put any text in its name, also ") R 1", so the name ends at the last ")". */
    char *at = strrchr(text, ')');
    const char *name = strchr(text, '(');
    if (!name || !at || at < name || strlen(at) < 4)
        return -1;
    int name_length = (int)(at - name) - 1;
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
    snprintf(facts->name, sizeof facts->name, "%.*s", name_length, name + 1);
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
    if (clock_getcpuclockid(pid, &clock) != 0)
        return 0;
    if (clock_gettime(clock, &used) < 0)
        return 0;
    return (uint64_t)used.tv_sec * SECOND + (uint64_t)used.tv_nsec / 1000;
}

/* A process that has ended meanwhile is left out. */
static void add_process(struct arena *arena, process_list *list, long pid)
{
    struct process_facts facts;
    if (pid <= 0)
        return;
    if (process_read((pid_t)pid, &facts) == 0)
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
    char *at = (char *)buf_text(&text);
    for (;;) {
        long child = strtol(at, &at, 10);
        if (child <= 0)
            return 0;
        add_process(arena, list, child);
    }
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

/* Follows the "children" files from the tree's one process. Fails if the kernel has none. */
static int descend_by_children(struct arena *arena, process_list *tree)
{
    if (add_children(arena, tree, tree->items[0]) < 0)
        return -1;
    for (size_t i = 1; i < tree->count; i++)
        add_children(arena, tree, tree->items[i]);
    return 0;
}

static bool is_orphan(const struct process_facts *process, const struct process_facts *root)
{
    return process->parent == 1 && process->pid != root->parent;
}

/* Reads every process, and picks those whose parent is in the tree. */
static void descend_by_parents(struct arena *arena, process_list *tree, bool with_orphans)
{
    process_list all = process_all(arena);
    for (size_t i = 0; i < tree->count; i++) {
        bool adopts_orphans = with_orphans && i == 0;
        each (other, all) {
            bool is_adopted = adopts_orphans && is_orphan(other, &tree->items[0]);
            if (other->parent == tree->items[i].pid || is_adopted)
                *vec_push(arena, tree) = *other;
        }
    }
}

process_list process_tree(struct arena *arena, pid_t root, bool with_orphans)
{
    process_list tree = {0};
    add_process(arena, &tree, root);
    if (!tree.count)
        return tree;
    if (!with_orphans && descend_by_children(arena, &tree) == 0)
        return tree;
    descend_by_parents(arena, &tree, with_orphans);
    return tree;
}

/* The pidfd is opened before the start time is checked, so the pid cannot be reused in between. */
int process_signal_listed(const struct process_facts *facts, int signal)
{
    struct process_facts now;
    cleanup_fd int pidfd = process_open(facts->pid);
    if (pidfd < 0 && errno != ENOSYS)
        return -1;
    if (process_read(facts->pid, &now) < 0)
        return -1;
    if (now.started != facts->started)
        return -1;
    if (pidfd < 0)
        return kill(facts->pid, signal);
    return process_signal(pidfd, signal);
}

bool process_alive(const struct process_facts *facts)
{
    bool first_thread_ended = facts->state == 'Z' || facts->state == 'X';
    return !first_thread_ended || facts->threads > 1;
}

static bool is_busy_state(char state)
{
    return state == 'R' || state == 'D';
}

bool process_busy(const struct process_facts *facts)
{
    char path[64];
    if (is_busy_state(facts->state))
        return true;
    if (facts->threads == 1)
        return false;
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

void child_reap(pid_t child)
{
    enum { TRIES = 3 };
    for (int count = 0; count < TRIES; count++)
        if (TEMP_FAILURE_RETRY(waitpid(child, NULL, 0)) >= 0 || errno == ECHILD)
            return;
}
