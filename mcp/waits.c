/* One round of a poll loop. */
#include "transport.h"

#include <signal.h>
#include <sys/signalfd.h>

size_t waits_add(struct waits *waits, int fd, short events)
{
    if (waits->count == waits->capacity) {
        waits->capacity = 2 * waits->capacity + 8;
        waits->fds = must(realloc(waits->fds, waits->capacity * sizeof *waits->fds));
    }
    waits->fds[waits->count] = (struct pollfd){.fd = fd, .events = events};
    return ++waits->count;
}

bool waits_got(const struct waits *waits, size_t ticket)
{
    return ticket && waits->fds[ticket - 1].revents;
}

void waits_until(struct waits *waits, uint64_t deadline)
{
    waits->deadline = earlier(waits->deadline, deadline);
}

void waits_wait(struct waits *waits)
{
    uint64_t span = waits->deadline - earlier(waits->deadline, now());
    poll(waits->fds, waits->count,
         waits->deadline == NEVER ? -1 : (int)earlier((span + 999) / 1000, INT32_MAX));
}

int catch_signals(void)
{
    sigset_t set;
    signal(SIGPIPE, SIG_IGN);
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGHUP);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC);
}
