/* What the editors of both formats share. */
#pragma once

#include "common/base/buf.h"
#include "common/base/json.h"

/* Both formats have strings in either kind of quotes. */
static inline bool document_is_quote(char byte)
{
    return byte == '"' || byte == '\'';
}

/* Replaces the bytes from `start` to `end` of the text. New lines end as the text's own do. */
void document_splice(struct buf *text, const char *start, const char *end, const char *replacement);
/* Removes those bytes, and their line if nothing else stands on it. */
void document_cut(struct buf *text, const char *start, const char *end);
/* A string, which both formats spell alike. */
const char *document_string(struct arena *arena, const char *value);
/* A value on one line. The formats differ only in the `sign` between a key and its value. */
const char *document_value(struct arena *arena, json_object *value, const char *sign);
/* The same, in place of the value from `start` to `end`. The comments within a list stay. */
const char *document_value_for(struct arena *arena, const char *start, const char *end,
                               json_object *value, const char *sign);
/* Fails with the number of the line of `text` that `at` is in. */
int document_error(const char *text, const char *at, const char *what, sbx_error **err);
