/* Numbers, sizes and durations as people type them. */
#pragma once

#include "common/base/arena.h"

/* Plain decimal digits, at most `max`. */
bool parse_count(const char *text, uint64_t max, uint64_t *out);
/* A decimal number such as 0.5, times `scale`. A positive number never rounds to 0. */
bool parse_scaled(const char *text, uint64_t scale, uint64_t *out);
/* Docker's sizes: 512m, 2G, 1.5gb, 64MiB. Every unit is a power of 1024. */
bool parse_size(const char *text, uint64_t *bytes);
/* 15, 1.5s, 500ms, 2m, 1h. */
bool parse_duration(const char *text, uint64_t *microseconds);

/* The shortest spelling that parse_size reads back exactly. */
const char *format_size(struct arena *arena, uint64_t bytes);
/* value / scale in decimal, for a scale that is a power of ten, whatever the locale. */
const char *format_scaled(struct arena *arena, uint64_t value, uint64_t scale);
