/* Scans TOML far enough to know each key's full name, and where its value lies. */
#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"

/* Stands before each part of a full name. A dot would not do, since a quoted key may hold one. */
#define TOML_SEPARATOR "\x1f"

/* A key with its value, or a table's header. */
struct toml_item {
    const char *name;
    const char *start; /* Where the value starts. */
    const char *end;   /* Where the value ends, or a header's line. */
    bool is_header;
    bool in_array;    /* A header of an array of tables, or of a table below such an array. */
    const char *text; /* The value, if it is a string. */
    strings texts;    /* The value's strings, if it is a list. */
};

typedef VEC(struct toml_item) toml_items;

/* Checks all of `text`. The items point into it. */
int toml_scan(struct arena *arena, const char *text, toml_items *items, sbx_error **err);
const struct toml_item *toml_find(const toml_items *items, const char *name);
