/* Monotonic time in microseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MILLISECOND UINT64_C(1000)
#define SECOND (1000 * MILLISECOND)
#define NEVER UINT64_MAX

static inline uint64_t clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec / 1000;
}

static inline struct timespec clock_span(uint64_t span)
{
    return (struct timespec){(time_t)(span / SECOND), (long)(span % SECOND * 1000)};
}

static inline void clock_sleep(uint64_t span)
{
    struct timespec pause = clock_span(span);
    nanosleep(&pause, NULL);
}
