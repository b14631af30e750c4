/* One round of a poll loop: say what to wait for, wait, then ask what happened. */
#pragma once

#include "common/base/buf.h"
#include "common/base/clock.h"

#include <poll.h>

struct watch {
    struct buf entries; /* struct pollfd. After a wait, those with events, in order of number. */
    uint64_t deadline;
};

void watch_reset(struct watch *watch);
/* A closed descriptor (-1) is left out. With no events, only errors and hang-ups are seen. */
void watch_add(struct watch *watch, int fd, short events);
void watch_until(struct watch *watch, uint64_t deadline);
int watch_wait(struct watch *watch);
short watch_got(const struct watch *watch, int fd);

/* Whether `fd` has one of `events`, an error or a hang-up within `span`. */
bool fd_ready(int fd, short events, uint64_t span);
