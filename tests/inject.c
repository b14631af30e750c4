/*
 * Runs a program and makes one syscall of one of its processes fail, or kills that process there.
 * Usage: inject PROCESS CALL ERRNO|0 PROGRAM [ARG]...
 *
 * Processes count from 0 in the order of their birth, and calls from 0 within each. Counting stops
 * when a process executes anything but a keeper. It ends when every process has, and then prints
 * "inject: NUMBER" for the syscall that it hit, or "inject: no call" or "inject: no process".
 */
#include <errno.h>
#include <linux/ptrace.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __x86_64__
enum { PROCESSES_MAX = 64 };

struct tracer {
    pid_t born[PROCESSES_MAX];
    long process, call, code, births, calls, executions, hit;
    bool pending, over;
};

static long trace(long request, pid_t pid, long address, long data)
{
    return syscall(SYS_ptrace, request, pid, address, data);
}

/* close frees the descriptor whatever it returns. The others have no way to fail. */
static bool can_fail(long number)
{
    static const long never[] = {
        SYS_close,           SYS_exit,         SYS_exit_group,     SYS_brk,          SYS_munmap,
        SYS_getpid,          SYS_getuid,       SYS_geteuid,        SYS_getgid,       SYS_getegid,
        SYS_umask,           SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_arch_prctl,
        SYS_set_tid_address, SYS_clock_gettime};
    for (size_t i = 0; i < sizeof never / sizeof *never; i++)
        if (never[i] == number)
            return false;
    return true;
}

static void at_syscall(struct tracer *tracer, pid_t pid)
{
    struct user_regs_struct registers;
    if (trace(PTRACE_GETREGS, pid, 0, (long)&registers) < 0)
        return;
    bool entering = (long)registers.rax == -ENOSYS,
         chosen = tracer->process < tracer->births && pid == tracer->born[tracer->process];
    if (chosen && tracer->pending) {
        registers.rax = (unsigned long)-tracer->code;
        tracer->pending = false;
        tracer->over = true;
    } else if (entering && chosen && can_fail((long)registers.orig_rax) &&
               tracer->calls++ == tracer->call) {
        tracer->hit = (long)registers.orig_rax;
        tracer->pending = true;
        registers.orig_rax = ~0UL;
        if (!tracer->code)
            tracer->over = kill(pid, SIGKILL) == 0;
    } else {
        tracer->over |= entering && registers.orig_rax == SYS_execve && tracer->executions++ &&
                        !tracer->pending;
        return;
    }
    trace(PTRACE_SETREGS, pid, 0, (long)&registers);
}

static void note_birth(struct tracer *tracer, pid_t pid)
{
    for (long i = 0; i < tracer->births; i++)
        if (tracer->born[i] == pid)
            return;
    if (tracer->births < PROCESSES_MAX)
        tracer->born[tracer->births++] = pid;
}

int main(int argc, char **argv)
{
    if (argc < 5)
        return 2;
    struct tracer tracer = {.process = strtol(argv[1], NULL, 10),
                            .call = strtol(argv[2], NULL, 10),
                            .code = strtol(argv[3], NULL, 10),
                            .hit = -1};
    int status, result = 2;
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
    pid_t first = fork();
    if (first == 0) {
        if (trace(PTRACE_TRACEME, 0, 0, 0) == 0)
            execv(argv[4], argv + 4);
        _exit(2);
    }
    tracer.executions = 1;
    for (pid_t pid; (pid = waitpid(-1, &status, __WALL)) > 0;) {
        if (!WIFSTOPPED(status)) {
            result = pid != first        ? result
                     : WIFEXITED(status) ? WEXITSTATUS(status)
                                         : 128 + WTERMSIG(status);
            continue;
        }
        int stop = WSTOPSIG(status);
        note_birth(&tracer, pid);
        if (stop == (SIGTRAP | 0x80) && !tracer.over)
            at_syscall(&tracer, pid);
        else if (stop == SIGTRAP)
            trace(PTRACE_SETOPTIONS, pid, 0,
                  PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                      PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC);
        bool ours = (stop & 0x7f) == SIGTRAP || stop == SIGSTOP;
        trace(tracer.over ? PTRACE_DETACH : PTRACE_SYSCALL, pid, 0, ours ? 0 : stop);
    }
    if (tracer.hit >= 0)
        fprintf(stderr, "inject: %ld\n", tracer.hit);
    else
        fprintf(stderr, "inject: no %s\n", tracer.process < tracer.births ? "call" : "process");
    return result;
}
#else
int main(void)
{
    return 2;
}
#endif
