/* What the command's last commit brings to the host. */
#pragma once

#include "caller/changes/repo.h"

/*
 * Lists each change of the commit's that no file shows. If the host's HEAD, which is at the commit
 * `hosts`, stays, it also keeps the command's files out of the way of `git merge`.
 */
void repo_commit_settle(struct repo *repo, const char *folder, const char *commit,
                        const char *hosts, bool stays);
