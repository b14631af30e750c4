/* What a wrapped server says, passed on so that none of it can pose as sbx's own words. */
#pragma once

#include "../json_span.h"
#include "../rpc.h"

/*
 * Appends one message of the server to `out`, with `violations` added unless that is NULL. Returns
 * false, and appends nothing, if a key is repeated so that clients could miss sbx's additions.
 */
bool forward_message(struct line_writer *out, struct json_span message, json_object *violations);
/* Puts a line of the server's standard error, or one that is no message, in the log. */
void forward_to_log(const char *line, size_t length);

#define LOG_LINE_LIMIT (256 * (size_t)1024)
