/* What sbx keeps about one writable workspace or volume, outside of it. */
#pragma once

/* clang-format off */
/*
 * The format of a workspace's store, version 1. It is a folder that is named by the text_hash of
 * the workspace's real path, and its lock is a flock on that folder. Each file is a list of fields
 * (common/base/fields.h), and one that would be empty is missing.
 *
 *   workspace    the path. Its time is when sbx first ran there
 *   pending      for each change: the protected path, its kind, the path within it; then for the
 *                host's version and the command's: the mode, the time and the content
 *   marks        for each thing that sbx has put on the host while commands run: the path of a
 *                placeholder and "", or of an index and the entry that git passes over
 *   approved     digests of versions that the person has had or has applied
 *   history      "own" or "command", and a commit's id: keeper/protect/tips.c
 *   earlier-HASH a pending version that a write on the host has replaced; a plain file
 *   runs/        a journal for each sandbox with processes: keeper/protect/journal.c
 *   index-HASH   what a large index of git's says; may be removed
 */
/* clang-format on */

#include "common/base/error.h"
#include "common/protect/pending.h"

struct host_mark {
    const char *path, *entry;
};

typedef VEC(struct host_mark) mark_list;

struct pending_store {
    struct arena arena; /* Holds the lists. They last until the next lock. */
    int folder, runs;
    const char *workspace; /* The caller's string. */
    uint64_t first_run;    /* As a file time. */
    pending_list changes;
    mark_list marks;
    bool has_unsaved_changes, has_unsaved_marks;
    unsigned generation; /* It grows whenever the lists may have changed. */
    struct witnesses witnesses;
};

/* clang-format off */
#define STORE_NONE {.folder = -1, .runs = -1}
/* clang-format on */

/* store_folder.c */
/* The folders that hold stores, in order. The later ones are for a user with no writable home. */
strings store_places(struct arena *arena);
/* Just those later ones. */
strings store_machine_places(struct arena *arena);
/* Opens the store of a real path in the first place that has one. It fails with errno. */
int store_open(struct pending_store *store, const strings *places, const char *workspace);
/* The same, but it makes the store if there is none. */
int store_create(struct pending_store *store, const strings *places, const char *workspace);
/* It needs no lock. */
bool store_has_changes(const struct pending_store *store);
/* Whether its folder was removed or retired after it was opened. */
bool store_is_removed(const struct pending_store *store);
/* Makes store_open pass over the store from now on. It needs the lock, and fails with errno. */
int store_retire(const struct pending_store *store);
void store_close(struct pending_store *store);

#define cleanup_store __attribute__((cleanup(store_close)))

/* pending_store.c */
/* Takes the lock, and brings the lists up to date. A store with no folder lives in memory. */
int store_lock(struct pending_store *store, sbx_error **err);
void store_unlock(struct pending_store *store);

/* The rest needs the lock. */
pending_list store_changes_to(struct arena *arena, const struct pending_store *store,
                              const char *top);
/* These copy what they get. */
void store_set_changes(struct pending_store *store, const char *top, const pending_list *changes);
void store_set_mark(struct pending_store *store, struct host_mark mark, bool is_set);
bool store_has_mark(const struct pending_store *store, struct host_mark mark);
/* Writes the lists that have changed. It fails with errno, and can be tried again. */
int store_save(struct pending_store *store);

/* store_sharing.c: what the sandboxes of one workspace, and sbx-ctl, tell each other. */
struct journal_count {
    size_t kept, abandoned;
};

/* Whether the keeper that writes a journal has died. */
bool store_journal_is_abandoned(int journal);
struct journal_count store_count_journals(const struct pending_store *store);
/* Whether `disk`, which was read at `path`, is only there to be mounted over. */
bool store_is_placeholder(const struct pending_store *store, const char *path,
                          const snapshot *disk);
/* Undoes all marks, for when no sandbox has processes. Returns a path where it could not, or NULL.
 */
const char *store_remove_marks(struct pending_store *store);
/* Writes a version into the store as a plain file. Returns its path, or NULL. */
const char *store_keep_copy(const struct pending_store *store, struct arena *arena,
                            const struct file_entry *entry);
/* Remembers a version of `top` as the person's own. */
void store_approve(const struct pending_store *store, const char *top, const snapshot *entries);
/* The digests of those versions, to look an entry up in. */
strings store_approved(struct arena *arena, const struct pending_store *store);
bool is_approved(const strings *approved, const char *top, const struct file_entry *entry);
