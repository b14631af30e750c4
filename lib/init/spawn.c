/*
 * From init to the command.
 *
 * The child shares init's memory and descriptor table until it executes. So the filter's listener
 * appears in init's table with no call made under the filter, which may refuse any call.
 */
#include "init/spawn.h"

#include "common/base/proc.h"
#include "common/base/quote.h"
#include "init/descriptors.h"
#include "init/file_jobs.h"
#include "init/program_path.h"
#include "init/scope.h"

#include <sched.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif

/* The child's steps that can fail. */
enum step {
    STEP_NONE,
    STEP_SESSION,
    STEP_ULIMIT,
    STEP_FILTER,
    STEP_LISTENER,
    STEP_FORK,
    STEP_EXECUTE
};

/* All that the child needs, since it must not allocate, and what it leaves for init. */
struct execution {
    const struct plan *plan;
    uint32_t id;
    const char *name; /* The first argument, quoted for messages. */
    const char *path;
    char **argv; /* Has room for one more before its start. */
    char **environment;
    program with_listener, plain; /* The filter's two forms; empty if it has none to load. */
    int terminal;                 /* To be its controlling terminal, or -1. */
    bool has_umask;
    mode_t umask;
    bool is_job; /* It runs in init's session, which has that terminal. */

    const struct file_job *file; /* To do in place of a program, on `path`; or NULL. */

    pid_t file_process;
    int listener;
    enum step failed;
    int code;
};

static int load(const program *filter, unsigned long flags)
{
    struct sock_fprog code = {(unsigned short)filter->count, filter->items};
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &code);
}

static int load_with_listener(const program *filter)
{
    /* Once the keeper has taken up a call, a signal must not make the call start again. */
    int listener =
        load(filter, SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
    /* That flag came with Linux 5.19. */
    if (listener < 0 && errno == EINVAL)
        return load(filter, SECCOMP_FILTER_FLAG_NEW_LISTENER);
    return listener;
}

int spawn_share_filter(struct inside *inside)
{
    cleanup_arena struct arena arena = {0};
    program filter = program_for_kernel(&arena, &inside->plan->filter, true);
    if (arena.failed)
        return -1;
    int listener = load_with_listener(&filter);
    inside->filtered = listener >= 0;
    return listener;
}

/* Without a listener the filter still refuses, but these would silently do nothing. */
static const char *option_that_needs_listener(const struct plan *plan)
{
    if (plan->stop_on_violation)
        return "--on-violation error";
    if (plan->allowed.count)
        return "--allow-host";
    if (plan->ask_timeout)
        return "--ask";
    if (plan->keeper.learns)
        return "--learn";
    if (plan->nesting.is_allowed && plan_writes_host(plan))
        return "--security-opt nesting";
    return NULL;
}

static enum step load_filter(struct execution *execution)
{
    const struct plan *plan = execution->plan;
    if (!execution->plain.count)
        return STEP_NONE;
    execution->listener = load_with_listener(&execution->with_listener);
    if (execution->listener >= 0)
        return STEP_NONE;
    if (option_that_needs_listener(plan))
        return STEP_LISTENER;
    if (load(&execution->plain, 0) < 0)
        return STEP_FILTER;
    return STEP_NONE;
}

/* In a session of its own, the command cannot type into the caller's terminal. */
static int enter_own_session(int terminal)
{
    if (setsid() < 0)
        return -1;
    if (terminal >= 0)
        return ioctl(terminal, TIOCSCTTY, 0);
    return 0;
}

/* All signals are blocked, or taking the foreground would raise SIGTTOU. */
static int enter_session(const struct execution *execution)
{
    if (!execution->is_job)
        return enter_own_session(execution->terminal);
    if (setpgid(0, 0) < 0)
        return -1;
    return tcsetpgrp(execution->terminal, getpgrp());
}

static int set_ulimits(const struct plan *plan)
{
    each (ulimit, plan->ulimits) {
        struct rlimit limit = {ulimit->soft, ulimit->hard};
        if (setrlimit((__rlimit_resource_t)ulimit->resource, &limit) < 0)
            return -1;
    }
    return 0;
}

/* With this mark the call does not wait for the keeper: seccomp-profiles/parts/stand-ins.json. */
static void execute_unwatched(const char *path, char **argv, char **environment)
{
    enum { INITS_OWN_CALL = 1935833089 };
    (void)syscall(SYS_execve, path, argv, environment, (long)INITS_OWN_CALL);
}

/* Returns only if it failed. As a shell does, it takes a file without "#!" for a script. */
static void execute(const struct execution *execution)
{
    execute_unwatched(execution->path, execution->argv, execution->environment);
    if (errno != ENOEXEC)
        return;
    char **for_shell = execution->argv - 1;
    for_shell[0] = (char *)"sh";
    for_shell[1] = (char *)execution->path;
    execute_unwatched("/bin/sh", for_shell, execution->environment);
    errno = ENOEXEC;
}

static _Noreturn void become_file_command(const struct execution *execution)
{
    int status = SBX_STATUS_FAILED;
    if (close_range(STDERR_FILENO + 1, INT_MAX, 0) == 0)
        status = file_job_run(execution->file, execution->path);
    syscall(SYS_exit_group, status);
    __builtin_unreachable();
}

/* gVisor ignores CLONE_PARENT. It has no listener to leave in init's table either. */
static bool is_forked_from_start(const struct execution *execution)
{
    return execution->file && execution->plan->kernel.old_mount_api;
}

/*
 * A file command executes nothing, so it gets its own memory and descriptors by a fork. The copy
 * is init's child too. Like init it is not dumpable, so no command can look into it.
 */
static enum step fork_file_command(struct execution *execution)
{
    long pid = syscall(SYS_clone, CLONE_PARENT | SIGCHLD, 0L, 0L, 0L, 0L);
    if (pid < 0)
        return STEP_FORK;
    if (pid > 0) {
        execution->file_process = (pid_t)pid;
        return STEP_NONE;
    }
    /* Signals for a command go to the process group that has its pid. */
    (void)setsid();
    become_file_command(execution);
}

/* Returns the step that failed. */
static enum step take_steps(struct execution *execution)
{
    sigset_t blocked;
    sigfillset(&blocked);
    if (execution->is_job)
        sigprocmask(SIG_SETMASK, &blocked, NULL);
    if (enter_session(execution) < 0)
        return STEP_SESSION;
    sigemptyset(&blocked);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    if (execution->has_umask)
        umask(execution->umask);
    if (set_ulimits(execution->plan) < 0)
        return STEP_ULIMIT;
    if (execution->plan->init.marks_commands && scope_mark(execution->id) < 0)
        return STEP_SESSION;
    enum step failed = load_filter(execution);
    if (failed != STEP_NONE)
        return failed;
    if (is_forked_from_start(execution))
        become_file_command(execution);
    if (execution->file)
        return fork_file_command(execution);
    execute(execution);
    return STEP_EXECUTE;
}

static int child_main(void *argument)
{
    struct execution *execution = argument;
    execution->failed = take_steps(execution);
    execution->code = errno;
    /* Every profile allows exit_group. Returning would call exit, which one may refuse. */
    syscall(SYS_exit_group, SBX_STATUS_FAILED);
    return SBX_STATUS_FAILED;
}

/* Explains errno. `found` says that the program's own file is there. */
static int cannot_execute(const char *name, bool found, struct child *child, sbx_error **err)
{
    int code = errno;
    if (code == ENOENT || code == ENOTDIR) {
        child->status = SBX_STATUS_NOT_FOUND;
        if (found)
            return fail(err, ENOENT, "%s: its interpreter or loader was not found", name);
        return fail(err, ENOENT, "%s: command not found", name);
    }
    child->status = SBX_STATUS_CANNOT_EXECUTE;
    error_set_errno(err, "cannot execute %s", name);
    if (code == E2BIG)
        return fail_advice(err, "each argument and variable must be under 128 KiB, and all of them "
                                "under a quarter of the stack limit");
    return -1;
}

static int cannot_start(sbx_error **err)
{
    bool at_limit = errno == EAGAIN;
    error_set_errno(err, "cannot start the command");
    if (at_limit)
        return fail_advice(err, "the sandbox is at its --pids-limit");
    return -1;
}

static int explain_failed_step(const struct execution *execution, struct child *child,
                               sbx_error **err)
{
    errno = execution->code;
    switch (execution->failed) {
    case STEP_EXECUTE:
        return cannot_execute(execution->name, true, child, err);
    case STEP_FORK:
        return cannot_start(err);
    case STEP_ULIMIT:
        error_set_errno(err, "cannot set a --ulimit");
        return fail_advice(err, "a hard limit cannot be raised above the caller's");
    case STEP_LISTENER:
        error_set_errno(err, "cannot listen for violations");
        return fail_advice(err, "an outer sandbox may hold the only listener; %s needs one",
                           option_that_needs_listener(execution->plan));
    case STEP_FILTER:
        return fail_errno(err, "cannot load the seccomp filter");
    default:
        return fail_errno(err, "cannot give the command its own session");
    }
}

/* The score is only a preference, so a failure is passed over. It keeps errno. */
static void set_oom_score(const struct inside *inside, const char *score)
{
    int saved = errno;
    if (inside->oom_score < 0)
        return;
    if (pwrite(inside->oom_score, score, strlen(score), 0) < 0)
        errno = saved;
}

/* Returns once the child has executed, or has ended. */
static pid_t clone_on(char *stack, size_t size, const struct inside *inside,
                      struct execution *execution)
{
    /* The child inherits the score, so that the kernel takes any command before it takes init. */
    set_oom_score(inside, "1000");
    int sharing = is_forked_from_start(execution) ? 0 : CLONE_VM | CLONE_VFORK | CLONE_FILES;
    pid_t pid = process_clone(child_main, stack + size, sharing | SIGCHLD, execution);
#ifdef __SANITIZE_ADDRESS__
    /* The child never returned from its frames, so their red zones are still marked. */
    ASAN_UNPOISON_MEMORY_REGION(stack, size);
#endif
    set_oom_score(inside, "0");
    return pid;
}

static pid_t clone_command(const struct inside *inside, struct execution *execution)
{
    _Alignas(64) char stack[32 * 1024];
    return clone_on(stack, sizeof stack, inside, execution);
}

/* It does all its work on this stack. Inlined, the larger frame would cost every command. */
__attribute__((noinline)) static pid_t clone_file_command(const struct inside *inside,
                                                          struct execution *execution)
{
    _Alignas(64) char stack[128 * 1024];
    return clone_on(stack, sizeof stack, inside, execution);
}

static int run_child(const struct inside *inside, struct execution *execution, struct child *child,
                     sbx_error **err)
{
    if (execution->file)
        child->pid = clone_file_command(inside, execution);
    else
        child->pid = clone_command(inside, execution);
    child->listener = execution->listener;
    if (child->pid < 0)
        return cannot_start(err);
    if (execution->failed != STEP_NONE)
        return explain_failed_step(execution, child, err);
    if (execution->file_process) {
        (void)TEMP_FAILURE_RETRY(waitpid(child->pid, NULL, 0));
        child->pid = execution->file_process;
    }
    return 0;
}

static int find_program(struct arena *arena, const struct launch *launch,
                        struct execution *execution, struct child *child, sbx_error **err)
{
    if (launch->file.action != FILE_NONE) {
        if (launch->argv.count != FILE_JOB_WORDS)
            return fail(err, EBADMSG, "the command came without its path");
        execution->file = &launch->file;
        execution->path = launch->argv.items[FILE_JOB_PATH];
        return 0;
    }
    execution->path = program_path(arena, launch);
    if (!execution->path)
        return cannot_execute(execution->name, false, child, err);
    if (execution->plan->init.refuses_leased_programs && program_is_leased(execution->path)) {
        child->status = SBX_STATUS_CANNOT_EXECUTE;
        return fail(err, EWOULDBLOCK, "cannot execute %s: another process holds a lease on it",
                    execution->name);
    }
    return 0;
}

static int allocate_for_child(struct arena *arena, const struct inside *inside,
                              const struct launch *launch, struct execution *execution)
{
    strings words = {0};
    *vec_push(arena, &words) = "room for a shell's name";
    each (word, launch->argv)
        *vec_push(arena, &words) = *word;
    char **array = strings_array(arena, &words);
    execution->environment = strings_array(arena, &launch->environment);
    if (!inside->filtered) {
        execution->with_listener = program_for_kernel(arena, &inside->plan->filter, true);
        execution->plain = program_for_kernel(arena, &inside->plan->filter, false);
    }
    if (arena->failed)
        return -1;
    execution->argv = array + 1;
    return 0;
}

static int run_with_descriptors(struct inside *inside, const struct launch *launch,
                                struct message *message, struct execution *execution,
                                struct child *child, sbx_error **err)
{
    struct terminal terminal = {-1, -1};
    int result;
    if (launch->terminal && descriptors_open_terminal(launch, &terminal) < 0) {
        fd_close(&terminal.master);
        return fail_errno(err, "cannot open a terminal");
    }
    if (descriptors_place(inside, launch, message, &terminal) < 0) {
        result = fail_errno(err, "cannot pass the command its descriptors");
    } else if (launch->is_job && enter_own_session(terminal.slave) < 0) {
        /* The kernel discards the SIGTSTP of a group that has no parent in its session. */
        result = fail_errno(err, "cannot give the terminal its own session");
    } else {
        execution->terminal = terminal.slave;
        execution->is_job = launch->is_job;
        result = run_child(inside, execution, child, err);
    }
    descriptors_clear(launch);
    fd_close(&terminal.slave);
    child->terminal = terminal.master;
    return result;
}

int spawn_command(struct inside *inside, const struct launch *launch, struct message *message,
                  struct child *child, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct execution execution = {.plan = inside->plan,
                                  .id = launch->id,
                                  .has_umask = launch->is_for_shell,
                                  .umask = launch->umask,
                                  .name = quote_word(&arena, launch->argv.items[0]),
                                  .terminal = -1,
                                  .listener = -1};
    *child = NO_CHILD;
    if (descriptors_check(launch, message, err) < 0)
        return -1;
    if (chdir(launch->workdir) < 0) {
        int code = errno;
        return fail(err, code, "cannot start in %s: %s (check the working directory)",
                    quote_word(&arena, launch->workdir), strerror(code));
    }
    if (find_program(&arena, launch, &execution, child, err) < 0)
        return -1;
    if (allocate_for_child(&arena, inside, launch, &execution) < 0)
        return fail_memory(err);
    return run_with_descriptors(inside, launch, message, &execution, child, err);
}
