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

/* Moves the entries that have events to the front, and returns their number. */
static size_t keep_ready(struct pollfd *entries, size_t count)
{
    size_t ready = 0;
    for (size_t i = 0; i < count; i++) {
        if (!entries[i].revents)
            continue;
        entries[ready] = entries[i];
        ready++;
    }
    return ready;
}

/* Joins neighbouring entries of one descriptor, and returns how many entries are left. */
static size_t merge_repeats(struct pollfd *entries, size_t count)
{
    size_t last = 0;
    for (size_t i = 1; i < count; i++) {
        if (entries[i].fd == entries[last].fd) {
            entries[last].revents = (short)(entries[last].revents | entries[i].revents);
        } else {
            last++;
            entries[last] = entries[i];
        }
    }
    return last + 1;
}

/* watch_got is called for every descriptor, so the results are sorted for a binary search. */
static void index_events(struct watch *watch)
{
    struct pollfd *entries = (void *)watch->entries.data;
    size_t count = keep_ready(entries, watch->entries.length / sizeof *entries);
    if (count > 1) {
        qsort(entries, count, sizeof *entries, by_number);
        count = merge_repeats(entries, count);
    }
    buf_truncate(&watch->entries, count * sizeof *entries);
}

static int poll_for(struct pollfd *entries, size_t count, uint64_t span)
{
    if (span == NEVER)
        return ppoll(entries, count, NULL, NULL);
    struct timespec limit = clock_span(span);
    return ppoll(entries, count, &limit, NULL);
}

static uint64_t time_until(uint64_t deadline)
{
    if (deadline == NEVER)
        return NEVER;
    uint64_t now = clock_now();
    if (deadline <= now)
        return 0;
    return deadline - now;
}

int watch_wait(struct watch *watch)
{
    if (watch->entries.failed)
        return fail_with(ENOMEM);
    size_t count = watch->entries.length / sizeof(struct pollfd);
    int result = poll_for((void *)watch->entries.data, count, time_until(watch->deadline));
    if (result < 0 && errno != EINTR)
        return -1;
    index_events(watch);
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
    return poll_for(&entry, 1, span) > 0;
}
