/* Text as editors save it, and as programs print it. */
#pragma once

#include "common/base/arena.h"
#include "common/base/buf.h"
#include "common/base/error.h"

#define TEXT_FILE_MAX MIB

/* The length of the UTF-8 character at `text`; 0 if it is invalid; -1 if it is cut short. */
int utf8_length(const char *text, size_t size);
/* The length of the start of `text` that is UTF-8 without a NUL. */
size_t utf8_valid_prefix(const char *text, size_t size);
bool utf8_valid(const char *text, size_t size);
/* Appends `text` with U+FFFD in place of each NUL and each byte that is not UTF-8. */
void utf8_add_repaired(struct buf *out, const char *text, size_t size);

/* Turns UTF-8 or UTF-16, with or without a BOM and with any line ends, into UTF-8 with LF. */
int text_decode(const char *data, size_t size, struct buf *out, sbx_error **err);
/* Reads and decodes a file that a user wrote, of at most TEXT_FILE_MAX bytes. */
int text_load(const char *path, struct buf *out, sbx_error **err);

/* A copy without white space at either end. */
const char *text_trim(struct arena *arena, const char *text);
/* A number for naming a file after a text. Two texts may have the same. */
uint64_t text_hash(const char *text);
/* Keeps in *best whichever of it and `candidate` looks more like a misspelling of `word`. */
void text_nearest(const char *word, const char *candidate, const char **best);
