/*
 * Reads git's index, which a command may have written, and edits a few of its entries.
 *
 * libgit2 would take longer to load than a sandbox takes to start, and reads no split, sparse or
 * SHA-256 index. Failures return -1 and leave errno.
 */
#pragma once

#include "common/base/arena.h"
#include "common/base/buf.h"

#define INDEX_SIZE_MAX (256 * MIB)

enum { SHA1_ID_SIZE = 20, SHA256_ID_SIZE = 32, INDEX_HEADER_SIZE = 12 };
enum { INDEX_ASSUME_UNCHANGED = 0x8000, INDEX_EXTENDED = 0x4000, INDEX_STAGE = 0x3000 };
enum { INDEX_SKIP_WORKTREE = 0x4000 /* Among the extended flags. */ };

struct index_entry {
    const char *path; /* Empty where a split index changes an entry of the shared one. */
    uint32_t mode;
    uint64_t stamp; /* See index_stamp. */
    const unsigned char *id;
    unsigned flags, extended_flags;
    size_t start, flags_at, name_at, name_end; /* Offsets in the file, without any padding. */
};

struct index_parser {
    const struct buf *bytes;
    size_t id_size;
    void (*visit)(void *context, const struct index_entry *entry);
    void *context;
    /* The rest is set by the parser. */
    unsigned version;
    size_t extensions_at;
    const unsigned char *shared_id; /* That of a split index's shared part, or NULL. */
};

/*
 * git_index.c: visits each entry. Returns whether the whole file is well formed for this size of
 * id. Git is less strict, so the entries before any damage have been visited all the same.
 */
bool git_index_parse(struct index_parser *parser);
/* Git's threads begin at the offsets in an extension, so it could hide entries there. */
void git_index_parse_blocks(const struct index_parser *parser);
/* Steps through the extensions: begin with *at = `extensions_at`. Returns the next one's size. */
size_t git_index_next_extension(const struct index_parser *parser, size_t at);

/*
 * git_index_compare.c: whether both have the same entries, apart from the files' times and inodes.
 * It is false for a split or SHA-256 index.
 */
bool git_index_stages_same(const struct buf *first, const struct buf *second);

/* git_index_select.c */
struct index_row {
    const char *path, *id; /* The id is in hex. */
    bool is_passed_over;   /* Git does not look at the file. */
    bool is_unmerged;      /* It is one side of a conflict. */
    uint64_t stamp;        /* Of the file as git last saw it. */
};

/* The index has room for the low half of each. */
static inline uint64_t index_stamp(uint64_t inode, uint64_t change_seconds)
{
    return inode << 32 | (uint32_t)change_seconds;
}

struct index_selection {
    VEC(struct index_row) rows;
    const char *shared; /* The path of the shared part of a split index, or NULL. */
};

/*
 * Lists the entries at or below any of `paths`, or the gitlinks if that is NULL. The answer for a
 * large index is kept in the folder `cache`, unless that is -1. A missing index has no entries.
 */
int git_index_select(struct arena *arena, int cache, const char *index, const strings *paths,
                     struct index_selection *out);

/*
 * git_index_rewrite.c: each takes git's lock, and fails with EEXIST while somebody else has it. A
 * split index is ENOTSUP.
 */
/* Has git pass over these entries, or look at them again. */
int git_index_pass_over(const char *index, const strings *paths, bool passes_over);

/* Says that the file with this status has the content that `id` names. */
struct index_refresh {
    const char *path, *id;
    struct stat status;
};

typedef VEC(struct index_refresh) refresh_list;

int git_index_refresh(const char *index, const refresh_list *refreshed);
