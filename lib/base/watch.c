/* A poll set that is rebuilt for each round. */
#include "base/watch.h"

void watch_reset(struct watch *watch)
{
    buf_truncate(&watch->entries, 0);
    watch->deadline = NEVER;
}

void watch_add(struct watch *watch, int fd, short events)
{
    struct pollfd entry = {.fd = fd, .events = events};
    if (fd >= 0)
        buf_add(&watch->entries, &entry, sizeof entry);
}

void watch_until(struct watch *watch, uint64_t deadline)
{
    watch->deadline = smaller(watch->deadline, deadline);
}

int watch_wait(struct watch *watch)
{
    uint64_t now = clock_now();
    struct timespec span = clock_span(watch->deadline > now ? watch->deadline - now : 0);
    if (watch->entries.failed)
        return errno = ENOMEM, -1;
    int result = ppoll((void *)watch->entries.data, watch->entries.length / sizeof(struct pollfd),
                       watch->deadline == NEVER ? NULL : &span, NULL);
    return result < 0 && errno != EINTR ? -1 : 0;
}

short watch_got(const struct watch *watch, int fd)
{
    const struct pollfd *entries = (void *)watch->entries.data;
    int events = 0;
    for (size_t i = 0; i < watch->entries.length / sizeof *entries; i++)
        if (entries[i].fd == fd)
            events |= entries[i].revents;
    return (short)events;
}

bool fd_ready(int fd, short events, uint64_t span)
{
    struct pollfd entry = {.fd = fd, .events = events};
    struct timespec limit = clock_span(span);
    return ppoll(&entry, 1, span == NEVER ? NULL : &limit, NULL) > 0;
}
