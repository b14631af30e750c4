/* User namespaces: their id maps, mounts mapped through them, and why a host may deny them. */
#pragma once

#include "common/base/error.h"
#include "common/base/proc.h"
#include "common/plan/plan.h"

/* Maps `identity`'s inner ids to its host ids in the namespace of `pid`; 0 is the caller itself. */
int userns_map(pid_t pid, const struct identity *identity, sbx_error **err);
/* If the error is a host's refusal of namespaces, adds the cause and the fixes. Returns -1. */
int userns_explain(const struct identity *identity, sbx_error **err);

/* owner_map.c: the last namespace made for mapping an owner, kept because most mounts have the same
 * one. */
struct owner_map {
    int userns;
    uid_t uid;
    gid_t gid;
};

void owner_map_close(struct owner_map *map);

#define cleanup_owner_map __attribute__((cleanup(owner_map_close)))

/*
 * A detached copy of `path` through which the command's host identity is the owner of its top.
 * Where that cannot be arranged, a read-only mount is given as it is and a writable one refused.
 */
int tree_clone_owned(const char *path, unsigned flags, const struct identity *identity,
                     struct owner_map *map, sbx_error **err);
