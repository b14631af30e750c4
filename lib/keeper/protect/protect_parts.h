/* What the files of this folder share. Each calls only those that come after it here. */
#pragma once

#include "common/git/git_index.h"
#include "keeper/protect/protector.h"

/* One line of a journal. */
struct journal_row {
    const char *path;
    ino_t guarded; /* The inode that its commands cannot reach, or 0. */
};

/* Another sandbox with processes in the same project. */
struct peer {
    const char *name;
    bool is_dead;           /* Its keeper was killed, and so made no last look. */
    uint64_t checked_until; /* As a file time. */
    VEC(struct journal_row) rows;
};

/* A writable mount that lies in no other. */
struct project {
    const char *path;
    struct pending_store store;

    int journal;
    char journal_name[17];
    struct buf journal_text; /* As it was last written. */

    struct arena peers_arena;
    VEC(struct peer) peers;
    bool has_read_peers; /* During this look. */

    struct arena refs_arena;
    struct witnesses refs; /* While they hold, the store's history has all the tips. */
    uint64_t refs_key;     /* A digest of the folders that those were read from. */

    struct stat watched_top; /* The folder at `path` when the first witness got a watch. */
};

enum guard { GUARD_NONE, GUARD_READ_ONLY, GUARD_STAND_IN };

/* A protected file or folder. */
struct watched {
    struct watched *next;
    char *path;
    enum protected_kind kind;
    struct project *project; /* NULL for one that lies in no project's folder. */
    bool is_nested;
    bool is_found;  /* By the last search. */
    bool is_new;    /* It has not been read yet. */
    bool is_opaque; /* It is never read: it is one of sbx's own, too large or unreadable. */

    /* The host's file. The descriptor keeps its number from being reused, and follows a move. */
    int held;
    dev_t device;
    ino_t inode; /* 0 while it is missing. */
    uint64_t missing_since;

    enum guard guard;
    unsigned stand_in; /* Its name in their tmpfs, or 0. */
    bool was_guarded;  /* Until the host replaced it. */
    bool is_exposed;   /* A process may be able to write the host's file. */

    struct arena arena;
    snapshot trusted; /* What the host is meant to have. */
    snapshot shown;   /* That, with the pending changes. */
    snapshot former;  /* What the host had before the file went missing. */
    struct witnesses witnesses;
    unsigned generation; /* Of the store. */
    bool has_pending;
    bool has_conflict; /* The host no longer has what a pending change was made to. */
    bool has_told_unshown, has_told_removal;
    uint64_t change_count; /* The protector's, when a change last became pending. */

    /* A look may leave a change on the host for the next. */
    bool is_suspect;        /* A command made it, and is still writing. */
    uint64_t suspect_since; /* By the monotonic clock. */
    uint64_t waiting_since; /* As a file time: a peer has yet to say whether its command made it. */
};

#define each_watched(item, protector)                                                              \
    for (struct watched *item = (protector)->files; item; item = item->next)

static inline bool is_own_file(enum protected_kind kind)
{
    return kind == PROTECTED_OWN || kind == PROTECTED_OWN_FOLDER;
}

/* removals.c: each returns 0, an errno or CALL_CONTINUES. They need the locks and a fresh look. */
int removal_unlink(struct protector *protector, struct watched *file, bool as_folder);
/* Takes the stand-in off a file that is about to be renamed. */
int removal_release(struct protector *protector, struct watched *file);
/* Moves the file `name` of the sandbox's `folder` into the stand-in. */
int removal_replace(struct protector *protector, struct watched *file, int folder,
                    const char *name);

/* worktree_removals.c: for the path that an unlink or rmdir names. A refusal adds a note. */
struct operand;
bool worktree_removal_is_refused(struct protector *protector, const struct operand *operand);

/* projects.c */
/* Opens the store of each writable mount, unless it is open and still there. */
int projects_open(struct protector *protector, sbx_error **err);
int projects_lock(struct protector *protector, sbx_error **err);
void projects_unlock(struct protector *protector);

/* look.c */
/* Brings the host, the stand-ins and the stores up to date with each other. It needs the locks. */
int look(struct protector *protector, sbx_error **err);

/* settle.c */
/* Does that for one file. */
int settle(struct protector *protector, struct watched *file, sbx_error **err);

/* One run of settle. */
struct settling {
    struct protector *protector;
    struct watched *file;
    struct arena arena;
    struct witnesses witnesses;
    snapshot disk;    /* What the host has. */
    snapshot inside;  /* What the stand-in has. */
    snapshot trusted; /* These three will be the file's. */
    snapshot shown;
    pending_list changes;
    edit_list planted; /* What commands have done to `disk`. */
};

/* host_edits.c */
enum host_finding { HOST_FAILED = -1, HOST_READ, HOST_LEFT_ALONE };

/* Fills `disk`, `trusted` and `planted`. It needs `changes`. */
enum host_finding host_read(struct settling *work, sbx_error **err);
/* Reads `disk` again, after a stand-in has been mounted. `planted` becomes what has changed. */
int host_read_again(struct settling *work, sbx_error **err);

/* blame.c */
/* Which changes to a file on the host may be a command's. The times are file times. */
struct blame {
    uint64_t from, until;  /* By an entry's change time. `from` is NEVER if none can be. */
    bool is_ours;          /* A command of this sandbox could have made them, and removals too. */
    bool was_absent;       /* All of the file has come since the last look. */
    uint64_t awaited_from; /* A change from then on must wait for a peer's look. */
};

struct blame blame_find(struct protector *protector, const struct watched *file);
bool blame_covers(const struct blame *blame, const struct edit *edit);
bool blame_must_wait(const struct blame *blame, const struct edit *edit);

/* verdicts.c */
/* Returns `trusted` with the fresh changes that are harmless, or with the harmless part of one. */
snapshot verdicts_carry(struct settling *work);
/* Whether a command may take the whole file off the host. */
bool verdicts_allow_removal(struct protector *protector, const struct watched *file);

/* git_verdicts.c */
/* As much of `wanted` as cannot make git run a program, on top of `host`. */
struct file_entry harmless_part(struct settling *work, const struct file_entry *host,
                                const struct file_entry *wanted);

/* witness_watch.c */
bool witness_watch_is_worthwhile(const struct protector *protector);
/* Sets watches on the witnesses that have come since the last call, if it is worthwhile. */
void witness_watch_extend(struct protector *protector);
/* Uses up what was reported, so the look must then ask about every list that has watches. */
void witness_watch_begin_look(struct protector *protector);
/* Whether there is a watch, and it has reported nothing since the last look. */
bool witness_watch_is_silent(const struct protector *protector);
/* As witnesses_hold, during a look. */
bool witness_watch_holds(const struct protector *protector, const struct witnesses *witnesses);

/* index_refresh.c */
/* For a file that has got its guard while commands run. */
void index_refresh_after_mount(struct protector *protector, const struct watched *file);
/* For the "index.lock" that git has filled, and is about to rename. */
void index_refresh_replacement(struct protector *protector, const struct checkout *checkout);
/* Gives the index the host's inodes again, if git has run inside. */
void index_refresh_for_host(struct protector *protector);

/* index_watch.c */
/* Has git pass over the hidden files, and notes what the index says of those and read-only ones. */
void index_watch_begin(struct protector *protector);
/* Notes one more path, which git has just failed to replace. */
void index_watch_add(struct protector *protector, const char *path);
/* Finds where the index has moved on and left such a file behind. */
void index_watch_check(struct protector *protector);
/* The entries of `index`, whose working tree is `tree`, at or below any of the host's `paths`. */
struct index_selection index_rows(const struct protector *protector, struct arena *arena,
                                  const char *index, const char *tree, const strings *paths);
/* The entries at or below the host's `path`, by their whole paths. */
strings index_tracked(const struct protector *protector, struct arena *arena, const char *path);

/* history.c */
struct version_query {
    const char *path; /* Within its working tree. */
    const struct file_entry *entry;
    bool is_own;
};

typedef VEC(struct version_query) query_list;

/* Finds out which of the versions come from the person's own commits. */
void history_ask(struct protector *protector, query_list *queries);

/* tips.c */
struct tip {
    const char *id;
    bool is_own;
};

typedef VEC(struct tip) tip_list;

/* Adds the commits that refs have come to name to the store's history. */
void tips_record(struct protector *protector, struct project *project, bool are_own);
tip_list tips_load(struct arena *arena, const struct project *project);
/* The project whose store has the history of a repository, or NULL. */
struct project *tips_project(const struct protector *protector, const struct checkout *checkout);

/* guarding.c */
/* Whether commands of this sandbox can be shown a version of their own. */
bool guarding_can_show(const struct protector *protector, const struct watched *file);
/* Guards all that lacks a guard, and lays the masks. */
int guarding_before_command(struct protector *protector, const strings *hidden, sbx_error **err);
/* Mounts a stand-in with `content` while commands run. It may leave the file without a guard. */
int guarding_now(struct protector *protector, struct watched *file, const snapshot *content,
                 sbx_error **err);
/* The paths inside through which a command could write the host's `path`. */
strings guarding_aliases(const struct plan *plan, struct arena *arena, const char *path);

/* moved_masks.c */
/* Holds the host's files under the masks that have just been laid. */
void moved_masks_hold(struct protector *protector);
/* Adds a note for each that now has a name which is not hidden. */
void moved_masks_tell(struct protector *protector);

/* guard_helper.c */
struct guard_order {
    strings aliases;
    dev_t device;
    ino_t inode;
    unsigned stand_in; /* 0 asks for a read-only mount. */
    bool has_pending;
};

struct guard_request {
    VEC(struct guard_order) orders;
    strings read_only;     /* Paths inside, whichever file is at each. */
    const strings *hidden; /* NULL lays neither those nor any mask. */
    bool wants_lookups;
};

struct guard_answer {
    VEC(enum guard) guards; /* What each order has got. */
    strings masks;          /* Paths inside. */
    /* If those are wanted: the lookups of the search for paths to hide, and the sandbox's root. */
    struct lookup_record lookups;
    int root;
};

/* Has a child of the keeper make the mounts, in the sandbox's namespaces. */
int guard_helper_run(const struct protector *protector, const struct guard_request *request,
                     struct arena *arena, struct guard_answer *answer, sbx_error **err);

/* journal.c */
/* Each needs the store's lock. */
int journal_open(struct project *project);
void journal_update(const struct protector *protector, struct project *project);
void journal_close(struct project *project);
/* Fills `peers`, once in a look. */
void journal_read_peers(struct project *project);
void journal_forget_peers(struct project *project);
bool journal_has_live_peer(struct project *project);
void journal_remove_dead(struct project *project);

/* watched.c */
struct project *project_around(const struct protector *protector, const char *path);
/* The one at or around the file's path, which is added if need be. NULL without memory. */
struct watched *watched_for(struct protector *protector, const struct protected_file *found);
/* Whether nothing is known to have changed since it was last settled. It looks at no file. */
bool watched_seems_current(const struct protector *protector, const struct watched *file);
/* Whether `status` is of the inode that it was last seen to have. */
bool watched_is_same_file(const struct watched *file, const struct stat *status);
/* Looks at which inode the path has. A new one has no guard. */
void watched_identify(struct protector *protector, struct watched *file);
/* Lets go of the host's file, whose mounts are gone or about to be. */
void watched_lose_guard(struct protector *protector, struct watched *file);
/* Copies these into the file. `witnesses` may be NULL. */
void watched_keep(struct watched *file, const snapshot *trusted, const snapshot *shown,
                  const struct witnesses *witnesses);
/* Gives each file whose folder has been renamed its new path. */
void watched_follow_moves(struct protector *protector);
/* Forgets the files that are gone, or no longer protected. */
void watched_prune(struct protector *protector);
bool watched_is_masked(const struct protector *protector, const struct watched *file);

/* stand_ins.c: each fails with errno. */
int stand_in_create(struct protector *protector, struct watched *file, const snapshot *content);
int stand_in_read(const struct protector *protector, const struct watched *file,
                  struct snapshot_reader *reader, snapshot *out);
int stand_in_write(const struct protector *protector, const struct watched *file,
                   const snapshot *have, const snapshot *want);
void stand_in_drop(const struct protector *protector, struct watched *file);
/* Gives a folder in the stand-in the mode of `entry`, or a file its time. */
void stand_in_set_status(const struct protector *protector, const struct watched *file,
                         const struct file_entry *entry);
bool stand_ins_have_fine_times(const struct protector *protector);
/* Adds a new stand-in, which no process has seen, to the reliable witnesses of the host's file. */
void stand_in_witness(const struct protector *protector, struct watched *file, bool has_fine_times);

/* activity.c */
/* Starts the span that the next look will ask about. Without `measures` it counts as active. */
void activity_begin_look(struct protector *protector, bool measures);
/* Whether a command may have written anything since the last look began. Ask after reading. */
bool activity_is_seen(struct protector *protector);
/* Whether a live process is named "git". Any can take that name, so never trust it for more. */
bool activity_includes_git(const struct protector *protector);

/* news.c */
void news_note(struct protector *protector, const char *format, ...) PRINTF_LIKE(2, 3);
void news_loss(struct protector *protector, const char *format, ...) PRINTF_LIKE(2, 3);
/* A path for one of those sentences: quoted, and relative if it lies in a project. */
const char *news_path(struct protector *protector, const char *path);
