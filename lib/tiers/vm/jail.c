/*
 * Firecracker's jailer needs real root, so it cannot run in the bridge's sandbox. A helper of the
 * keeper starts it in namespaces of their own, where the jail is a tmpfs that ends with them.
 */
#include "common/base/file.h"
#include "common/base/watch.h"
#include "common/wire/messages.h"
#include "keeper/limits/groups.h"
#include "tiers/guest/monitor_log.h"
#include "tiers/tier.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/un.h>
#include <sys/wait.h>

#define BOOT_PATIENCE (60 * SECOND)

static int copy_in(int from, const char *name, const struct identity *owner)
{
    cleanup_fd int to = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return from < 0 || to < 0 || fd_copy_sparse(from, to) < 0
               ? -1
               : fchown(to, owner->host_uid, owner->host_gid);
}

static int show(const char *source, const char *name)
{
    if (mknod(name, S_IFREG, 0) < 0 || mount(source, name, NULL, MS_BIND, NULL) < 0)
        return -1;
    return mount(NULL, name, NULL, MS_BIND | MS_REMOUNT | MS_RDONLY | MS_NOSUID | MS_NODEV, NULL);
}

static int fill_jail(const struct plan *plan, int payload, sbx_error **err)
{
    const struct monitor *monitor = &plan->monitor;
    cleanup_arena struct arena arena = {0};
    cleanup_fd int scratch =
        open(arena_printf(&arena, "%s/scratch.img", monitor->vm_folder), O_RDONLY | O_CLOEXEC);
    cleanup_fd int config =
        memory_file("config", monitor->jail_config, strlen(monitor->jail_config));
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("tmpfs", monitor->jail, "tmpfs", MS_NOSUID, "mode=0755,size=4g") < 0 ||
        make_folders(monitor->jail_root, 0755) < 0 || chdir(monitor->jail_root) < 0 ||
        show(arena_printf(&arena, "%s/vmlinux", monitor->vm_folder), "vmlinux") < 0 ||
        show(monitor->vm_root, "root.img") < 0 || copy_in(payload, "initrd", &plan->identity) < 0 ||
        copy_in(scratch, "scratch.img", &plan->identity) < 0 ||
        copy_in(config, "config.json", &plan->identity) < 0)
        return fail_errno(err, "cannot fill Firecracker's jail");
    return 0;
}

static pid_t start_jailer(const struct plan *plan, int log)
{
    cleanup_arena struct arena arena = {0};
    char **argv = strings_array(&arena, &plan->monitor.argv), *environment[] = {NULL};
    pid_t pid = argv ? fork() : -1;
    if (pid != 0)
        return pid;
    signals_reset();
    if (dup2(log, STDOUT_FILENO) >= 0 && dup2(log, STDERR_FILENO) >= 0)
        execve(argv[0], argv, environment);
    _exit(SBX_STATUS_NOT_FOUND);
}

/* "CONNECT PORT" is answered with "OK PORT", or with a close while nobody listens in the guest. */
static int shake_hands(void)
{
    struct sockaddr_un address = {AF_UNIX, "vsock"};
    char answer[32] = "";
    cleanup_fd int link = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (link < 0 || connect(link, (struct sockaddr *)&address, sizeof address) < 0 ||
        dprintf(link, "CONNECT %d\n", GUEST_VSOCK_PORT) < 0)
        return -1;
    /* A byte at a time, because the guest's own bytes may follow at once. */
    for (size_t length = 0; !strchr(answer, '\n'); length++)
        if (length == sizeof answer - 1 || !fd_ready(link, POLLIN, SECOND) ||
            read(link, answer + length, 1) != 1)
            return -1;
    return after(answer, "OK ") ? fd_take(&link) : -1;
}

static int run_jail(const struct plan *plan, int payload, struct channel *keeper, sbx_error **err)
{
    cleanup_message struct message go = {0};
    int ends[2];
    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "cannot prepare Firecracker's jail");
    if (expect_message(keeper, MSG_LIMITS, "the keeper", &go, err) < 0 ||
        fill_jail(plan, payload, err) < 0)
        return -1;
    struct monitor_log log = {.fd = ends[0]};
    pid_t jailer = start_jailer(plan, ends[1]);
    fd_close(&ends[1]);
    for (uint64_t deadline = clock_now() + BOOT_PATIENCE;
         jailer > 0 && log.fd >= 0 && clock_now() < deadline;) {
        int fds[] = {shake_hands(), log.fd};
        if (fds[0] >= 0)
            return channel_send_blocking(
                       keeper, &(struct outgoing){.type = MSG_READY, .fds = fds, .fd_count = 2}) < 0
                       ? fail_errno(err, "cannot report to the keeper")
                       : close(fds[0]);
        if (fd_ready(log.fd, POLLIN, 5 * MILLISECOND))
            log_read(&log, NULL, NULL);
    }
    log_explain(&log, "Firecracker did not start", err);
    return file_exists(AT_FDCWD, "/dev/kvm")
               ? -1
               : fail_advice(err, "it needs /dev/kvm; --runtime qemu does not");
}

static _Noreturn void hold_jail(const struct plan *plan, int payload, int channel)
{
    struct channel keeper = {.fd = channel};
    sbx_error *error = NULL;
    for (int fd = KEEPER_CHANNEL_FD; fd < 256; fd++)
        if (fd != payload && fd != channel)
            close(fd);
    if (run_jail(plan, payload, &keeper, &error) == 0)
        wait(NULL);
    else
        (void)send_last_failure(&keeper, error);
    _exit(0);
}

int jail_attach(const struct plan *plan, const struct limiter *limiter, struct init_process *init,
                sbx_error **err)
{
    cleanup_message struct message ready = {0};
    int pair[2];
    if (channel_pair(pair) < 0)
        return fail_errno(err, "cannot make a channel to Firecracker's jail");
    cleanup_channel struct channel helper = {.fd = pair[0]};
    long pid =
        syscall(SYS_clone, CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | SIGCHLD, NULL,
                NULL, NULL, NULL);
    if (pid == 0)
        hold_jail(plan, init->payload, pair[1]);
    fd_close(&pair[1]);
    init->helper = pid < 0 ? 0 : (pid_t)pid;
    if (pid < 0 || groups_admit(limiter, init->helper) < 0 ||
        channel_send_blocking(&helper, &(struct outgoing){.type = MSG_LIMITS}) < 0)
        return fail_errno(err, "cannot make the namespaces and the cgroup of Firecracker's jail");
    if (expect_message(&helper, MSG_READY, "Firecracker's jail", &ready, err) < 0)
        return -1;
    (void)channel_post(
        &init->channel,
        &(struct outgoing){.type = MSG_MONITOR, .fds = ready.fds, .fd_count = ready.fd_count});
    return 0;
}

void jail_finish(const struct plan *plan, struct init_process *init)
{
    (void)plan;
    if (init->helper && kill(init->helper, SIGKILL) == 0)
        (void)TEMP_FAILURE_RETRY(waitpid(init->helper, NULL, 0));
}
