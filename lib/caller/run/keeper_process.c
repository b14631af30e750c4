/*
 * The keeper's executable is embedded in the library and run from a sealed memory file. So a static
 * caller, an uninstalled build and a copied program all find the one that matches them, and no
 * command can overwrite it through /proc/self/exe.
 */
#include "caller/run/keeper_process.h"

#include "common/base/file.h"
#include "common/base/proc.h"
#include "common/wire/messages.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#ifndef MFD_EXEC
#define MFD_EXEC 0x10U
#endif

extern const char data_keeper[];
extern const size_t data_keeper_size;

int keeper_open(sbx_error **err)
{
    unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
    if (file_size_allowed(data_keeper_size) < 0)
        return fail(
            err, EFBIG,
            "cannot load the sandbox's keeper: it has %zu bytes, more than ulimit -f allows "
            "(raise that, and limit the command with --ulimit fsize=BYTES)",
            data_keeper_size);
    cleanup_fd int fd = memfd_create("sbx-keeper", flags | MFD_EXEC);
    if (fd < 0 && errno == EINVAL)
        fd = memfd_create("sbx-keeper", flags);
    if (fd >= 0 && fd_write_all(fd, data_keeper, data_keeper_size) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) == 0)
        return fd_take(&fd);
    error_set_errno(err, "cannot load the sandbox's keeper into memory");
    return errno == EACCES ? fail_advice(err, "the sysctl vm.memfd_noexec must be below 2") : -1;
}

struct departure {
    int executable, channel;
    int code;
};

/* Runs in the caller's memory, so it makes only async-signal-safe calls. */
__attribute__((no_sanitize("address", "thread"))) static int depart(void *argument)
{
    struct departure *departure = argument;
    char *argv[] = {(char *)"sbx-keeper", NULL}, *environment[] = {NULL};
    long executable =
        syscall(SYS_fcntl, departure->executable, F_DUPFD_CLOEXEC, KEEPER_CHANNEL_FD + 1);
    long channel = syscall(SYS_fcntl, departure->channel, F_DUPFD_CLOEXEC, KEEPER_CHANNEL_FD + 1);
    long null = syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR);
    /* Its own session keeps the terminal's signals, and a kill of the caller's group, away. */
    bool good = executable >= 0 && channel >= 0 && null >= 0 && syscall(SYS_setsid) >= 0 &&
                syscall(SYS_chdir, "/") == 0;
    for (long stream = 0; stream <= STDERR_FILENO; stream++)
        good = good && (stream == null || syscall(SYS_dup3, null, stream, 0) >= 0);
    if (good && syscall(SYS_dup3, channel, KEEPER_CHANNEL_FD, 0) >= 0 &&
        syscall(SYS_close_range, KEEPER_CHANNEL_FD + 1, INT_MAX, CLOSE_RANGE_CLOEXEC) == 0)
        syscall(SYS_execveat, executable, "", argv, environment, AT_EMPTY_PATH);
    departure->code = errno;
    return SBX_STATUS_FAILED;
}

/* Every signal stays blocked until the keeper has reset them, so no handler of the caller runs. */
static int clone_keeper(struct departure *departure, struct keeper_process *keeper)
{
    _Alignas(64) char stack[16 * 1024];
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int flags = CLONE_VM | CLONE_VFORK | SIGCHLD, pidfd = -1;
    pid_t pid = process_clone(depart, stack + sizeof stack, flags | CLONE_PIDFD, departure, &pidfd);
    if (pid < 0 && errno == EINVAL)
        pid = process_clone(depart, stack + sizeof stack, flags, departure);
    int code = pid < 0 ? errno : departure->code;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    keeper->pid = pid < 0 ? 0 : pid;
    keeper->pidfd = pid < 0 ? -1 : pidfd;
    return code ? (errno = code, -1) : 0;
}

int keeper_spawn(int executable, struct keeper_process *keeper, sbx_error **err)
{
    int pair[2];
    if (channel_pair(pair) < 0)
        return fail_errno(err, "cannot make a channel to the sandbox's keeper");
    cleanup_fd int theirs = pair[1];
    keeper->channel.fd = pair[0];
    if (clone_keeper(&(struct departure){executable, theirs, 0}, keeper) < 0)
        return fail_errno(err, "cannot start the sandbox's keeper");
    return 0;
}

void keeper_dismiss(struct keeper_process *keeper)
{
    /* Closing alone would not do: a child of the caller may hold a copy of the socket. */
    if (keeper->channel.fd >= 0)
        shutdown(keeper->channel.fd, SHUT_RDWR);
    channel_close(&keeper->channel);
    if (keeper->pidfd >= 0)
        process_reap(keeper->pidfd);
    else if (keeper->pid)
        (void)TEMP_FAILURE_RETRY(waitpid(keeper->pid, NULL, 0));
    keeper->pid = 0;
    fd_close(&keeper->pidfd);
}
