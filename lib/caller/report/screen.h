/*
 * Decides which of the paths that a command printed may appear in a hint. Paths are absolute and
 * clean. A "store" is a place that may hold credentials: see caller/plan/secret_stores.h.
 */
#pragma once

#include "caller/plan/resolved_policy.h"

struct screen {
    struct arena *arena;
    const struct resolved_policy *resolved;
    const struct plan *plan;
    strings stores, linked_stores; /* Made on first use. */
};

enum screening {
    SCREEN_REFUSED, /* Missing or sensitive. The two must look the same. */
    SCREEN_UNNAMED, /* It may be spoken of, but not by name. */
    SCREEN_NAMED
};

/* Whether the path is, or lies in, a store or what a store is linked to. */
bool screen_is_store(struct screen *screen, const char *path);
/* Whether the text of a path is harmless. The answer does not depend on the host's files. */
bool screen_text(struct screen *screen, const char *path);
/* Whether a hint may advise mounting this file or folder of the host. */
enum screening screen_mount(struct screen *screen, const char *path);
/* Whether --learn may propose it. A dotfile may pass, since a person reads that before it counts.
 */
bool screen_for_policy(struct screen *screen, const char *path);
/* Whether the path is a program that a hint may advise mounting. */
bool screen_program(struct screen *screen, const char *path);
/* Whether the plan hides this path inside. */
bool screen_is_hidden(const struct screen *screen, const char *path);
