/* What the files of the mirror share. */
#pragma once

#include "tiers/guest/mirror/mirror.h"

/* Past this many files, one syncfs before the commit is cheaper than an fdatasync for each. */
enum { FILES_SYNCED_SINGLY = 16 };

/* Enough of a file's status to tell that it has changed. */
struct fingerprint {
    uint64_t mode, inode, size, links, written, changed;
};

enum known_state {
    KNOWN_AGREED,
    KNOWN_UNSENT, /* The other end has something else, whatever the fingerprint says. */
    KNOWN_REMOVED /* Kept for one round, in case the other end refuses the removal. */
};

struct known_path {
    const char *path;
    uint32_t tree;
    enum known_state state;
    uint64_t round, queued_round; /* When it was last seen, and last found changed. */
    struct fingerprint fingerprint;
};

enum pending_role {
    PENDING_MISSING, /* It did not arrive, and must be sent again. */
    PENDING_REMOVAL,
    PENDING_REPLACEMENT, /* Staged beside its path. */
    PENDING_WITH_FOLDER, /* Inside a staged folder, with which it moves. */
    PENDING_OVERWRITE,   /* In the staging folder, for a tree that is a single file. */
    PENDING_DONE
};

/* A change that waits for the commit. */
struct pending {
    enum pending_role role;
    uint32_t tree;
    const char *path;
    const char *place; /* Where it is staged, or NULL. */
    struct fingerprint fingerprint;
    bool waits; /* For the commit's second pass. */
};

/* mirror_known.c */
struct fingerprint fingerprint_of(const struct stat *status);
struct known_path *known_find(struct mirror *mirror, const char *path);
/* Finds it, or adds it as unsent. Returns NULL if memory ran out. */
struct known_path *known_get(struct mirror *mirror, uint32_t tree, const char *path);
void known_forget(struct mirror *mirror, const char *path);
/* Both ends now have the file that `fingerprint` describes. */
void known_agree(struct mirror *mirror, uint32_t tree, const char *path,
                 struct fingerprint fingerprint);
/* The same for a file that had `staged` before it got its name, unless it was changed since. */
void known_agree_placed(struct mirror *mirror, uint32_t tree, const char *path,
                        struct fingerprint staged, const struct stat *now);
/* This end's state of the path travels on its next turn. */
void known_mark_unsent(struct mirror *mirror, uint32_t tree, const char *path);
/* Whether this end has changed a path since both agreed. `status` is NULL if nothing is there. */
bool known_changed(struct mirror *mirror, const char *path, const struct stat *status);

/* mirror_notes.c */
/* Counts a path, and keeps it and errno if it is the first. */
void note_add(struct mirror_note *note, uint32_t tree, const char *path);
int mirror_post(struct mirror *mirror, struct outgoing message);
/* Sends LINK_PROBLEM, LINK_CONFLICT or LINK_REFUSED. */
int mirror_post_path(struct mirror *mirror, uint32_t type, uint32_t tree, const char *path,
                     int code);

/* mirror_paths.c */
/* Whether an errno says that a path, or a folder on the way to it, is not there. */
bool is_missing_error(int code);
/* Opens the folder that holds an absolute path, through no link, and points *name at the rest. */
int open_folder_of(const char *path, const char **name);
/* `path` with MIRROR_ASIDE and `token`. A long name is cut to leave room for them. */
const char *aside_path(struct arena *arena, const char *path, const char *token);
/* Renames within one folder, and fails with EEXIST rather than replace anything. */
int rename_to_new(int dir, const char *from, const char *to);

/* mirror_stage.c */
/* Keeps a change for the commit, with copies of its paths. */
void pending_add(struct mirror *mirror, struct pending pending);
/* Notes errno as a problem with a path that arrived. */
void pending_fail(struct mirror *mirror, uint32_t tree, const char *path);
/* Each leaves errno if it fails. The last one opens turn.file. */
int stage_folder(struct mirror *mirror, uint32_t tree, const char *path, mode_t mode);
int stage_link(struct mirror *mirror, uint32_t tree, const char *path, const char *target);
int stage_file(struct mirror *mirror, const char *path, const struct mirror_entry *entry);
/* Gives turn.file a name, now that it is whole. */
int stage_file_finish(struct mirror *mirror);

/* mirror_file.c */
/* Opens file->fd in file->dir. */
int arriving_create(struct arriving_file *file, const char *token);
/* Sets the size, mode and time, and finds the write errors that were put off. */
int arriving_complete(struct arriving_file *file, bool sync);
/* Fails with EEXIST if the name is taken. */
int arriving_name(struct arriving_file *file, const char *name);
void arriving_close(struct arriving_file *file);
/* The next run of data at or after `at`, within `size`. It is empty if only a hole is left. */
int next_data(int fd, off_t at, off_t size, off_t *start, off_t *end);
/* Makes `to` the same as `from`. It reserves the room first, so a full disk leaves it as it was. */
int overwrite_in_place(int from, int to);
