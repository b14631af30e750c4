/* The keeper's own filter: as the interpreter reads it, and as the kernel enforces it. */
#include "common/bpf/syscalls.h"
#include "keeper/keeper_rights.h"
#include "unit.h"

#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <termios.h>

extern const program keeper_filter;

static bool allows(int number, uint64_t first, uint64_t second)
{
    struct seccomp_data call = {.nr = number, .arch = abis[0].audit, .args = {first, second}};
    return program_run(&keeper_filter, &call) == SECCOMP_RET_ALLOW;
}

TEST(the_keepers_filter_allows_no_new_socket_namespace_device_or_kernel_code)
{
    static const int forbidden[] = {SYS_socket,
                                    SYS_bind,
                                    SYS_listen,
                                    SYS_unshare,
                                    SYS_clone3,
                                    SYS_chroot,
                                    SYS_pivot_root,
                                    SYS_umount2,
                                    SYS_mknodat,
                                    SYS_linkat,
                                    SYS_fsetxattr,
                                    SYS_ptrace,
                                    SYS_memfd_create,
                                    SYS_process_vm_writev,
                                    SYS_bpf,
                                    SYS_keyctl,
                                    SYS_userfaultfd,
                                    SYS_perf_event_open,
                                    SYS_init_module,
                                    SYS_finit_module,
                                    SYS_kexec_load,
                                    SYS_reboot,
                                    SYS_execve,
                                    SYS_io_uring_setup,
                                    SYS_open_by_handle_at};
    for (size_t i = 0; i < COUNT(forbidden); i++)
        ck_assert_msg(!allows(forbidden[i], 0, 0), "syscall %d", forbidden[i]);

    ck_assert(allows(SYS_clone, SIGCHLD, 0));
    ck_assert(!allows(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0));
    ck_assert(!allows(SYS_clone, CLONE_NEWNS | SIGCHLD, 0));
    ck_assert(allows(SYS_socketpair, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC));
    ck_assert(!allows(SYS_socketpair, AF_UNIX, SOCK_DGRAM));
    ck_assert(!allows(SYS_ioctl, 0, TIOCSTI));
}

/* The profile has these as bare numbers. */
TEST(the_keepers_filter_allows_the_requests_that_the_keeper_makes)
{
    static const unsigned long requests[] = {TCGETS,
                                             TCSETS,
                                             TIOCGWINSZ,
                                             TIOCSWINSZ,
                                             FIONREAD,
                                             SECCOMP_IOCTL_NOTIF_RECV,
                                             SECCOMP_IOCTL_NOTIF_SEND,
                                             SECCOMP_IOCTL_NOTIF_ID_VALID};
    for (size_t i = 0; i < COUNT(requests); i++)
        ck_assert_msg(allows(SYS_ioctl, 0, requests[i]), "request %#lx", requests[i]);
}

/* Returns the wait status of a child that makes the call, which does nothing with no flags. */
static int status_after(long number, const struct plan *plan)
{
    int status = 0;
    pid_t child = fork();
    ck_assert_int_ge(child, 0);
    if (child == 0) {
        /* It must leave no core file. */
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
        if (keeper_give_up_rights(plan, &(struct tier_ops){0}, NULL) < 0)
            _exit(EXIT_FAILURE);
        (void)syscall(number, 0);
        _exit(EXIT_SUCCESS);
    }
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    return status;
}

TEST(a_call_outside_its_list_kills_the_keeper)
{
    struct plan confined = {0};
    struct plan unconfined = {.keeper.keeps_rights = true};
    ck_assert_int_eq(status_after(SYS_unshare, &confined), SIGSYS);
    ck_assert_int_eq(status_after(SYS_getppid, &confined), 0);
    ck_assert_int_eq(status_after(SYS_unshare, &unconfined), 0);
}
