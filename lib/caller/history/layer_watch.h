/*
 * Learns from inotify where the layers and the workspace may have changed, so that a step costs
 * what it changes and not what is pending. Where it cannot know, it says "everywhere".
 */
#pragma once

#include "common/base/arena.h"

enum watch_side { IN_LAYERS, ON_HOST, WATCH_SIDES };

struct touched_paths {
    struct arena arena;
    bool is_complete; /* Otherwise any path may have changed. */
    strings trees;    /* Anything at or below these. */
    strings entries;  /* Only these themselves. */
};

struct layer_watch {
    int events;      /* The inotify instance, or -1. */
    bool is_refused; /* It has failed, or cannot work here, and is not tried again. */
    size_t watches, watches_allowed;
    struct watched_folder *folders; /* By watch descriptor. */
    size_t capacity;
    struct touched_paths touched[WATCH_SIDES];
};

/* clang-format off */
#define LAYER_WATCH_NONE {.events = -1}
/* clang-format on */

/* Starts with no folder. Returns whether it is running. `roots` are the folders to come, or -1. */
bool layer_watch_start(struct layer_watch *watch, const int *roots, size_t count);
void layer_watch_stop(struct layer_watch *watch);
/* Watches a folder below `root`, if the watch is running. Do that before the folder is read. */
void layer_watch_add(struct layer_watch *watch, enum watch_side side, int root, const char *path);
/* Has the next layer_watch_take of the host's side list this path. */
void layer_watch_suspect(struct layer_watch *watch, const char *path);
/* What was touched since the last call. The caller must look at all of it, and free its arena. */
struct touched_paths layer_watch_take(struct layer_watch *watch, enum watch_side side);

static inline void touched_paths_free(struct touched_paths *touched)
{
    arena_free(&touched->arena);
}

#define cleanup_touched __attribute__((cleanup(touched_paths_free)))
