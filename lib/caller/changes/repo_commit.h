/* What the command's last commit brings to the host. */
#pragma once

#include "caller/changes/repo.h"

struct checkout_commits {
    const char *commands;
    const char *hosts; /* At the host's HEAD, or "". */
    const char *left;  /* What the command built on, if the host has switched away from it. */
};

/*
 * Lists each change of the commit's that no file shows. If the host's HEAD stays, it also keeps the
 * command's files out of the way of `git merge`.
 */
void repo_commit_settle(struct repo *repo, const char *folder, struct checkout_commits commits,
                        bool stays);
