/*
 * What a search has looked at, name by name. While all of that is as it was, the search would find
 * the same again. Checking takes one lstat for each file and folder that exists. A missing name
 * takes none, unless its folder has changed.
 */
#pragma once

#include "common/base/codec.h"

struct name_status {
    int error; /* From lstat, or 0. */
    uint32_t mode, owner, group;
    uint64_t device, inode;
    uint64_t changed; /* 0 where a later change could leave the time as it is. */
};

struct recorded_name {
    const char *path;                         /* Absolute, with no link on the way. */
    size_t folder, first_child, next_sibling; /* Indexes. The last two are 0 for none. */
    struct name_status status;
    bool was_read;
    uint64_t names; /* A digest of them, for a folder that was read and has no time. */
};

/* All zero never holds. */
struct lookup_record {
    struct arena arena;
    VEC(struct recorded_name) names; /* The root first, and each after its folder. */
    bool is_whole;
    bool has_other_ids; /* It was made in a user namespace, where owners have other numbers. */
};

/* Between these two, each lookup of this thread is added: common/base/lookup_log.h. */
void lookup_record_begin(struct lookup_record *record);
void lookup_record_end(struct lookup_record *record);
void lookup_record_free(struct lookup_record *record);

/* `root` is the folder that was "/" for the search. A new mount shows only on a recorded name. */
bool lookup_record_holds(const struct lookup_record *record, int root);

void lookup_record_codec(struct codec *codec, void *structure);
