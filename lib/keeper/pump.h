/* Copies one stream without ever blocking on it, and without changing the caller's descriptor. */
#pragma once

#include "base/watch.h"

struct pump {
    int from, to;     /* Owned; `to` may be -1, to discard. Both are closed at the end. */
    struct buf held;  /* Read and not yet written. */
    struct buf *tail; /* Keeps the last of what passed, or NULL. */
    bool active;
    bool to_terminal; /* At the end of the input, type the end-of-file character. */
    bool mid_line;
    uint64_t owed; /* After pump_settle: how much more must pass at most. */
    bool settling;
};

/* Takes both descriptors. */
void pump_start(struct pump *pump, int from, int to);
void pump_watch(const struct pump *pump, struct watch *watch);
void pump_step(struct pump *pump, const struct watch *watch);
/* The writer is done. The pump is settled when what it wrote until now has passed. */
void pump_settle(struct pump *pump);
bool pump_settled(const struct pump *pump);
void pump_stop(struct pump *pump);
