/* The head of an HTTP/1 message, taken apart so that it can be written anew. Pure functions. */
#pragma once

#include "common/base/arena.h"
#include "common/base/buf.h"

struct http_field {
    const char *name, *value;
};

struct http_fields {
    const char *first_line;
    VEC(struct http_field) fields;
};

/* Returns the head's size, 0 if it is not whole yet, or -1 if it is malformed or too long. */
ssize_t fields_read(struct arena *arena, const char *data, size_t size, struct http_fields *head);
bool field_is(const struct http_field *field, const char *name);
/* Whether the field is about one connection or about the proxy, and so is not passed on. */
bool field_is_for_one_hop(const struct http_field *field);
void field_write(const struct http_field *field, struct buf *out);
/* The number in "HTTP/1.1 200 OK" or the like, or 0. */
unsigned http_status_of(const char *line, size_t length);
