/* Ctrl-Z under a private terminal: hands the caller its terminal when the command stops. */
#include "keeper/keeper.h"

#include <signal.h>

/* A program that catches the key may take this long to tidy its screen and stop. */
#define KEY_LASTS (5 * SECOND)

/* A command must not stop the caller's job on its own, or it would outlast its --timeout there. */
static bool was_asked_to_stop(const struct run *run)
{
    uint64_t typed_at = run->streams.input.key_seen_at;
    return typed_at && clock_now() - typed_at < KEY_LASTS;
}

/*
 * Some editors answer the key with SIGSTOP, which the fallback also uses to limit CPU time. Init's
 * word of such a stop may come late, so one from shortly before the key counts too.
 */
static bool may_be_throttled(const struct keeper *keeper, const struct run *run)
{
    uint64_t throttled_at = keeper->limiter.throttled_at;
    return throttled_at && throttled_at + QUOTA_PERIOD >= run->streams.input.key_seen_at;
}

static void suspend(struct run *run)
{
    struct outgoing message = {
        .type = MSG_SUSPENDED, .fds = &run->streams.callers[0], .fd_count = 1};
    streams_suspend(&run->streams);
    if (channel_post(&run->caller, &message) < 0)
        channel_close(&run->caller);
}

void run_stopped(struct keeper *keeper, struct run *run, int signal)
{
    if (run->state != RUN_RUNNING)
        return;
    if (signal == SIGSTOP) {
        /* Whoever else sent it will also send SIGCONT. */
        if (was_asked_to_stop(run) && !may_be_throttled(keeper, run))
            suspend(run);
    } else if (signal == SIGTSTP && was_asked_to_stop(run)) {
        suspend(run);
    } else if (signal == SIGTSTP) {
        /* No shell would continue it. */
        init_order(&keeper->init, MSG_SIGNAL, run->id, SIGCONT);
    }
}
