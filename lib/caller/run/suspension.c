/* Stops the caller's job after Ctrl-Z, and notices when it is in the foreground again. */
#include "caller/run/suspension.h"

#include "common/base/base.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

enum { TICK_NANOSECONDS = 50 * 1000 * 1000 };

/* A terminal that does not control the caller has no foreground for it. */
static bool is_in_background(int terminal)
{
    pid_t foreground = tcgetpgrp(terminal);
    return foreground > 0 && foreground != getpgrp();
}

/*
 * A shell waits for the whole group, which may hold a script or a pipeline. Where no shell could
 * continue the group, the kernel discards the signal, and the command simply goes on.
 */
static void stop_job(void)
{
    sigset_t stop;
    sigset_t before;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    pthread_sigmask(SIG_UNBLOCK, &stop, &before);
    kill(0, SIGTSTP);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* After `bg`, a shell's `fg` sends no signal, so only asking again and again tells of it. */
static int start_timer(int events)
{
    struct itimerspec ticks = {{0, TICK_NANOSECONDS}, {0, TICK_NANOSECONDS}};
    struct epoll_event readable = {.events = EPOLLIN};
    cleanup_fd int timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (timer < 0)
        return -1;
    if (timerfd_settime(timer, 0, &ticks, NULL) < 0)
        return -1;
    if (epoll_ctl(events, EPOLL_CTL_ADD, timer, &readable) < 0)
        return -1;
    return fd_take(&timer);
}

void suspension_begin(struct suspension *suspension, int terminal, int events)
{
    suspension_close(suspension, events);
    suspension->terminal = terminal;
    /* Without the timer, the terminal would never be taken again after `bg`. */
    suspension->timer = start_timer(events);
    if (suspension->timer >= 0 && tcgetpgrp(terminal) == getpgrp())
        stop_job();
}

bool suspension_step(struct suspension *suspension, int events)
{
    uint64_t ticks;
    if (suspension->terminal < 0)
        return false;
    (void)!read(suspension->timer, &ticks, sizeof ticks);
    if (is_in_background(suspension->terminal))
        return false;
    suspension_close(suspension, events);
    return true;
}

void suspension_close(struct suspension *suspension, int events)
{
    if (suspension->timer >= 0)
        (void)epoll_ctl(events, EPOLL_CTL_DEL, suspension->timer, NULL);
    fd_close(&suspension->timer);
    fd_close(&suspension->terminal);
}
