/* Writes whole lines to a record's file. */
#pragma once

#include "caller/report/record_file.h"

/* Fails if it is known that a log cannot take `size` more bytes. */
int record_file_reserve(struct record_file *file, size_t size, sbx_error **err);
/* After a failure, a file holds no part of the line. */
int record_file_write(struct record_file *file, const struct buf *line, sbx_error **err);
/* Takes an earlier command's line out of a RECORD_LATEST, where this one's cannot be made. */
void record_file_clear(const struct record_file *file);
