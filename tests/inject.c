/*
 * Runs a program and makes one syscall of one of its threads fail, or kills the process there.
 * Usage: inject [--own-threads] THREAD CALL ERRNO|0 PROGRAM [ARG]...
 *
 * Threads count from 0 in the order in which they start, in whichever process, and calls from 0
 * within each. Counting stops when a process executes anything but a keeper. With --own-threads it
 * covers only the first process, but to its end.
 *
 * It ends when every process has. Then it prints "inject: NUMBER" for the syscall that it hit, with
 * " in the loader" if the dynamic loader made it, or "inject: no call" or "inject: no thread".
 */
#include <errno.h>
#include <linux/ptrace.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __x86_64__
enum { THREADS_MAX = 64, SYSCALL_STOP = SIGTRAP | 0x80 };

struct tracer {
    /* What was asked for. */
    bool own_threads;
    long thread, call, code;

    pid_t first, threads[THREADS_MAX];
    long thread_count, calls, hit;
    bool hit_loader, result_due, over;
};

static long trace(long request, pid_t pid, long address, long data)
{
    return syscall(SYS_ptrace, request, pid, address, data);
}

/* close frees the descriptor whatever it returns. The others have no way to fail. */
static bool can_fail(long number)
{
    static const long never[] = {
        SYS_close,          SYS_exit,         SYS_exit_group, SYS_brk,
        SYS_munmap,         SYS_getpid,       SYS_getuid,     SYS_geteuid,
        SYS_getgid,         SYS_getegid,      SYS_umask,      SYS_rt_sigaction,
        SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_arch_prctl, SYS_set_tid_address,
        SYS_clock_gettime,  SYS_gettid,       SYS_futex,      SYS_rseq};
    for (size_t i = 0; i < sizeof never / sizeof *never; i++)
        if (never[i] == number)
            return false;
    return true;
}

static bool is_in_loader(pid_t pid, unsigned long long address)
{
    char line[512];
    snprintf(line, sizeof line, "/proc/%d/maps", pid);
    FILE *maps = fopen(line, "re");
    if (!maps)
        return false;
    bool found = false;
    while (fgets(line, sizeof line, maps)) {
        char *dash;
        unsigned long long start = strtoull(line, &dash, 16);
        unsigned long long end = strtoull(dash + 1, NULL, 16);
        if (start <= address && address < end)
            found = strstr(line, "/ld-linux") != NULL;
    }
    fclose(maps);
    return found;
}

/* A syscall fails by being replaced with one that does not exist, whose result is then set. */
static void begin_fault(struct tracer *tracer, pid_t pid, struct user_regs_struct *registers)
{
    tracer->hit = (long)registers->orig_rax;
    tracer->hit_loader = is_in_loader(pid, registers->rip);
    tracer->result_due = true;
    registers->orig_rax = ~0UL;
    trace(PTRACE_SETREGS, pid, 0, (long)registers);
    if (tracer->code == 0)
        tracer->over = kill(pid, SIGKILL) == 0;
}

static void end_fault(struct tracer *tracer, pid_t pid, struct user_regs_struct *registers)
{
    registers->rax = (unsigned long)-tracer->code;
    trace(PTRACE_SETREGS, pid, 0, (long)registers);
    tracer->result_due = false;
    tracer->over = true;
}

static void at_syscall(struct tracer *tracer, pid_t pid)
{
    struct user_regs_struct registers;
    if (trace(PTRACE_GETREGS, pid, 0, (long)&registers) < 0)
        return;
    bool chosen = tracer->thread < tracer->thread_count && pid == tracer->threads[tracer->thread];
    if (chosen && tracer->result_due) {
        end_fault(tracer, pid, &registers);
        return;
    }
    bool entering = (long)registers.rax == -ENOSYS;
    if (!entering)
        return;
    if (chosen && can_fail((long)registers.orig_rax)) {
        if (tracer->calls == tracer->call)
            begin_fault(tracer, pid, &registers);
        tracer->calls++;
    }
    if (registers.orig_rax == SYS_execve && !tracer->result_due)
        tracer->over = true;
}

static bool is_followed(const struct tracer *tracer, pid_t pid)
{
    return !tracer->own_threads || tgkill(tracer->first, pid, 0) == 0;
}

static void note_thread(struct tracer *tracer, pid_t pid)
{
    for (long i = 0; i < tracer->thread_count; i++)
        if (tracer->threads[i] == pid)
            return;
    if (tracer->thread_count < THREADS_MAX)
        tracer->threads[tracer->thread_count++] = pid;
}

static void at_stop(struct tracer *tracer, pid_t pid, int stop)
{
    bool from_tracing = stop == SYSCALL_STOP || stop == SIGTRAP || stop == SIGSTOP;
    int passed_on = from_tracing ? 0 : stop;
    if (!is_followed(tracer, pid)) {
        trace(PTRACE_DETACH, pid, 0, passed_on);
        return;
    }
    note_thread(tracer, pid);
    if (stop == SYSCALL_STOP && !tracer->over)
        at_syscall(tracer, pid);
    else if (stop == SIGTRAP)
        trace(PTRACE_SETOPTIONS, pid, 0,
              PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                  PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC);
    trace(tracer->over ? PTRACE_DETACH : PTRACE_SYSCALL, pid, 0, passed_on);
}

/* Returns the first process's status, as a shell gives it. */
static int follow(struct tracer *tracer)
{
    int result = 2;
    for (;;) {
        int status;
        pid_t pid = waitpid(-1, &status, __WALL);
        if (pid < 0)
            return result;
        if (WIFSTOPPED(status))
            at_stop(tracer, pid, WSTOPSIG(status));
        else if (pid == tracer->first)
            result = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
}

int main(int argc, char **argv)
{
    struct tracer tracer = {.hit = -1};
    if (argc > 1 && strcmp(argv[1], "--own-threads") == 0) {
        tracer.own_threads = true;
        argc--;
        argv++;
    }
    if (argc < 5)
        return 2;
    tracer.thread = strtol(argv[1], NULL, 10);
    tracer.call = strtol(argv[2], NULL, 10);
    tracer.code = strtol(argv[3], NULL, 10);

    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
    tracer.first = fork();
    if (tracer.first == 0) {
        if (trace(PTRACE_TRACEME, 0, 0, 0) == 0)
            execv(argv[4], argv + 4);
        _exit(2);
    }
    int result = follow(&tracer);
    if (tracer.hit >= 0)
        fprintf(stderr, "inject: %ld%s\n", tracer.hit, tracer.hit_loader ? " in the loader" : "");
    else
        fprintf(stderr, "inject: no %s\n", tracer.thread < tracer.thread_count ? "call" : "thread");
    return result;
}
#else
int main(void)
{
    return 2;
}
#endif
