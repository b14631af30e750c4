/*
 * Keeps folders the same on both ends of the link. Each end remembers how it last saw each file,
 * and sends what differs: the host before a command, and the guest after it.
 *
 * The bridge writes through the sandbox's own mounts, so a change meets the same walls as a native
 * command's: read-only mounts, the guards over protected files, and the layer of a cow workspace.
 * Only files, folders and symbolic links travel, with no setuid bit, owner or extended attribute.
 */
#pragma once

#include "guest/link.h"

struct mirrored_tree {
    const char *path; /* Absolute. It may be a single file. */
    bool sends, receives;
};

struct mirror {
    VEC(struct mirrored_tree) trees;
    struct channel *link;
    /* Sends what the link has queued. The bridge listens meanwhile, so that the ends never
     * deadlock. */
    int (*flush)(void *context);
    void *context;

    void *known; /* A search tree of what was last seen. */
    uint64_t round;
    sbx_error *problem; /* The first file that could not be copied. */

    bool keeps_own;      /* What changed on this end meanwhile is not overwritten or removed. */
    sbx_error *conflict; /* The first such file. */

    /* The file that is arriving. */
    int file;
    uint32_t tree;
    char path[PATH_MAX];
    mode_t mode;
    struct timespec time;
};

/* The other end's version of a file in conflict gets this, and a token, after its name. */
#define MIRROR_ASIDE ".sbx-from-vm-"

enum entry_kind { ENTRY_GONE, ENTRY_FOLDER, ENTRY_FILE, ENTRY_LINK };

/* LINK_ENTRY. A file's is followed by its LINK_CONTENT, of which the last is empty. */
struct mirror_entry {
    uint32_t tree, kind, mode;
    struct timespec time;
    const char *path; /* "" or "/NAME/...", within the tree. */
    const char *target;
};

codec_function mirror_entry_codec;

/* These fail only if the link does, or the peer breaks the rules. */
int mirror_send(struct mirror *mirror);
int mirror_receive(struct mirror *mirror, const struct message *message);

/* Notes how a path looks now. Returns whether that is news. */
bool mirror_remember(struct mirror *mirror, uint32_t tree, const char *path,
                     const struct stat *status);
/* Whether a path's content is no longer as it was last seen, or it was never seen. */
bool mirror_differs(struct mirror *mirror, const char *path, const struct stat *status);
void mirror_forget(struct mirror *mirror, const char *path);
/* Keeps errno as the problem, unless there is one. */
void mirror_note_problem(struct mirror *mirror, const char *path);
