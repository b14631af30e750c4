/* The start and the end of a sandbox's first process, which init and the bridge share. */
#include "init/init.h"
#include "init/scope.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

/* In a tier where init is not process 1, a command could otherwise end it with any signal. */
static void block_signals(void)
{
    sigset_t all;
    /* Commands inherit the actions. The keeper ignores these two, and has reset all the others. */
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
}

static int close_all_but(int kept)
{
    if (close_range(0, (unsigned)kept - 1, 0) < 0)
        return -1;
    return close_range((unsigned)kept + 1, INT_MAX, 0);
}

static int watch_children(void)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    return signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK);
}

static int create_ruleset(struct inside *inside)
{
    if (inside->plan->nesting.is_allowed)
        return ruleset_create_without_files(&inside->ruleset, inside->plan->landlock_abi);
    return ruleset_create(&inside->ruleset, inside->plan->landlock_abi);
}

int init_prepare(struct inside *inside, setup_function *setup, sbx_error **err)
{
    block_signals();
    prctl(PR_SET_NAME, "sbx-init", 0, 0, 0);
    if (close_all_but(inside->keeper.fd) < 0)
        return fail_errno(err, "cannot close the keeper's descriptors");
    if (inside->plan->init.avoids_oom_kill)
        inside->oom_score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    inside->children = watch_children();
    if (inside->children < 0)
        return fail_errno(err, "cannot watch for the ends of processes");
    if (create_ruleset(inside) < 0)
        return fail_errno(err, "cannot make the Landlock rules");
    if (setup(inside, err) < 0)
        return -1;
    if (inside->arena.failed)
        return fail_memory(err);
    return 0;
}

int init_announce(struct inside *inside, sbx_error **err)
{
    struct outgoing ready = {.type = MSG_READY,
                             .data = &inside->ready,
                             .size = sizeof inside->ready,
                             .fds = inside->handover.items,
                             .fd_count = inside->handover.count};
    if (channel_send_blocking(&inside->keeper, &ready) < 0)
        return fail_errno(err, "cannot report to the keeper");
    each (fd, inside->handover)
        fd_close(fd);
    return 0;
}

_Noreturn void init_exit(struct inside *inside, const sbx_error *error)
{
    if (error)
        (void)send_last_failure(&inside->keeper, error);
    if (inside->kills_at_exit)
        scope_kill(inside->plan, 0);
    _exit(SBX_STATUS_FAILED);
}
