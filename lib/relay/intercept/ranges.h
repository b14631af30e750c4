/*
 * A command could fetch an echo of a secret in ranges too short to hold it. So the server is asked
 * for a wider range, which is searched and then cut. Pure functions.
 */
#pragma once

#include "relay/intercept/side.h"

/* What the command has asked for. */
struct byte_range {
    bool is_set;
    bool is_suffix; /* Then `last` is the number of bytes at the end. */
    uint64_t first, last;
};

/* Which part of the body that comes is the command's. */
struct range_cut {
    bool is_set;
    uint64_t to_skip, to_keep; /* With nothing to keep, the range lies past the end. */
};

/* From the value of Range, which may be NULL. Several ranges count as none. */
struct byte_range range_parse_field(const char *value);
void range_write_wider(const struct byte_range *range, uint64_t margin, struct buf *out);
/* Takes a 206's Content-Range, and writes the fields for the command. Fails if a margin is lacking.
 */
int range_plan_cut(const struct byte_range *range, uint64_t margin, const char *content_range,
                   struct range_cut *cut, struct buf *fields);
struct slice range_cut_apply(struct range_cut *cut, struct slice data);
