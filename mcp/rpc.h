/* JSON-RPC messages. A function that is given a json_object to put somewhere takes it over. */
#pragma once

#include "common.h"
#include "common/base/json.h"
#include "lines.h"

#define LINE_LIMIT (16 * MIB)
#define LINE_TOO_LONG_TEXT "Invalid request: the line is longer than the limit of 16 MiB"
/* An id or a progress token is sent back, perhaps many times, so its length is limited. */
enum { ID_MAX = 1024 };
#define ID_TEXT "an integer or a string of at most 1,024 bytes"

enum rpc_error {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_UNKNOWN_METHOD = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_VIOLATION = -32005,
    RPC_HEADER_MISMATCH = -32020,
    RPC_UNSUPPORTED_VERSION = -32022
};

/* Returns a text to free. Every function here exits if memory runs out. */
char *format(const char *pattern, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
/* Adds a line to *text, which may be NULL. */
void add_line(char **text, const char *line);
/* utf8_valid, for a long text that is known to hold no NUL. */
bool is_utf8(const char *text, size_t length);

/* NULL unless the member is a string. Unlike json_text, it takes one that holds a NUL. */
const char *member_text(json_object *object, const char *key);
/* With a NULL key, appends to a list. Returns `value`. */
json_object *put(json_object *container, const char *key, json_object *value);
json_object *put_object(json_object *container, const char *key);
json_object *put_list(json_object *container, const char *key);
void put_text(json_object *container, const char *key, const char *text);
void put_number(json_object *container, const char *key, int64_t number);
void put_flag(json_object *container, const char *key, bool flag);
void put_text_block(json_object *content, const char *text);

bool rpc_is_id(json_object *id);
/* `id` stays the caller's. */
json_object *rpc_result(json_object *id, json_object *result);
json_object *rpc_error(json_object *id, int code, const char *message, json_object *data);
/* The -32005 error for the first of a report's violations. */
json_object *rpc_violation(json_object *id, json_object *violations);
/* One sentence that says what was blocked and how to allow it, to free. */
char *violation_text(json_object *violation);
/* Queues and flushes the message, and frees it. */
void rpc_send(struct line_writer *writer, json_object *message);
