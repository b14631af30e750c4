/*
 * From init to the command.
 *
 * The child shares init's memory and descriptor table until it executes. So the filter's listener
 * appears in init's table with no call made under the filter, which may be anybody's.
 */
#include "init/spawn.h"

#include "common/base/file.h"
#include "common/base/proc.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/plan/environment.h"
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

enum { OWN_DESCRIPTORS = 6 };

enum step { STEP_NONE, STEP_SESSION, STEP_ULIMIT, STEP_FILTER, STEP_LISTENER, STEP_EXECUTE };

struct birth {
    const struct plan *plan;
    uint32_t id;
    const char *path;
    char **argv; /* Has room for one more before its start. */
    char **environment;
    program with_listener, plain;
    int controlling; /* The descriptor of its terminal, or -1. */

    int listener;
    enum step failed;
    int code;
};

static long load(const program *filter, unsigned long flags)
{
    struct sock_fprog code = {(unsigned short)filter->count, filter->items};
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &code);
}

static int load_with_listener(const program *filter)
{
    /* Once a call has been taken up, a signal must not make it start again. */
    long listener =
        load(filter, SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
    return (int)(listener < 0 && errno == EINVAL ? load(filter, SECCOMP_FILTER_FLAG_NEW_LISTENER)
                                                 : listener);
}

int spawn_share_filter(struct inside *inside)
{
    cleanup_arena struct arena arena = {0};
    program filter = program_for_kernel(&arena, &inside->plan->filter, true);
    int listener = arena.failed ? -1 : load_with_listener(&filter);
    inside->filtered = listener >= 0;
    return listener;
}

static enum step load_filter(struct birth *birth)
{
    if (!birth->plain.count)
        return STEP_NONE;
    birth->listener = load_with_listener(&birth->with_listener);
    if (birth->listener >= 0)
        return STEP_NONE;
    if (birth->plan->stop_on_violation || birth->plan->allowed.count)
        return STEP_LISTENER;
    return load(&birth->plain, 0) < 0 ? STEP_FILTER : STEP_NONE;
}

static enum step execute(struct birth *birth)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (setsid() < 0 || (birth->controlling >= 0 && ioctl(birth->controlling, TIOCSCTTY, 0) < 0))
        return STEP_SESSION;
    each (limit, birth->plan->ulimits)
        if (setrlimit((__rlimit_resource_t)limit->resource,
                      &(struct rlimit){limit->soft, limit->hard}) < 0)
            return STEP_ULIMIT;
    if (birth->plan->init.marks_commands && scope_mark(birth->id) < 0)
        return STEP_SESSION;
    enum step failed = load_filter(birth);
    if (failed)
        return failed;
    execve(birth->path, birth->argv, birth->environment);
    if (errno == ENOEXEC) {
        /* As a shell does, take a file without "#!" for a script. */
        birth->argv[0] = (char *)birth->path;
        birth->argv[-1] = (char *)"sh";
        execve("/bin/sh", birth->argv - 1, birth->environment);
        errno = ENOEXEC;
    }
    return STEP_EXECUTE;
}

static int child_main(void *argument)
{
    struct birth *birth = argument;
    birth->failed = execute(birth);
    birth->code = errno;
    syscall(SYS_exit_group, SBX_STATUS_FAILED);
    return SBX_STATUS_FAILED;
}

static int try_program(const char *path)
{
    if (access(path, X_OK) < 0)
        return -1;
    return is_folder(path) ? (errno = EISDIR, -1) : 0;
}

static const char *find_program(struct arena *arena, const struct launch *launch)
{
    const char *name = launch->argv.items[0],
               *search = environment_get(&launch->environment, "PATH");
    if (strchr(name, '/'))
        return try_program(name) == 0 ? name : NULL;
    strings folders = strings_split(arena, search ? search : "/usr/bin:/bin", ':');
    int code = ENOENT;
    each (folder, folders) {
        const char *path = path_join(arena, **folder ? *folder : ".", name);
        if (*name && try_program(path) == 0)
            return path;
        if (*name && errno == EACCES && file_exists(AT_FDCWD, path))
            code = EACCES;
    }
    return errno = code, NULL;
}

/* `name` is quoted already, here and below. */
static int cannot_execute(const char *name, bool found, struct child *child, sbx_error **err)
{
    int code = errno;
    bool missing = code == ENOENT || code == ENOTDIR;
    child->status = missing ? SBX_STATUS_NOT_FOUND : SBX_STATUS_CANNOT_EXECUTE;
    if (missing && found)
        return fail(err, ENOENT, "%s: its interpreter or loader was not found", name);
    if (missing)
        return fail(err, ENOENT, "%s: command not found", name);
    error_set_errno(err, "cannot execute %s", name);
    if (code == E2BIG)
        return fail_advice(err, "each argument and variable must be under 128 KiB, and all of them "
                                "under a quarter of the stack limit");
    return -1;
}

/* Executing a leased file waits for its holder, and init would wait too, for all the others. */
static bool is_leased(const char *path)
{
    cleanup_fd int file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return file < 0 && errno == EWOULDBLOCK;
}

static int open_terminal(const struct launch *launch, struct child *child)
{
    struct winsize size = {.ws_row = launch->rows, .ws_col = launch->columns};
    child->terminal = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (child->terminal < 0 || ioctl(child->terminal, TIOCSPTLCK, &(int){0}) < 0 ||
        ioctl(child->terminal, TIOCSWINSZ, &size) < 0)
        return -1;
    return ioctl(child->terminal, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
}

static int lift_above(int *fd, int highest)
{
    if (*fd < 0 || *fd > highest)
        return 0;
    int lifted = fcntl(*fd, F_DUPFD_CLOEXEC, highest + 1);
    if (lifted < 0)
        return -1;
    close(*fd);
    *fd = lifted;
    return 0;
}

/* Everything of init's own moves out of the way, and then the command's take their numbers. */
static int place_descriptors(struct inside *inside, const struct launch *launch,
                             struct message *message, struct child *child, int *console)
{
    int highest = STDERR_FILENO;
    each (passed, launch->fds)
        highest = passed->number > highest ? passed->number : highest;
    int *own[] = {&inside->keeper.fd, &inside->oom_score, &inside->children, &child->terminal,
                  console};
    for (size_t i = 0; i < COUNT(own); i++)
        if (lift_above(own[i], highest) < 0)
            return -1;
    for (size_t i = 0; i < message->fd_count; i++)
        if (lift_above(&message->fds[i], highest) < 0)
            return -1;
    each (fd, inside->handover)
        if (lift_above(fd, highest) < 0)
            return -1;
    /* Descriptors of the next message may have arrived already. */
    for (size_t i = 0; i < inside->keeper.in_fds.length / sizeof(int); i++)
        if (lift_above((int *)(void *)inside->keeper.in_fds.data + i, highest) < 0)
            return -1;
    for (int stream = 0; *console >= 0 && stream <= STDERR_FILENO; stream++)
        if (dup2(*console, stream) < 0)
            return -1;
    for (size_t i = 0; i < launch->fds.count; i++)
        if (dup2(message->fds[i], launch->fds.items[i].number) < 0)
            return -1;
    return 0;
}

/* Init needs room above the highest number for its own descriptors, and for those it is given. */
static int check_descriptors(const struct launch *launch, const struct message *message,
                             sbx_error **err)
{
    struct rlimit limit;
    if (launch->fds.count != message->fd_count)
        return fail(err, EBADMSG, "the command came without its descriptors");
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return fail_errno(err, "cannot read the limit on descriptors");
    each (passed, launch->fds) {
        if ((rlim_t)passed->number + message->fd_count + OWN_DESCRIPTORS > limit.rlim_cur)
            return fail(err, EMFILE,
                        "cannot pass descriptor %d: it is too near the limit of %llu (use a lower "
                        "number, or raise ulimit -n)",
                        passed->number, (unsigned long long)limit.rlim_cur);
        for (const struct passed_fd *earlier = launch->fds.items; earlier < passed; earlier++)
            if (earlier->number == passed->number)
                return fail(err, EBUSY,
                            "cannot pass descriptor %d: sbx needs that number for the script (give "
                            "--keep-fd a lower one)",
                            passed->number);
    }
    return 0;
}

/* Closes exactly what was placed, even after a failure half-way: those lack close-on-exec. */
static void clear_descriptors(const struct launch *launch)
{
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) == 0)
            close(stream);
    each (passed, launch->fds)
        if (fcntl(passed->number, F_GETFD) == 0)
            close(passed->number);
}

/* The child inherits the score, so that the kernel takes any command before it takes init. */
static void set_oom_score(const struct inside *inside, const char *score)
{
    if (inside->oom_score >= 0 && pwrite(inside->oom_score, score, strlen(score), 0) < 0)
        errno = 0;
}

static int explain(const struct birth *birth, const char *name, struct child *child,
                   sbx_error **err)
{
    errno = birth->code;
    switch (birth->failed) {
    case STEP_EXECUTE:
        return cannot_execute(name, true, child, err);
    case STEP_ULIMIT:
        error_set_errno(err, "cannot set a --ulimit");
        return fail_advice(err, "a hard limit cannot be raised above the caller's");
    case STEP_LISTENER:
        error_set_errno(err, "cannot listen for violations");
        return fail_advice(err, "an outer sandbox may hold the only listener; %s needs one",
                           birth->plan->allowed.count ? "--allow-host" : "--on-violation error");
    default:
        return fail_errno(err, birth->failed == STEP_FILTER
                                   ? "cannot load the seccomp filter"
                                   : "cannot give the command its own session");
    }
}

static int give_birth(struct inside *inside, struct birth *birth, const char *name,
                      struct child *child, sbx_error **err)
{
    _Alignas(64) char stack[32 * 1024];
    set_oom_score(inside, "1000");
    child->pid = process_clone(child_main, stack + sizeof stack,
                               CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD, birth);
    int code = errno;
#ifdef __SANITIZE_ADDRESS__
    /* The child never returned from its frames, so their red zones are still marked. */
    ASAN_UNPOISON_MEMORY_REGION(stack, sizeof stack);
#endif
    set_oom_score(inside, "0");
    child->listener = birth->listener;
    if (child->pid < 0) {
        errno = code;
        error_set_errno(err, "cannot start the command");
        return code == EAGAIN ? fail_advice(err, "the sandbox is at its --pids-limit") : -1;
    }
    return birth->failed ? explain(birth, name, child, err) : 0;
}

int spawn_command(struct inside *inside, const struct launch *launch, struct message *message,
                  struct child *child, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_fd int console = -1;
    *child = (struct child){.listener = -1, .terminal = -1, .status = SBX_STATUS_FAILED};
    const char *name = quote_word(&arena, launch->argv.items[0]);
    if (check_descriptors(launch, message, err) < 0)
        return -1;
    if (chdir(launch->workdir) < 0) {
        int code = errno;
        return fail(err, code, "cannot start in %s: %s (check the working directory)",
                    quote_word(&arena, launch->workdir), strerror(code));
    }
    struct birth birth = {
        .plan = inside->plan, .id = launch->id, .controlling = -1, .listener = -1};
    birth.path = find_program(&arena, launch);
    if (!birth.path)
        return cannot_execute(name, false, child, err);
    if (inside->plan->init.refuses_leased_programs && is_leased(birth.path)) {
        child->status = SBX_STATUS_CANNOT_EXECUTE;
        return fail(err, EWOULDBLOCK, "cannot execute %s: another process holds a lease on it",
                    name);
    }

    strings argv = {0};
    *vec_push(&arena, &argv) = "";
    each (word, launch->argv)
        *vec_push(&arena, &argv) = *word;
    birth.argv = strings_array(&arena, &argv);
    birth.environment = strings_array(&arena, &launch->environment);
    if (!inside->filtered) {
        birth.with_listener = program_for_kernel(&arena, &inside->plan->filter, true);
        birth.plain = program_for_kernel(&arena, &inside->plan->filter, false);
    }
    if (arena.failed)
        return fail_memory(err);
    birth.argv++;
    if (launch->terminal && (console = open_terminal(launch, child)) < 0)
        return fail_errno(err, "cannot open a terminal");

    int result = place_descriptors(inside, launch, message, child, &console);
    birth.controlling = console;
    result = result < 0 ? fail_errno(err, "cannot pass the command its descriptors")
                        : give_birth(inside, &birth, name, child, err);
    clear_descriptors(launch);
    return result;
}
