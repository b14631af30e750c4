/* The changes that sbx holds back from the protected files of a writable workspace. */
#pragma once

#include "caller/changes/survey.h"
#include "common/protect/pending_store.h"

/* One protected file or folder. */
struct held_file {
    const char *path, *name; /* The name is relative to the workspace. */
    snapshot disk;           /* What is there, which may be a placeholder. */
    snapshot target;         /* The host's version with the changes. */
    pending_list rest;       /* The changes to it that are not selected. */
    bool has_changes;        /* Otherwise the host has come to have them all. */
};

struct held {
    struct arena arena;
    struct pending_store store;
    struct selection selection;
    VEC(struct held_file) files;
};

/* clang-format off */
#define HELD_NONE {.store = STORE_NONE}
/* clang-format on */

/* held.c */
/*
 * Returns 1 if sbx has run with `folder` as a writable workspace or volume, and 0 if not. Ask this
 * first: a command could have made such a folder look like a changes folder.
 */
int held_open(struct held *held, const char *folder, sbx_error **err);
void held_close(struct held *held);

#define cleanup_held __attribute__((cleanup(held_close)))

/* Limits what follows to these paths: see selection_parse. */
int held_select(struct held *held, const char *const paths[], sbx_error **err);
/* The selected changes to one protected file or folder. The others go to `rest`. */
pending_list held_split(struct held *held, const char *top, pending_list *rest);
/* Fills `files`, and lists their changes in an empty survey. It needs the store's lock. */
int held_read(struct held *held, struct survey *survey, sbx_error **err);
/* The same, with a lock of its own. */
int held_survey(struct held *held, struct survey *survey, sbx_error **err);
/* Lets an empty folder that once was a workspace become a changes folder. */
int held_forget(const char *folder, sbx_error **err);

/* held_apply.c */
/* Writes the surveyed changes, unless they are no longer those that are pending. */
int held_apply(struct held *held, const struct survey *agreed, sbx_error **err);
int held_discard(struct held *held, sbx_error **err);
