/* A poll set that is rebuilt for each round. */
#include "common/base/watch.h"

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

static int by_number(const void *a, const void *b)
{
    return ((const struct pollfd *)a)->fd - ((const struct pollfd *)b)->fd;
}

/* Every watcher asks about each of its descriptors, so an answer must not cost a pass over all. */
static void keep_events(struct watch *watch)
{
    struct pollfd *entries = (void *)watch->entries.data;
    size_t ready = 0;
    for (size_t i = 0; i < watch->entries.length / sizeof *entries; i++)
        if (entries[i].revents)
            entries[ready++] = entries[i];
    if (ready > 1)
        qsort(entries, ready, sizeof *entries, by_number);
    size_t distinct = 0;
    for (size_t i = 0; i < ready; i++) {
        if (distinct && entries[distinct - 1].fd == entries[i].fd)
            entries[distinct - 1].revents =
                (short)(entries[distinct - 1].revents | entries[i].revents);
        else
            entries[distinct++] = entries[i];
    }
    buf_truncate(&watch->entries, distinct * sizeof *entries);
}

int watch_wait(struct watch *watch)
{
    uint64_t now = clock_now();
    struct timespec span = clock_span(watch->deadline > now ? watch->deadline - now : 0);
    if (watch->entries.failed) {
        errno = ENOMEM;
        return -1;
    }
    int result = ppoll((void *)watch->entries.data, watch->entries.length / sizeof(struct pollfd),
                       watch->deadline == NEVER ? NULL : &span, NULL);
    if (result < 0 && errno != EINTR)
        return -1;
    keep_events(watch);
    return 0;
}

short watch_got(const struct watch *watch, int fd)
{
    struct pollfd wanted = {.fd = fd};
    if (!watch->entries.length)
        return 0;
    const struct pollfd *found =
        bsearch(&wanted, watch->entries.data, watch->entries.length / sizeof wanted, sizeof wanted,
                by_number);
    if (!found)
        return 0;
    return found->revents;
}

bool fd_ready(int fd, short events, uint64_t span)
{
    struct pollfd entry = {.fd = fd, .events = events};
    struct timespec limit = clock_span(span);
    return ppoll(&entry, 1, span == NEVER ? NULL : &limit, NULL) > 0;
}
