/* JSON that is read in place, with no memory of its own. json_span.c says why json-c cannot. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A value in a text that span_check has passed. One that is absent is all zero. */
struct json_span {
    const char *start, *end;
};

/* Returns NULL if the text is one JSON value, or else why not. Counts the values in it. */
const char *span_check(const char *text, size_t length, struct json_span *whole, size_t *values);

static inline size_t span_length(struct json_span span)
{
    return (size_t)(span.end - span.start);
}

/* `opening` is '{', '[' or '"'. */
static inline bool span_is(struct json_span value, char opening)
{
    return value.start && *value.start == opening;
}

/* Moves `item`, which starts as absent, to the next value of a list. Returns false at the end. */
bool span_next_item(struct json_span list, struct json_span *item);
bool span_is_empty(struct json_span container);

struct span_field {
    const char *key;
    struct json_span *value;
};

/*
 * Finds members in one pass; `fields` ends with a NULL key. Of a key that is repeated the last
 * counts, as in most parsers, and the result is then true.
 */
bool span_members(struct json_span object, const struct span_field *fields);
struct json_span span_member(struct json_span object, const char *key);

/* Moves `string`, which starts as absent, to the next key or string at any depth of `value`. */
bool span_next_string(struct json_span value, struct json_span *string);
/* Whether a string that span_next_string found is a key. */
bool span_is_key(struct json_span value, struct json_span string);

/* These undo escapes. `text` is ASCII. A \u0000 ends a string, as it does for a parser in C. */
bool span_equals(struct json_span string, const char *text);
/* `text` has lower-case letters and digits. The string may have any case, and anything between. */
bool span_contains(struct json_span string, const char *text);
