/* The library's quoting, for files that cannot include its private headers. */
#pragma once

#include <stddef.h>

/* A copy to free, with an escape for all that a terminal would act on. NULL without memory. */
char *printable(const char *text, size_t size);
