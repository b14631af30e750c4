/*
 * Firecracker's jailer needs real root, so it cannot run in the bridge's sandbox. A helper of the
 * keeper starts it in namespaces of their own, where the jail is a tmpfs that ends with them.
 */
#include "tiers/vm/jail.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/watch.h"
#include "common/host/rights.h"
#include "keeper/limits/groups.h"
#include "tiers/guest/monitor_log.h"
#include "tiers/vm/vm.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/un.h>
#include <sys/wait.h>

#define BOOT_PATIENCE (60 * SECOND)
#define JAIL_NAMESPACES (CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC)
enum { KEEPER_FDS_MAX = 256 };

/* Each of the next three makes `name` in the jail's root, which is the working directory. */
static int copy_in(int from, const char *name, const struct identity *owner)
{
    if (from < 0)
        return -1;
    cleanup_fd int to = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to < 0)
        return -1;
    if (fd_copy_sparse(from, to) < 0)
        return -1;
    return fchown(to, owner->host_uid, owner->host_gid);
}

static int write_in(const char *text, const char *name, const struct identity *owner)
{
    cleanup_fd int file = memory_file("config", text, strlen(text));
    return copy_in(file, name, owner);
}

static int show_read_only(const char *source, const char *name)
{
    if (mknod(name, S_IFREG, 0) < 0)
        return -1;
    if (mount(source, name, NULL, MS_BIND, NULL) < 0)
        return -1;
    return mount(NULL, name, NULL, MS_BIND | MS_REMOUNT | MS_RDONLY | MS_NOSUID | MS_NODEV, NULL);
}

static int enter_empty_jail(const struct plan *plan)
{
    const char *root = vm_detail(plan, VM_JAIL_ROOT);
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return -1;
    if (mount("tmpfs", vm_detail(plan, VM_JAIL), "tmpfs", MS_NOSUID, "mode=0755,size=4g") < 0)
        return -1;
    if (make_folders(root, 0755) < 0)
        return -1;
    return chdir(root);
}

static int fill_jail(const struct plan *plan, int payload)
{
    cleanup_arena struct arena arena = {0};
    const char *folder = vm_detail(plan, VM_FOLDER);
    if (enter_empty_jail(plan) < 0)
        return -1;
    if (show_read_only(path_join(&arena, folder, "vmlinux"), "vmlinux") < 0)
        return -1;
    if (show_read_only(vm_detail(plan, VM_ROOT_DISK), "root.img") < 0)
        return -1;
    if (copy_in(payload, "initrd", &plan->identity) < 0)
        return -1;
    cleanup_fd int scratch = open(path_join(&arena, folder, "scratch.img"), O_RDONLY | O_CLOEXEC);
    if (copy_in(scratch, "scratch.img", &plan->identity) < 0)
        return -1;
    return write_in(vm_detail(plan, VM_JAIL_CONFIG), "config.json", &plan->identity);
}

static _Noreturn void execute_jailer(char **argv, int log)
{
    char *environment[] = {NULL};
    signals_reset();
    if (dup2(log, STDOUT_FILENO) < 0)
        _exit(SBX_STATUS_NOT_FOUND);
    if (dup2(log, STDERR_FILENO) < 0)
        _exit(SBX_STATUS_NOT_FOUND);
    execve(argv[0], argv, environment);
    _exit(SBX_STATUS_NOT_FOUND);
}

/* Returns the reading end of the jailer's log, or -1. */
static int start_jailer(const struct plan *plan)
{
    cleanup_arena struct arena arena = {0};
    int ends[2];
    char **argv = strings_array(&arena, &plan->monitor.argv);
    if (!argv)
        return fail_with(ENOMEM);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    cleanup_fd int reader = ends[0];
    cleanup_fd int writer = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return -1;
    if (pid == 0)
        execute_jailer(argv, writer);
    return fd_take(&reader);
}

/* It reads a byte at a time, because the guest's own bytes may follow the line at once. */
static int read_line(int link, char *line, size_t size)
{
    for (size_t length = 0; length + 1 < size; length++) {
        if (!fd_ready(link, POLLIN, SECOND))
            return -1;
        if (read(link, line + length, 1) != 1)
            return -1;
        if (line[length] == '\n')
            return 0;
    }
    return -1;
}

/* "CONNECT PORT" is answered with "OK PORT", or with a close while nobody listens in the guest. */
static int connect_to_guest(void)
{
    struct sockaddr_un address = {AF_UNIX, "vsock"};
    char answer[32] = "";
    cleanup_fd int link = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (link < 0)
        return -1;
    if (connect(link, (struct sockaddr *)&address, sizeof address) < 0)
        return -1;
    if (dprintf(link, "CONNECT %d\n", VM_VSOCK_PORT) < 0)
        return -1;
    if (read_line(link, answer, sizeof answer) < 0)
        return -1;
    if (!after(answer, "OK "))
        return -1;
    return fd_take(&link);
}

/* Returns the link once the guest listens, or -1 if Firecracker has ended or takes too long. */
static int await_guest(struct monitor_log *log)
{
    uint64_t deadline = clock_now() + BOOT_PATIENCE;
    while (log->fd >= 0 && clock_now() < deadline) {
        int link = connect_to_guest();
        if (link >= 0)
            return link;
        if (fd_ready(log->fd, POLLIN, 5 * MILLISECOND))
            log_read(log);
    }
    return -1;
}

static int explain_no_guest(struct monitor_log *log, sbx_error **err)
{
    log_explain(log, "Firecracker did not start", err);
    if (!file_exists(AT_FDCWD, "/dev/kvm"))
        return fail_advice(err, "it needs /dev/kvm; --runtime qemu does not");
    return -1;
}

static int run_jail(const struct plan *plan, int payload, struct channel *keeper, sbx_error **err)
{
    cleanup_message struct message in_cgroup = {0};
    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0)
        return fail_errno(err, "cannot prepare Firecracker's jail");
    if (expect_message(keeper, MSG_LIMITS, "the keeper", &in_cgroup, err) < 0)
        return -1;
    if (fill_jail(plan, payload) < 0)
        return fail_errno(err, "cannot fill Firecracker's jail");
    struct monitor_log log = {.fd = start_jailer(plan)};
    if (log.fd < 0)
        return fail_errno(err, "cannot start Firecracker's jailer");
    /* From here on it reads what the guest prints. The jail's socket is the jail's user's. */
    if (rights_keep_only(CAPABILITY(CAP_DAC_OVERRIDE)) < 0)
        return fail_errno(err, "cannot drop the capabilities of Firecracker's jail");
    cleanup_fd int link = await_guest(&log);
    if (link < 0)
        return explain_no_guest(&log, err);
    int fds[] = {link, log.fd};
    struct outgoing ready = {.type = MSG_READY, .fds = fds, .fd_count = COUNT(fds)};
    if (channel_send_blocking(keeper, &ready) < 0)
        return fail_errno(err, "cannot report to the keeper");
    return 0;
}

/* It is process 1 of the jail's namespaces, so they last until the jailer or this process ends. */
static _Noreturn void hold_jail(const struct plan *plan, int payload, int channel)
{
    struct channel keeper = {.fd = channel};
    sbx_error *error = NULL;
    prctl(PR_SET_NAME, "sbx-jail", 0, 0, 0);
    for (int fd = KEEPER_CHANNEL_FD; fd < KEEPER_FDS_MAX; fd++)
        if (fd != payload && fd != channel)
            close(fd);
    if (run_jail(plan, payload, &keeper, &error) == 0)
        wait(NULL);
    else
        (void)send_last_failure(&keeper, error);
    _exit(0);
}

/* The helper waits for MSG_LIMITS, so that all that it makes is in the sandbox's cgroups. */
static int start_helper(const struct plan *plan, const struct limiter *limiter,
                        struct init_process *init, struct channel *helper)
{
    int pair[2];
    if (channel_pair(pair) < 0)
        return -1;
    helper->fd = pair[0];
    cleanup_fd int theirs = pair[1];
    long pid = syscall(SYS_clone, JAIL_NAMESPACES | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid < 0)
        return -1;
    if (pid == 0)
        hold_jail(plan, init->payload, theirs);
    init->helper = (pid_t)pid;
    if (groups_admit(limiter, init->helper) < 0)
        return -1;
    return channel_send_blocking(helper, &(struct outgoing){.type = MSG_LIMITS});
}

int jail_attach(const struct plan *plan, const struct limiter *limiter, struct init_process *init,
                sbx_error **err)
{
    cleanup_channel struct channel helper = {.fd = -1};
    cleanup_message struct message ready = {0};
    if (start_helper(plan, limiter, init, &helper) < 0)
        return fail_errno(err, "cannot make the namespaces and the cgroup of Firecracker's jail");
    if (expect_message(&helper, MSG_READY, "Firecracker's jail", &ready, err) < 0)
        return -1;
    struct outgoing streams = {.type = MSG_MONITOR, .fds = ready.fds, .fd_count = ready.fd_count};
    (void)channel_post(&init->channel, &streams);
    return 0;
}

void jail_finish(struct init_process *init)
{
    if (!init->helper)
        return;
    if (kill(init->helper, SIGKILL) == 0)
        (void)TEMP_FAILURE_RETRY(waitpid(init->helper, NULL, 0));
}
