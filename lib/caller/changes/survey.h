/* Compares the upper layer with the workspace, and both with what the workspace used to hold. */
#pragma once

#include "caller/changes/changes.h"
#include "caller/changes/ledger.h"
#include "caller/changes/run_start.h"
#include "caller/changes/selection.h"

/* Enough of a host file's status to see whether it has changed since the survey. */
struct host_version {
    ino_t inode;
    off_t size;
    struct timespec modified, changed;
    bool has_other_names;
};

/* What `apply` does with a change. Only in and around a git repository is there a choice. */
enum outcome {
    OUTCOME_APPLIED,
    OUTCOME_HOSTS_STAYS,
    OUTCOME_COMMITTED, /* The command's commit has it, and the host keeps its own HEAD. */
    OUTCOME_SET_ASIDE, /* It would be in the way of merging that commit. */
    OUTCOME_NO_CHANGE  /* Such as a refreshed index. It is taken off the list. */
};

/* A file as a commit has it. `data` is NULL if it was not read. */
struct blob {
    const char *data;
    size_t size;
};

/* The two versions, where no file of the command's has them. */
struct blobs {
    struct blob before, after;
};

/*
 * A mode of 0 means that there is nothing at the path. A change of type is a removal, directly
 * followed by an addition.
 */
struct change {
    const char *path;
    mode_t before, after;
    off_t size;               /* Of the new version. */
    struct timespec modified; /* Of the new version. */
    struct host_version host;
    const char *known;    /* The fingerprint of what the host had. */
    const char *contents; /* Of a file that sbx itself makes or merges; otherwise NULL. */
    const char *refusal;  /* Why not even --force overrides the conflict, or NULL. */
    const char *dispute;  /* Words a conflict of its own kind, with what --force does; or NULL. */
    const struct blobs *blobs; /* NULL unless the change is only in a commit or a store. */
    enum outcome outcome;
    bool is_committed; /* The command's commit changes this path. */
    bool is_history;   /* The host's version may be all that leads to a commit. */
    bool conflict;     /* The host changed it too. */
    bool is_merged;    /* It did so in other lines, and `contents` has the edits of both. */
    bool makes_room;   /* A removal, at or below a path that gets another type. */
    bool is_protected; /* Set by survey_mark_protected. */
};

static inline bool change_is_to_folder(const struct change *change)
{
    return S_ISDIR(change->before) || S_ISDIR(change->after);
}

/* The size of the host's version, or 0 if the change adds the path. */
static inline off_t change_old_size(const struct change *change)
{
    if (!change->before)
        return 0;
    return change->host.size;
}

#define OMITTED_FOR_LENGTH "its path is over 4000 bytes"

/* A change that can be neither shown nor applied. */
struct omission {
    const char *path, *reason;
};

/* A path at which nothing is pending, but the upper layer hides a newer version of the host's. */
struct outdated {
    const char *path;
    mode_t upper, lower;
};

/* A sentence for the person, and a command to copy or NULL. Both are safe to print. */
struct note {
    const char *sentence, *command;
};

static inline const char *note_as_line(struct arena *arena, const struct note *note)
{
    if (!note->command)
        return note->sentence;
    return arena_printf(arena, "%s: %s", note->sentence, note->command);
}

struct survey {
    struct arena arena;
    const struct ledger *ledger;
    int upper, lower;
    /* Removals list a folder's contents before the folder; additions list it first. */
    VEC(struct change) changes;
    VEC(struct omission) omissions;
    path_records fresh;            /* What the host had at the paths that the ledger lacks. */
    VEC(struct outdated) outdated; /* Only before a command. A folder follows its contents. */
    strings contested;             /* Likewise: the pending files that the host has changed too. */
    strings leftovers; /* What an `apply` that was cut short has staged in the workspace. */
    /* Set by repo_merge_all. */
    VEC(struct change) new_refs, only_committed;
    VEC(struct note) notes;
    strings locks;      /* The paths that exist while the host's git is at work. */
    bool misses_libgit; /* It might have settled a conflict. */
};

/* clang-format off */
#define SURVEY_NONE {.upper = -1, .lower = -1}
/* clang-format on */

enum survey_purpose {
    SURVEY_CHANGES,       /* Lists `changes`. */
    SURVEY_AFTER_COMMAND, /* Lists `fresh`, with digests. */
    SURVEY_BEFORE_COMMAND /* The same, with `outdated` and `contested`. */
};

struct survey_request {
    enum survey_purpose purpose;
    const struct changes *changes;
    const struct ledger *ledger;
    const struct run_start *start;
    struct selection selection;
    bool is_frozen; /* It reads the frozen copy in place of the upper layer. */
};

/* Changes nothing and takes no lock, so commands may run meanwhile. */
int survey_make(struct survey *survey, const struct survey_request *request, sbx_error **err);
/* Fails if a selected path has no change. */
int survey_check_selection(const struct survey *survey, const struct selection *selection,
                           sbx_error **err);
void survey_free(struct survey *survey);

#define cleanup_survey __attribute__((cleanup(survey_free)))

/* Whether a change is the second half of a change of type. */
bool survey_follows_removal(const struct survey *survey, size_t index);

/* Marks the changes to files that the host runs or obeys. */
int survey_mark_protected(struct survey *survey, const struct changes *changes, sbx_error **err);
