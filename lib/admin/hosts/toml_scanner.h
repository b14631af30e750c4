/* Scans TOML far enough to know each key's full name, and where its value lies. */
#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"

/* Stands before each part of a full name. A dot would not do, since a quoted key may hold one. */
#define TOML_SEPARATOR "\x1f"
/* Within a part, it stands before what keeps the tables of an array apart. */
#define TOML_ELEMENT "\x1e"

/* A key with its value, or a table's header. */
struct toml_item {
    const char *name;
    const char *key;   /* Where the key starts, or the header. */
    const char *start; /* Where the value starts. */
    const char *end;   /* Where the value ends, or a header's line. */
    const char *json;  /* The value, as JSON. A date or an unusual number is a string. */
    bool is_header;
    bool is_doubled; /* A header in double brackets. */
    bool in_array;   /* Such a header, or that of a table below its array. */
    bool in_list;    /* A key of an inline table in a list. */
};

typedef VEC(struct toml_item) toml_items;

#define TOML_BARE_KEY "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

/* Checks all of `text`. The items point into it. */
int toml_scan(struct arena *arena, const char *text, toml_items *items, sbx_error **err);
const struct toml_item *toml_find(const toml_items *items, const char *name);
