/*
 * The ledger of a changes folder: what its layers hold at each path, what the host had there, and
 * how both came about, group by group. A path of the writable root starts with "/", and one of the
 * workspace does not. Running out of memory is sticky, and fails ledger_commit.
 */
#pragma once

#include "common/base/arena.h"
#include "common/base/buf.h"

enum entry_flag {
    ENTRY_OPAQUE = 1 << 0, /* A folder that hides all of the host's. */
    ENTRY_COPY = 1 << 1,   /* It only stands for the host's version: history/layer_edit.h. */
    ENTRY_KEPT = 1 << 2,   /* The file `contents` has its bytes, at `kept_at`. */
    ENTRY_LINKED = 1 << 3  /* A file with more than one name. */
};

/* One entry of a layer. It is stored as it is, so it has no padding. A mode of 0 is no entry. */
struct layer_entry {
    uint32_t mode, flags;
    uint64_t size;
    uint64_t disk_bytes;
    uint64_t inode, changed; /* The ctime, in nanoseconds. Any write changes one of the two. */
    int64_t modified_seconds, modified_nanoseconds;
    uint64_t kept_at;
};

struct ledger_record {
    struct ledger_node *node;
    struct ledger_group *group;
    struct ledger_record *replaced; /* The node's record before this one, or NULL. */
    struct ledger_record *next;     /* In the group. */
    struct layer_entry entry;
    const char *base; /* The fingerprint of what the host had, or NULL. */
};

struct ledger_node {
    const char *path;
    struct ledger_node *parent, *first_child, *next_sibling;
    struct ledger_node *next_in_bucket;
    const struct ledger_record *now;    /* NULL if there has never been an entry or a base. */
    const struct ledger_record *chosen; /* Scratch for one pass, which leaves it NULL. */
};

/* These numbers are stored. */
enum group_kind {
    GROUP_COMMAND = 1,
    GROUP_MERGED = 2,     /* The oldest steps, as one. Nothing was pending before it. */
    GROUP_RESTORE = 3,    /* An undo or a discard. It is stored first, and then carried out. */
    GROUP_ADJUSTMENT = 4, /* No step: it changes nothing that is pending. */
    GROUP_APPLIED = 5,    /* No step: the host has these paths now, and no undo goes past it. */
    GROUP_EDITING = 6     /* No step: sbx is about to edit the layers. The next group says how. */
};

/* Of the entries at one time. */
struct ledger_totals {
    uint64_t entries, copies;
    uint64_t in_repositories; /* Those at or in a ".git", other than folders and copies. */
    uint64_t layer_bytes, kept_bytes;
};

struct ledger_group {
    enum group_kind kind;
    uint32_t step; /* Its own number, or else that of the last step before it. */
    int64_t time;
    /* For GROUP_APPLIED: the number of steps, just before it, that `apply` has not taken. */
    uint64_t change_count;
    const char *label;
    struct ledger_totals totals; /* Afterwards. */
    struct ledger_record *first, *last;
    struct ledger_group *earlier, *later;
};

static inline bool group_is_step(const struct ledger_group *group)
{
    return group->kind <= GROUP_RESTORE;
}

struct ledger {
    struct arena arena;
    struct ledger_node *workspace, *root; /* The tops, whose paths are "" and "/". */
    struct ledger_node **buckets;
    size_t bucket_count, node_count;
    struct ledger_node *last_parent; /* Neighbours tend to come in a row. */

    struct ledger_group *oldest, *newest;
    struct ledger_group *open; /* Takes the records that are not committed yet, or is NULL. */
    struct ledger_totals totals;
    size_t step_count, record_count;

    /* ledger_file.h */
    int file;
    uint64_t file_size; /* Of the whole groups that were read or written. */
    struct buf unsaved; /* Groups for which the disk had no room. */
    bool may_lag;       /* The layers may hold what it does not know of. */
};

/* clang-format off */
#define LEDGER_NONE {.file = -1}
/* clang-format on */

void ledger_free(struct ledger *ledger);

#define cleanup_ledger __attribute__((cleanup(ledger_free)))

/* NULL if the ledger has never had the path, or one below it. */
struct ledger_node *ledger_find(const struct ledger *ledger, const char *path);
/* `node` may be NULL in these three. */
struct layer_entry node_entry(const struct ledger_node *node);
const char *node_base(const struct ledger_node *node);
/* Whether its entry hides all that the host has below its path. */
bool node_hides_host(const struct ledger_node *node);
/* Whether an entry above `path` does. */
bool ledger_is_hidden(const struct ledger *ledger, const char *path);

/* The node after `node` at or below `top`, each folder before what it holds; or NULL. */
struct ledger_node *node_next(const struct ledger_node *node, const struct ledger_node *top);
/* The same, but it passes over what lies below `node`. */
struct ledger_node *node_next_beside(const struct ledger_node *node, const struct ledger_node *top);

#define each_node(node, top)                                                                       \
    for (struct ledger_node *node = (top); node; node = node_next(node, top))

/* Adds a record to the open group. It copies the strings. */
void ledger_set(struct ledger *ledger, const char *path, struct layer_entry entry,
                const char *base);
/* The same with strings that last as long as the ledger. */
void ledger_set_lasting(struct ledger *ledger, const char *path, const struct layer_entry *entry,
                        const char *base);
/* These two keep the other half of the record. */
void ledger_set_entry(struct ledger *ledger, const char *path, struct layer_entry entry);
void ledger_set_base(struct ledger *ledger, const char *path, const char *base);
/* Records that there is no entry and no base at or below `path`. */
void ledger_forget(struct ledger *ledger, const char *path);
/* Ends the open group, even an empty one, with the fields of `fields` up to the label. */
const struct ledger_group *ledger_close_group(struct ledger *ledger,
                                              const struct ledger_group *fields);

static inline uint32_t ledger_last_step(const struct ledger *ledger)
{
    if (!ledger->newest)
        return 0;
    return ledger->newest->step;
}

/* What lstat says of an entry. Overlayfs's whiteouts share an inode, so only their type counts. */
struct layer_entry entry_from_status(const struct stat *status);
/* Whether two entries are the very same version. Of the flags, only ENTRY_OPAQUE counts. */
bool entry_is_unchanged(const struct layer_entry *known, const struct layer_entry *now);

/* Whether there is an entry, and it does not merely stand for the host's version. */
static inline bool entry_is_pending(const struct layer_entry *entry)
{
    return entry->mode && !(entry->flags & ENTRY_COPY);
}

static inline bool entry_is_whiteout(const struct layer_entry *entry)
{
    return S_ISCHR(entry->mode);
}

static inline bool entry_has_contents(const struct layer_entry *entry)
{
    return S_ISREG(entry->mode) || S_ISLNK(entry->mode);
}
