/* The loop of sbx-run and of sbx-ctl exec. */
#include "supervise.h"

#include "common/base/clock.h"
#include "common/live/stop_grace.h"
#include "signals.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>

static void send_signal(void *process, int signal)
{
    sbx_process_signal(process, signal, NULL);
}

static void print_notes(const char *program, const sbx_report *report)
{
    if (!sbx_report_message(report) && !sbx_report_note(report, 0))
        return;
    prepare_for_last_words();
    if (sbx_report_message(report))
        fprintf(stderr, "%s: %s\n", program, sbx_report_message(report));
    for (size_t i = 0; sbx_report_note(report, i); i++)
        fprintf(stderr, "%s: %s\n", program, sbx_report_note(report, i));
}

struct stopping {
    bool has_begun;
    uint64_t kill_at;
};

/* As poll takes it. */
static int time_left(const struct stopping *stopping)
{
    uint64_t now = clock_now();
    if (stopping->kill_at == NEVER)
        return -1;
    if (now >= stopping->kill_at)
        return 0;
    return (int)((stopping->kill_at - now) / MILLISECOND) + 1;
}

static void stop(sbx_process *process, struct stopping *stopping)
{
    if (stopping->has_begun)
        return;
    *stopping = (struct stopping){true, clock_now() + LIVE_STOP_GRACE};
    send_signal(process, SIGTERM);
    send_signal(process, SIGCONT);
}

int supervise(const char *program, sbx_process *process, sbx_live *live)
{
    enum { PROCESS, SIGNALS, LIVE, WATCHED };
    struct stopping stopping = {.kill_at = NEVER};
    struct pollfd watched[WATCHED] = {
        [PROCESS] = {.fd = sbx_process_fd(process), .events = POLLIN},
        [SIGNALS] = {.fd = catch_signals(), .events = POLLIN},
        [LIVE] = {.fd = live ? sbx_live_fd(live) : -1, .events = POLLIN},
    };
    const sbx_report *report = sbx_process_step(process);
    while (!report) {
        int ready = poll(watched, WATCHED, time_left(&stopping));
        if (ready > 0 && watched[SIGNALS].revents)
            forward_signal(watched[SIGNALS].fd, send_signal, process);
        if (ready > 0 && watched[LIVE].revents && !sbx_live_step(live))
            stop(process, &stopping);
        if (time_left(&stopping) == 0) {
            sbx_process_cancel(process);
            stopping.kill_at = NEVER;
        }
        report = sbx_process_step(process);
    }
    print_notes(program, report);
    return sbx_report_exit_code(report);
}
