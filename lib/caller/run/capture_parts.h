/* The layers below capture.c: output goes through the terminal's rules, then is cut to size. */
#pragma once

#include "caller/run/capture.h"

/* capture_lines.c */

/* Adds output as a terminal would show it. */
void capture_add_text(struct capture *capture, const char *data, size_t size);
/* The same, but much faster on a large piece of plain text. */
void capture_add_bulk_text(struct capture *capture, const char *data, size_t size);
/* Keeps the current line, with a newline. */
void capture_end_line(struct capture *capture);
/* Keeps what there is of the current line, as capture_take describes. */
void capture_flush_line(struct capture *capture, bool final);

/* capture_ends.c */

/* Adds to the head until that is full, and then to the tail. */
void capture_keep(struct capture *capture, const char *data, size_t size);
/* Moves the head and the tail to `out`, with a mark between them if anything was left out. */
void capture_take_ends(struct capture *capture, struct buf *out);
/* The length of a UTF-8 character that is cut short at the end of `data`, or 0. */
size_t partial_character_length(const char *data, size_t size);

/* capture_watch.c */

/* Looks for the awaited text in the next bytes that are kept. */
void capture_look_at(struct capture *capture, const char *data, size_t size);

/* Whether a byte of UTF-8 continues a character. */
static inline bool continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}
