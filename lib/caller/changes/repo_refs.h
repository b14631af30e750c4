/* Judges each ref by three values, whether it is loose or packed. */
#pragma once

#include "caller/changes/path_records.h"
#include "caller/changes/repo.h"

/* A value is an id, "ref: NAME", or "" if there is no such ref. */
struct ref {
    const char *name;
    const char *hosts, *commands;
    bool is_moved;       /* By the command. */
    bool stays;          /* The host's value is kept. */
    const char *kept_as; /* The branch or tag that has the command's value after `apply`. */
};

struct repo_refs {
    struct repo *repo;
    VEC(struct ref) changed;
    /* The entries of packed-refs, with each value in place of a fingerprint. */
    path_records hosts_packed, commands_packed, former_packed;
    bool knows_former_packed;
};

void repo_refs_load(struct repo_refs *refs, struct repo *repo);
/* NULL if the command has left the ref alone. */
struct ref *repo_refs_find(struct repo_refs *refs, const char *name);
const char *repo_refs_hosts_value(struct repo_refs *refs, const char *name);
/* Settles the changes to refs and their logs, and gives what would be lost a name of its own. */
void repo_refs_settle(struct repo_refs *refs);
/*
 * Has `apply` make a ref in `folder` for an object of the command's. Returns its short name, or
 * NULL if that is taken.
 */
const char *repo_refs_add(struct repo_refs *refs, const char *folder, const char *title,
                          const char *id);
