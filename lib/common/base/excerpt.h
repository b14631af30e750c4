/* Chooses the part of a file that is shown to a model. */
#pragma once

#include "common/base/base.h"

#define EXCERPT_TEXT "text/plain"
#define EXCERPT_BYTES "application/octet-stream"

/* The units are lines for text, and else bytes. They count from 1. */
struct excerpt {
    const char *type; /* A media type: one of those two, or a picture's. */
    uint64_t first, count, total;
    size_t start, size; /* In the data. */
    bool line_is_cut;   /* It is only the start of one line, which is longer than the bound. */
};

/* The media type of a PNG, JPEG, GIF or WebP picture, or NULL. */
const char *picture_type(const char *data, size_t size);
/*
 * At most `count` units from `first` on, in at most `size_max` bytes. A `count` of 0 is no limit.
 * A picture is always taken whole.
 */
struct excerpt excerpt_choose(const char *data, size_t size, uint64_t first, uint64_t count,
                              size_t size_max);
