/* The parts of the mirror's property test, which runs both ends of the link in one process. */
#pragma once

#include "tiers/guest/mirror/mirror.h"

enum { TOKENS_MAX = 4096, VERSIONS_MAX = 8192 };

/* Each write adds a numbered token to a file. This lies in shared memory, so it outlives a kill. */
struct ledger {
    unsigned tokens;
    bool host_had[TOKENS_MAX];
    bool deleted[TOKENS_MAX]; /* By an edit, on purpose. */
    size_t version_count;
    uint64_t versions[VERSIONS_MAX]; /* The hash of each content that an edit has left. */
};

/* What a tree holds. */
struct census {
    bool tokens[TOKENS_MAX];
    uint64_t hash; /* Of all names, types, modes and contents. */
    size_t asides; /* Names with MIRROR_ASIDE. */
    size_t torn;   /* Files with a content that no edit has left. */
    size_t filled; /* Files whose holes take room. */
};

extern struct ledger *ledger;

_Noreturn void fail_test(const char *what, int line);
#define require(condition) ((condition) ? (void)0 : fail_test(#condition, __LINE__))

/* edits.c */
void random_seed(unsigned seed);
unsigned random_below(unsigned bound);
void census_take(const char *path, struct census *census);
/* Adds a token to a file, as its only content unless `flags` has O_APPEND. */
void write_token(const char *path, int flags);
/* One random change below `top`. Without `may_write`, it needs no room on the disk. */
void edit_at_random(const char *top, bool may_write);

/* faults.c: acts within the calls by which the mirror changes a disk. */
struct faults {
    bool armed;
    unsigned calls_left; /* Until the fault; 0 for none. */
    bool kills;          /* SIGKILL, and otherwise EIO. */
    bool lacks_tmpfile;
    size_t looks; /* Counts each stat of a name. */
};

extern struct faults faults;
