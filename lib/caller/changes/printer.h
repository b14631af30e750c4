/* Writes a patch or a review to a descriptor, line by line and in bounded memory. */
#pragma once

#include "common/base/buf.h"

struct printer {
    int fd;
    /* 0 for a patch. Otherwise lines are escaped for a person, and folded to so many columns. */
    size_t width;
    struct buf pending;
    int code; /* The errno of the first failure, after which nothing more is written. */
};

/* Prints `mark`, which is sbx's own, then `text`, then a newline. */
void printer_line(struct printer *printer, const char *mark, const char *text, size_t size);
/* Prints each line of a text, all of which end in a newline. */
void printer_lines(struct printer *printer, const struct buf *lines);
void printer_format(struct printer *printer, const char *format, ...) PRINTF_LIKE(2, 3);
/* Returns -1, with errno, if anything has failed so far. */
int printer_flush(struct printer *printer);
void printer_free(struct printer *printer);

#define cleanup_printer __attribute__((cleanup(printer_free)))
