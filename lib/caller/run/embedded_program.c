/* Puts an embedded program in a memory file, and runs it without copying the caller. */
#include "caller/run/embedded_program.h"

#include "common/base/file.h"
#include "common/base/proc.h"
#include "common/wire/messages.h"

#include <sched.h>
#include <sys/mman.h>

#ifndef MFD_EXEC
#define MFD_EXEC 0x10U
#endif

#define UNSANITIZED __attribute__((no_sanitize("address", "thread")))

static int make_sealed_file(const struct embedded_program *embedded)
{
    unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
    cleanup_fd int fd = memfd_create(embedded->name, flags | MFD_EXEC);
    /* Kernels before 6.3 do not know MFD_EXEC. */
    if (fd < 0 && errno == EINVAL)
        fd = memfd_create(embedded->name, flags);
    if (fd < 0)
        return -1;
    if (fd_write_all(fd, embedded->code, embedded->size) < 0)
        return -1;
    /*
     * F_SEAL_WRITE fails with EBUSY while the kernel itself holds a page of the file, as it may on
     * a busy machine. Nothing has mapped this new file, so to forbid future writes forbids them
     * all.
     */
    int seals = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE;
    if (fcntl(fd, F_ADD_SEALS, seals) < 0)
        return -1;
    return fd_take(&fd);
}

int embedded_open(const struct embedded_program *embedded, sbx_error **err)
{
    if (file_size_allowed(embedded->size) < 0)
        return fail(err, EFBIG, "cannot load %s: it has %zu bytes, more than ulimit -f allows (%s)",
                    embedded->role, embedded->size, embedded->size_advice);
    int fd = make_sealed_file(embedded);
    if (fd >= 0)
        return fd;
    error_set_errno(err, "cannot load %s into memory", embedded->role);
    if (errno == EACCES)
        return fail_advice(err, "the sysctl vm.memfd_noexec must be below 2");
    return -1;
}

struct exec_request {
    const char *name;
    int executable;
    int channel;
    int failure; /* The child stores its errno here if it cannot execute the program. */
};

/*
 * The next three functions run in the child, which shares the caller's memory until it executes
 * the program. They make nothing but raw system calls.
 */
UNSANITIZED static int detach_from_caller(void)
{
    long null = syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR);
    if (null < 0)
        return -1;
    /* Its own session keeps the terminal's signals, and a kill of the caller's group, away. */
    if (syscall(SYS_setsid) < 0)
        return -1;
    if (syscall(SYS_chdir, "/") < 0)
        return -1;
    for (long stream = 0; stream <= STDERR_FILENO; stream++) {
        if (stream == null)
            continue;
        if (syscall(SYS_dup3, null, stream, 0) < 0)
            return -1;
    }
    return 0;
}

/* Returns only if it fails. */
UNSANITIZED static void execute(const struct exec_request *request)
{
    char *argv[] = {(char *)request->name, NULL};
    char *environment[] = {NULL};
    /* Either descriptor may have one of the numbers that are about to be reused. */
    long executable =
        syscall(SYS_fcntl, request->executable, F_DUPFD_CLOEXEC, KEEPER_CHANNEL_FD + 1);
    if (executable < 0)
        return;
    long channel = syscall(SYS_fcntl, request->channel, F_DUPFD_CLOEXEC, KEEPER_CHANNEL_FD + 1);
    if (channel < 0)
        return;
    if (detach_from_caller() < 0)
        return;
    if (syscall(SYS_dup3, channel, KEEPER_CHANNEL_FD, 0) < 0)
        return;
    if (syscall(SYS_close_range, KEEPER_CHANNEL_FD + 1, INT_MAX, CLOSE_RANGE_CLOEXEC) < 0)
        return;
    syscall(SYS_execveat, executable, "", argv, environment, AT_EMPTY_PATH);
}

UNSANITIZED static int child_main(void *argument)
{
    struct exec_request *request = argument;
    execute(request);
    request->failure = errno;
    return SBX_STATUS_FAILED;
}

static pid_t clone_child(struct exec_request *request, int *pidfd)
{
    _Alignas(64) char stack[16 * 1024];
    int flags = CLONE_VM | CLONE_VFORK | SIGCHLD;
    pid_t pid =
        process_clone(child_main, stack + sizeof stack, flags | CLONE_PIDFD, request, pidfd);
    if (pid < 0 && errno == EINVAL)
        pid = process_clone(child_main, stack + sizeof stack, flags, request);
    return pid;
}

int embedded_spawn(const struct embedded_program *embedded, int executable, int channel, pid_t *pid,
                   int *pidfd, sbx_error **err)
{
    struct exec_request request = {embedded->name, executable, channel};
    sigset_t all, before;
    *pidfd = -1;

    /* With every signal blocked, no handler of the caller can run in the child. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    *pid = clone_child(&request, pidfd);
    if (*pid < 0) {
        request.failure = errno;
        *pid = 0;
        *pidfd = -1;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    if (!request.failure)
        return 0;
    errno = request.failure;
    return fail_errno(err, "cannot start %s", embedded->role);
}
