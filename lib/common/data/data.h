/* The lists in this folder, compiled in. Each is its file's text with a NUL after it. */
#pragma once

#include "common/base/arena.h"

extern const char data_credentials[], data_docker_flags[], data_host_sets[], data_prepare_vm[],
    data_protected[], data_root[], data_toolchains[];

/* The next line at *cursor that is neither empty nor a comment, or NULL. */
static inline const char *data_next_line(struct arena *arena, const char **cursor)
{
    while (**cursor) {
        const char *line = *cursor;
        size_t length = strcspn(line, "\n");
        *cursor += length + (line[length] != '\0');
        if (length && *line != '#')
            return arena_slice(arena, line, length);
    }
    return NULL;
}

#define each_line(line, arena, text)                                                               \
    for (const char *line##_cursor = (text), *line; (line = data_next_line(arena, &line##_cursor));)
