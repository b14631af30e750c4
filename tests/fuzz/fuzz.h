/* A fuzz target takes any bytes, which a NUL follows, and must neither crash nor leak. */
#pragma once

#include <stddef.h>

struct target {
    const char *name;
    void (*run)(const char *data, size_t size);
};

/* Each program has its own list, which ends with a NULL name. */
extern const struct target targets[];
/* An empty folder that the program made, and is in. */
extern char scratch[];
