/* The clock that gives files their times. It moves in ticks of some milliseconds. */
#pragma once

#include "common/base/clock.h"

#include <stdbool.h>

static inline bool file_clock_is_later(const struct timespec *time, const struct timespec *other)
{
    if (time->tv_sec != other->tv_sec)
        return time->tv_sec > other->tv_sec;
    return time->tv_nsec > other->tv_nsec;
}

/* Waits, for about one tick, until a write would get a later time than `recent`. */
static inline void file_clock_pass(const struct timespec *recent)
{
    const uint64_t longest_tick = 20 * MILLISECOND;
    struct timespec now;
    uint64_t deadline = clock_now() + longest_tick;
    while (clock_now() < deadline) {
        clock_gettime(CLOCK_REALTIME_COARSE, &now);
        if (file_clock_is_later(&now, recent))
            return;
        clock_sleep(MILLISECOND / 5);
    }
}
