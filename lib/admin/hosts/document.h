/*
 * Edits a host's configuration in place. A parser would lose the user's comments and layout, so
 * each format has a scanner that finds where one value lies, and only those bytes are replaced.
 */
#pragma once

#include "common/base/buf.h"
#include "common/base/json.h"

/* A path is a list of keys that ends with NULL. */
struct document_format {
    /* Checks all of `text`, and returns its values. */
    json_object *(*read)(const char *text, sbx_error **err);
    /* Sets one value that is no object, and adds the objects on its way. */
    int (*set)(struct buf *text, const char *const path[], json_object *value, sbx_error **err);
    /* Removes a value of any kind. It must be there. */
    int (*remove)(struct buf *text, const char *const path[], sbx_error **err);
};

extern const struct document_format jsonc_format, toml_format;

/*
 * Changes `text`, which reads as `old`, where `wanted` differs from that. It fails unless the
 * result reads as `wanted`, so a fault of a scanner cannot damage a file.
 */
int document_update(const struct document_format *format, struct buf *text, json_object *old,
                    json_object *wanted, sbx_error **err);
/* Whether the values are equal. An empty object equals none, since TOML need not spell it out. */
bool document_same(json_object *a, json_object *b);
