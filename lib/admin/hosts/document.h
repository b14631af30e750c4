/*
 * Edits a host's configuration in place. A parser would lose the user's comments and layout, so
 * each format has a scanner that finds where one value lies, and only those bytes are replaced.
 */
#pragma once

#include "common/base/arena.h"
#include "common/base/buf.h"
#include "common/base/error.h"

/* A registered server. */
struct server_entry {
    bool exists;
    const char *command; /* NULL if it is not a stdio server. */
    strings arguments;
    strings variables; /* The names in its environment. */
    const char *env_file;
};

struct document_format {
    /* Checks all of `text`, and reads the server `name` in `section`. */
    int (*read)(struct arena *arena, const char *text, const char *section, const char *name,
                struct server_entry *entry, sbx_error **err);
    /* Sets the server's command and arguments, and adds the server if `text` lacks it. */
    int (*write)(struct buf *text, const char *section, const char *name,
                 const struct server_entry *entry, sbx_error **err);
};

extern const struct document_format jsonc_format, toml_format;

/* Both formats have strings in either kind of quotes. */
static inline bool document_is_quote(char byte)
{
    return byte == '"' || byte == '\'';
}

/* Replaces the bytes from `start` to `end` of the text. New lines end as the text's own do. */
void document_splice(struct buf *text, const char *start, const char *end, const char *replacement);
/* A string and a list of strings, which both formats spell alike. */
const char *document_string(struct arena *arena, const char *value);
const char *document_list(struct arena *arena, const strings *values);
/* Fails with the number of the line of `text` that `at` is in. */
int document_error(const char *text, const char *at, const char *what, sbx_error **err);
