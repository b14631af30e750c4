/*
 * Keeps folders the same on both ends of the link. Each end remembers the state of each file that
 * both last agreed on, and sends what differs. They take turns: the host before a command, and the
 * guest when the host asks.
 *
 * A turn is received in two steps. While it arrives, nothing that exists is touched: a new path is
 * made whole, and a replacement is staged whole beside its path. Only when all of that has worked
 * does mirror_commit replace and remove. Where both ends changed a path, the host's version keeps
 * the name, and the guest's lies beside it.
 *
 * The bridge writes through the sandbox's own mounts, so what holds for a native command holds for
 * a change: read-only mounts, the guards over protected files, and the layer of a cow workspace.
 * Only files, folders and symbolic links travel, with no setuid bit, owner or extended attribute.
 */
#pragma once

#include "tiers/guest/link.h"

/* A staged file, or the guest's side of a conflict, gets this and a token after its name. */
#define MIRROR_ASIDE ".sbx-from-vm-"

enum { MIRROR_TOKEN_SIZE = 9 };

struct mirrored_tree {
    const char *path; /* Absolute. It may be a single file. */
    bool sends, receives;
};

/* How often something happened, and to which path first. */
struct mirror_note {
    size_t count;
    int code; /* An errno, for a problem. */
    uint32_t tree;
    char path[PATH_MAX];
};

/* The file whose content is arriving. It has no name of its own until it is whole. */
struct arriving_file {
    bool open;
    int fd, dir;
    uint32_t tree;
    mode_t mode;
    struct timespec time;
    uint64_t size;
    const char *path, *place;
    char part[NAME_MAX + 1]; /* Its name meanwhile, where O_TMPFILE is missing; or "". */
};

/* What has arrived since the last commit. */
struct mirror_turn {
    struct arena arena;
    VEC(struct pending) pending;
    size_t pending_bytes, files_written;
    char token[MIRROR_TOKEN_SIZE];
    struct arriving_file file;
};

/* Where the two ends differ. On the host, all are false. */
struct mirror_rules {
    /* In a conflict it takes the peer's version, and it asks again for what it could not take. */
    bool yields;
    /* Its files are a scratch copy. They are not synced to disk, and keep no old attributes. */
    bool disposable;
    /* A file that it may not read is a problem. Otherwise such a file is left out. */
    bool must_read_all;
    /* It cannot reach the user, so it sends its notes to the peer. */
    bool forwards_notes;
};

static const struct mirror_rules mirror_guest_rules = {
    .yields = true, .disposable = true, .must_read_all = true, .forwards_notes = true};

struct mirror {
    VEC(struct mirrored_tree) trees;
    struct mirror_rules rules;
    bool peer_retries; /* The other end lives on, and sends again what could not be taken. */
    /* Where the new content of a tree that is a single file is staged, or NULL. */
    const char *staging_folder;

    struct channel *link;
    /* Sends what the link has queued. The bridge reads meanwhile, to avoid a deadlock. */
    int (*flush)(void *context);
    void *context;

    void *known;    /* A search tree of struct known_path. */
    uint64_t round; /* Counts the scans of this end's trees. */
    struct mirror_turn turn;

    struct mirror_note problem;  /* What could not be copied. */
    struct mirror_note conflict; /* What both ends changed. */
    struct mirror_note stranded; /* Single files whose new content stays in the staging folder. */
    bool held_back;              /* A problem kept the last commit from replacing or removing. */
};

enum entry_kind { ENTRY_GONE, ENTRY_FOLDER, ENTRY_FILE, ENTRY_LINK };

/*
 * LINK_ENTRY. A file's is followed by LINK_CONTENT and LINK_HOLE, up to an empty LINK_CONTENT or a
 * LINK_PROBLEM. LINK_PROBLEM, LINK_CONFLICT and LINK_REFUSED name their path in the same form.
 */
struct mirror_entry {
    uint32_t tree, kind;
    uint32_t mode; /* In LINK_PROBLEM, an errno. */
    struct timespec time;
    const char *path; /* "" or "/NAME/...", within the tree. */
    const char *target;
};

codec_function mirror_entry_codec;

/* Records the present files as agreed, so that they are not sent. */
int mirror_adopt(struct mirror *mirror);

/*
 * These fail only if the link or memory does, or the peer breaks the rules. A failure with one file
 * goes into the mirror's notes.
 */
int mirror_send(struct mirror *mirror);
int mirror_receive(struct mirror *mirror, const struct message *message);
/* Ends the other end's turn. */
int mirror_commit(struct mirror *mirror);

/*
 * mirror_describe.c: the notes as a message, or "". `staging` is the staging folder as the user
 * finds it.
 */
const char *mirror_describe_problem(struct arena *arena, const struct mirror *mirror);
const char *mirror_describe_turn(struct arena *arena, const struct mirror *mirror,
                                 const char *staging);
void mirror_clear_notes(struct mirror *mirror);
/* Drops a file that has not arrived whole, and frees the mirror's memory. */
void mirror_close(struct mirror *mirror);
