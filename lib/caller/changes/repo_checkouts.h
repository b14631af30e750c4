/* Decides for each work tree whose HEAD and index it keeps, and settles the refs accordingly. */
#pragma once

#include "caller/changes/repo.h"

void repo_checkouts_settle(struct repo *repo);
