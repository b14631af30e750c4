/* --learn: turns what a command failed on into a policy that would allow it. */
#pragma once

#include "caller/report/hints.h"
#include "caller/report/screen.h"

/* The policy so far, and the folder of the file to write. */
struct learning {
    sbx_policy *policy; /* NULL without --learn. */
    int folder;
};

/* learning.c */
int learning_open(struct learning *learning, const sbx_policy *policy,
                  const struct settings *settings, sbx_error **err);
void learning_close(struct learning *learning);
/* Adds to the policy, writes it, and gives each new line's reason as a note. */
void learning_write(struct learning *learning, struct arena *arena, const struct evidence *evidence,
                    struct result *result);

/* One line to add, or with a NULL `option` one that is not proposed. */
struct lesson {
    const char *option, *value, *reason;
};

typedef VEC(struct lesson) lesson_list;

/* learned_paths.c */
void lessons_from_paths(struct screen *screen, const struct evidence *evidence,
                        const struct result *result, lesson_list *lessons);
