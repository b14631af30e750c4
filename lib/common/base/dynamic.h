/* Loads an optional library when it is first needed, so that ordinary runs never pay for it. */
#pragma once

#include "common/base/error.h"

/* Opens `library` and stores the address of each of `names` in `table`, in order. */
int dynamic_load(const char *library, const char *const *names, void *table, sbx_error **err);

/* For lists of functions written as X-macros: a table's fields, and their names. */
#define DYNAMIC_FIELD(name) __typeof__(name) *name;
#define DYNAMIC_NAME(name) #name,
