/*
 * Reads indexes and objects with libgit2, which must have been started. No repository is opened,
 * so no setting, alternate or replacement that a command wrote is obeyed. Failures return -1.
 */
#pragma once

#include "common/git/libgit.h"

enum { LIBGIT_ID_LENGTH = 40, LIBGIT_MODE_TREE = 040000, LIBGIT_MODE_SUBMODULE = 0160000 };

/* An entry of an index or a tree, or what a commit or a tag refers to. */
struct libgit_entry {
    const char *path, *id;
    unsigned mode;  /* 0 for a commit's parent and for a tag's target. */
    unsigned flags; /* In an index: the stage, and marks such as skip-worktree. */
    uint32_t size;  /* In an index: of the file as git last saw it. */
    struct timespec modified;
};

typedef VEC(struct libgit_entry) libgit_entries;

/* Lists the entries by path. */
int libgit_read_index(struct libgit *git, struct arena *arena, int fd, libgit_entries *entries);

/* The objects in one of the host's folders, and in others that are added to them. */
struct libgit_store {
    struct libgit *git;
    struct git_odb *objects;
    struct git_repository *reader;
};

/* Close the store even if this fails. */
int libgit_store_open(struct libgit_store *store, struct libgit *git, const char *folder);
int libgit_store_add_loose(struct libgit_store *store, const char *folder);
int libgit_store_add_pack(struct libgit_store *store, const char *pack_index);
void libgit_store_close(struct libgit_store *store);

bool libgit_store_has(struct libgit_store *store, const char *id);
bool libgit_store_is_ancestor(struct libgit_store *store, const char *id, const char *descendant);
/* The newest commit that both descend from. NULL if there is none, or history is missing. */
const char *libgit_store_merge_base(struct libgit_store *store, struct arena *arena,
                                    const char *first, const char *second);
/* A copy of a file's contents. NULL if they are missing, or over `limit` bytes. */
const char *libgit_store_read_blob(struct libgit_store *store, struct arena *arena, const char *id,
                                   size_t limit, size_t *size);
/* Appends what an object refers to. A commit's tree comes before its parents. */
int libgit_store_read(struct libgit_store *store, struct arena *arena, const char *id,
                      libgit_entries *entries);

/* Asks the host's own ignore files. Close it as a store, even if this fails. */
int libgit_ignore_open(struct libgit_store *store, struct libgit *git, const char *work_tree);
bool libgit_is_ignored(struct libgit_store *store, const char *path);
