/* Takes the values of variables out of texts, and keeps account of where each one stood. */
#pragma once

#include "caller/report/matcher.h"
#include "common/base/buf.h"

struct redactor {
    struct arena arena;
    matcher_words values;
    struct matcher matcher;
    struct redacted_places *places; /* One for each value. */
    size_t count;
    size_t texts, markers; /* How many there have been, which gives each a number. */
};

/* Values are known by their index. One that is short, or longer than `longest_text`, is ignored. */
int redactor_init(struct redactor *redactor, const strings *values, size_t longest_text);
/*
 * Appends `text`, which is UTF-8, with "[redacted]" for each value, or run of overlapping values.
 * `place` names the text, and must need no escape in JSON.
 */
void redactor_apply(struct redactor *redactor, const char *place, const char *text,
                    struct buf *out);
/* Appends {"PLACE":[OFFSET,...],...}: the byte at which each of a value's markers starts. */
void redactor_list_places(const struct redactor *redactor, size_t value, struct buf *out);
bool redactor_found(const struct redactor *redactor, size_t value);
void redactor_free(struct redactor *redactor);

#define cleanup_redactor __attribute__((cleanup(redactor_free)))
