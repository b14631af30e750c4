/* The lists in this folder, compiled in. Each is its file's text with a NUL after it. */
#pragma once

#include "common/base/arena.h"

extern const char data_agents[];
extern const char data_caches[];
extern const char data_credentials[];
extern const char data_docker_flags[];
extern const char data_git_settings[];
extern const char data_git_user_settings[];
extern const char data_host_sets[];
extern const char data_prepare_vm[];
extern const char data_protected[];
/* Exceptions to the rule for what the root shows of /etc. */
extern const char data_etc[];
extern const char data_root[];
extern const char data_server_tokens[];
extern const char data_toolchains[];

/* The next line at *cursor that is neither empty nor a comment, or NULL. */
static inline const char *data_next_line(struct arena *arena, const char **cursor)
{
    while (**cursor) {
        const char *line = *cursor;
        size_t length = strcspn(line, "\n");
        *cursor += length;
        if (**cursor == '\n')
            *cursor += 1;
        if (length && *line != '#')
            return arena_slice(arena, line, length);
    }
    return NULL;
}

#define each_line(line, arena, text)                                                               \
    for (const char *line##_cursor = (text), *line; (line = data_next_line(arena, &line##_cursor));)
