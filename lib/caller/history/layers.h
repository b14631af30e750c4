/*
 * The layers of an open changes folder, with their ledger.
 *
 * All sandboxes share one mount of each layer for as long as any of them lives, so a step cannot be
 * a layer of its own: a server in the background would be left behind on the old mount. Instead
 * sbx compares the layers with the ledger after each command, and keeps a copy of what changed.
 */
#pragma once

#include "caller/changes/changes.h"
#include "caller/changes/ledger.h"
#include "caller/history/layer_watch.h"

/* A descriptor that is not open is -1. */
struct layer {
    int upper, lower;
    int merged, context; /* Of the live mount: its top, and what fspick gives for it. */
};

struct layers {
    struct changes changes;
    struct layer of[LAYER_COUNT];
    struct ledger ledger;
    struct layer_watch watch;
    int contents;
    uint64_t disk_limit;    /* 0 for none. */
    uint32_t step_to_apply; /* During an `apply`: the last step that it takes. */
    bool is_mounted;
    /* A second kernel uses the mount, and keeps open the files that it has written. */
    bool has_guest;
};

/* clang-format off */
#define LAYER_NONE {-1, -1, -1, -1}
#define LAYERS_NONE {.changes = CHANGES_NONE, .of = {LAYER_NONE, LAYER_NONE}, \
                     .ledger = LEDGER_NONE, .watch = LAYER_WATCH_NONE, .contents = -1}
/* clang-format on */

void layers_close(struct layers *layers);

#define cleanup_layers __attribute__((cleanup(layers_close)))

/* Opens the upper and lower folders that `changes` has now. It needs the edit lock. */
int layers_open_folders(struct layers *layers, sbx_error **err);
/* Reads what other processes have added to the ledger. It needs the edit lock. */
int layers_read_ledger(struct layers *layers, sbx_error **err);
/* Forgets the live mount. */
void layers_leave_mount(struct layers *layers);
/* As ledger_commit. */
int layers_commit(struct layers *layers, enum group_kind kind, const char *label,
                  uint64_t change_count, sbx_error **err);
/* The error for a path that could not be read or written, from errno. Returns -1. */
int layers_fail_on(const char *verb, const char *path, sbx_error **err);

static inline enum layer_kind layer_kind_of(const char *path)
{
    return *path == '/' ? LAYER_ROOT : LAYER_WORKSPACE;
}

static inline const struct layer *layer_of(const struct layers *layers, const char *path)
{
    return &layers->of[layer_kind_of(path)];
}

/* The path of a layer's top, as the ledger spells it. */
static inline const char *layer_top(enum layer_kind kind)
{
    return kind == LAYER_ROOT ? "/" : "";
}

static inline bool is_layer_top(const char *path)
{
    return equal(path, layer_top(layer_kind_of(path)));
}
