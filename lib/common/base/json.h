/* Strict reading and convenient writing on top of json-c. */
#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"

#include <json-c/json.h>

enum { JSON_DEPTH_MAX = 32 };

static inline void json_release(json_object **object)
{
    json_object_put(*object);
    *object = NULL;
}

#define cleanup_json __attribute__((cleanup(json_release)))

/* Parses one JSON object. Trailing text, repeated keys and deep nesting are errors. */
json_object *json_parse(const char *text, sbx_error **err);
/* The same for a file that a user wrote, in any encoding that text_load takes. */
json_object *json_load(const char *path, sbx_error **err);

/* Where the string that opens at `quote` ends. */
const char *json_skip_string(const char *quote);

/* A member, or NULL if it is missing or null. */
json_object *json_member(json_object *object, const char *key);
/* The value if it is a string without a NUL, else NULL. */
const char *json_text(json_object *value);
/* The length if it is a list, else 0. */
size_t json_length(json_object *list);
/* Appends the member `key`, which must be a list of strings or absent. */
int json_strings(struct arena *arena, json_object *object, const char *key, strings *out,
                 sbx_error **err);
/* Refuses a key that is not in `known`, and suggests the nearest. */
int json_check_keys(json_object *object, const char *const *known, sbx_error **err);
/* Requires "version" to be `newest` or an older one. */
int json_check_version(json_object *object, int newest, sbx_error **err);

/* Loops over a list. ITEM_at is the position. `break` acts like `continue`: leave with `return`. */
#define each_json(item, list)                                                                      \
    for (size_t item##_at = 0; item##_at < json_length(list); item##_at++)                         \
        for (json_object *item = json_object_array_get_idx(list, item##_at),                       \
                         *item##_once = (list);                                                    \
             item##_once; item##_once = NULL)

/* A string value; bytes that are not UTF-8 become U+FFFD. NULL gives null. */
json_object *json_new_text(const char *text);
json_object *json_new_strings(const strings *list);
/* Adds `value` to an object or, with a NULL key, to a list. Returns it, still owned there. */
json_object *json_put(json_object *container, const char *key, json_object *value);
/* The text of a value, to free. */
char *json_print(json_object *value, bool pretty);
