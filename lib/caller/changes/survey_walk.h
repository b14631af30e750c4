/* The state of one walk through the upper layer and the workspace. */
#pragma once

#include "caller/changes/survey.h"

struct survey_walk {
    struct survey *survey;
    struct arena *arena;
    const struct survey_request *request;
    bool resuming;   /* An `apply` was cut short. */
    bool recording;  /* The walk makes records, and lists no changes. */
    bool starts_run; /* The walk also lists the outdated copies. */
    size_t kept;     /* How many entries of the upper layer were not outdated. */
    struct open_folder *current;
    uint64_t digested; /* The bytes that were hashed so far. */
    sbx_error **err;
};

/* One path in both layers. */
struct path_pair {
    const char *path;
    const struct ledger_node *node; /* NULL if the ledger lacks the path. */
    const char *known;              /* The fingerprint of what the host had. */
    struct stat upper, lower;
    enum location location;
    bool opaque;     /* It is, or lies in, a folder that hides all of the host's. */
    bool was_hidden; /* The ledger has such a folder above it, with a base for all that it hid. */
    bool is_on_the_way; /* It is not selected, but leads to a path that is. */
    bool conflict;
    /* The lengths of the three lists as the visit of this path began. */
    size_t first_record, first_change, first_omission;
};

/* A folder whose visit is under way. A command chooses the depth, so these are not on the stack. */
struct open_folder {
    struct open_folder *parent;
    struct path_pair entry;
    strings names;
    size_t visited;
    size_t changes_before, kept_before; /* The counts before its contents were visited. */
};

/* Whether `apply` can make such a file in the workspace. */
static inline bool is_carried(mode_t mode)
{
    return S_ISREG(mode) || S_ISLNK(mode) || S_ISDIR(mode);
}

static inline bool is_folder_only_in_upper(const struct path_pair *entry)
{
    return S_ISDIR(entry->upper.st_mode) && !S_ISDIR(entry->lower.st_mode);
}

/* Opens the two layers and fills in the walker's survey. */
int survey_walk_layers(struct survey_walk *walker);
