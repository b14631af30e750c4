/* The keeper's start, its loop and its end. */
#include "keeper/keeper.h"
#include "keeper/limits/groups.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

/* The first descriptor is the lock on the changes, so they stay open for the keeper's life. */
static int enter_overlay(struct keeper *keeper, struct message *message, sbx_error **err)
{
    keeper->disk.folder = message->fds[0];
    for (size_t i = 1; i < message->fd_count; i++)
        if (setns(message->fds[i], 0) < 0)
            return fail_errno(err, "cannot reach the copy-on-write workspace");
    message->fd_count = 0;
    return 0;
}

/* Returns 1 with a plan, or 0 if the keeper was wanted for something else. */
static int receive_plan(struct keeper *keeper, tier_finder *find_tier, sbx_error **err)
{
    for (;;) {
        cleanup_message struct message message = {0};
        if (channel_receive_blocking(&keeper->caller, &message) < 0)
            return 0;
        if (message.type == MSG_MOUNT_CACHES)
            return caches_serve(&keeper->caller, &message, err);
        if (message.type == MSG_CACHES) {
            if (caches_take(keeper, &message, err) < 0)
                return -1;
            continue;
        }
        if (message.type == MSG_LOAD_RELAY) {
            network_preload_relay(&keeper->preloaded_relay);
            continue;
        }
        if (message.type == MSG_OVERLAY)
            return overlay_serve(&keeper->caller, &message, err);
        if (message.type == MSG_ENTER) {
            if (enter_overlay(keeper, &message, err) < 0)
                return -1;
            continue;
        }
        if (message_decode(&message, plan_codec, &keeper->plan, &keeper->arena) < 0)
            return fail_errno(err, "cannot read the plan");
        keeper->tier = find_tier(&keeper->plan);
        if (keeper->tier->takes_payload)
            keeper->init.payload = message_take_fd(&message);
        keeper->caller_pidfd = message_take_fd(&message);
        return 1;
    }
}

static void lose_caller(struct keeper *keeper)
{
    channel_close(&keeper->caller);
    sandbox_end(keeper, SBX_CANCELLED, NULL);
}

/* After MSG_READY the caller sends a command at once. A spare whose guards have moved ends. */
static void answer_check(struct keeper *keeper)
{
    bool is_usable =
        keeper->state < SANDBOX_DYING && protector_guards_are_in_place(&keeper->protector);
    protector_end_standby(&keeper->protector);
    if (!is_usable || channel_post(&keeper->caller, &(struct outgoing){.type = MSG_READY}) < 0)
        lose_caller(keeper);
}

static void hear_caller(struct keeper *keeper)
{
    while (keeper->caller.fd >= 0) {
        cleanup_message struct message message = {0};
        int received = channel_flush_and_receive(&keeper->caller, &message);
        if (received == 0)
            return;
        if (received < 0) {
            if (errno != EPIPE && errno != ECONNRESET)
                sandbox_end(keeper, SBX_CANCELLED, LOST_CALLER);
            lose_caller(keeper);
        } else if (message.type == MSG_CANCEL) {
            lose_caller(keeper);
        } else if (message.type == MSG_START) {
            run_begin(keeper, &message);
        } else if (message.type == MSG_LINK) {
            link_begin(keeper, &message);
        } else if (message.type == MSG_CHECK) {
            answer_check(keeper);
        }
    }
}

/* A child of the caller may hold the channels open, so its death is seen through a pidfd. */
static void notice_death(struct keeper *keeper, const struct watch *watch)
{
    if (!watch_got(watch, keeper->caller_pidfd))
        return;
    fd_close(&keeper->caller_pidfd);
    lose_caller(keeper);
    each_run (run, keeper)
        channel_close(&run->caller);
}

static bool is_finished(const struct keeper *keeper)
{
    if (keeper->state != SANDBOX_GONE || keeper->runs)
        return false;
    if (sandbox_outlives_commands(keeper))
        return true;
    /* The one command may still come, and its result must say why the sandbox has ended. */
    return keeper->last_id || keeper->caller.fd < 0;
}

static void take_signal(struct keeper *keeper, int signals)
{
    struct signalfd_siginfo signal;
    if (read(signals, &signal, sizeof signal) <= 0)
        return;
    if (signal.ssi_signo == SIGCHLD)
        sandbox_check_init(keeper);
    else
        sandbox_end(keeper, SBX_CANCELLED, "the sandbox's keeper was told to stop");
}

static void serve(struct keeper *keeper, int signals)
{
    struct watch watch = {0};
    while (!is_finished(keeper)) {
        watch_reset(&watch);
        watch_add(&watch, signals, POLLIN);
        watch_add(&watch, keeper->caller_pidfd, POLLIN);
        watch_add(&watch, keeper->caller.fd, channel_events(&keeper->caller));
        link_watch(keeper, &watch);
        sandbox_watch(keeper, &watch);
        budget_watch(keeper, &watch);
        disk_limit_watch(keeper, &watch);
        runs_watch(keeper, &watch);
        protection_watch(keeper, &watch);
        if (watch_wait(&watch) < 0) {
            sandbox_end(keeper, SBX_CANCELLED, "the sandbox's keeper could not go on");
            buf_free(&watch.entries);
            sandbox_check_init(keeper);
            continue;
        }
        if (watch_got(&watch, signals))
            take_signal(keeper, signals);
        notice_death(keeper, &watch);
        link_step(keeper, &watch);
        sandbox_step(keeper, &watch);
        budget_step(keeper, &watch);
        disk_limit_step(keeper);
        runs_step(keeper, &watch);
        protection_step(keeper);
        if (watch_got(&watch, keeper->caller.fd))
            hear_caller(keeper);
        if (protection_stand_by(keeper, &keeper->failure) < 0)
            sandbox_end(keeper, SBX_SETUP_FAILED, error_message(keeper->failure));
    }
    buf_free(&watch.entries);
}

/* A signal to stop comes through the loop, so that the keeper cleans up first. */
static int watch_signals(void)
{
    sigset_t stopping;
    signals_reset();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    sigemptyset(&stopping);
    sigaddset(&stopping, SIGTERM);
    sigaddset(&stopping, SIGINT);
    sigaddset(&stopping, SIGHUP);
    sigaddset(&stopping, SIGCHLD);
    sigprocmask(SIG_SETMASK, &stopping, NULL);
    return signalfd(-1, &stopping, SFD_CLOEXEC);
}

static void end_unused_relay(struct keeper *keeper)
{
    relay_process_kill(&keeper->preloaded_relay);
    relay_process_reap(&keeper->preloaded_relay, true);
}

static int report_failure(struct keeper *keeper)
{
    (void)send_last_failure(&keeper->caller, keeper->failure);
    return EXIT_FAILURE;
}

int keeper_main(tier_finder *find_tier)
{
    static struct keeper keeper = {.caller = {.fd = KEEPER_CHANNEL_FD},
                                   .caller_pidfd = -1,
                                   .link.channel.fd = -1,
                                   .init = {.payload = -1, .channel = {.fd = -1}},
                                   .listener = -1,
                                   .disk = {.folder = -1},
                                   .namespaces = {-1, -1}};
    prctl(PR_SET_NAME, "sbx-keeper", 0, 0, 0);
    int signals = watch_signals();
    if (signals < 0) {
        error_set_errno(&keeper.failure, "cannot watch for signals");
        return report_failure(&keeper);
    }
    keeper.preloaded_relay = RELAY_PROCESS_NONE;
    int planned = receive_plan(&keeper, find_tier, &keeper.failure);
    if (planned <= 0)
        end_unused_relay(&keeper);
    if (planned < 0)
        return report_failure(&keeper);
    if (planned == 0)
        return EXIT_SUCCESS;
    if (sandbox_start(&keeper, &keeper.failure) < 0)
        sandbox_end(&keeper, SBX_SETUP_FAILED, error_message(keeper.failure));
    /* The command may have come with the plan. */
    hear_caller(&keeper);
    serve(&keeper, signals);
    network_stop(keeper.network);
    end_unused_relay(&keeper);
    if (keeper.plan.sweep)
        groups_sweep(&keeper.plan.placement);
    return EXIT_SUCCESS;
}
