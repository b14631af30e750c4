/* A repository's settings, when both sides have changed them. */
#pragma once

#include "caller/changes/repo.h"

/* Adds the command's new sections to the host's file. Any other change is a conflict. */
void repo_settings_settle(struct repo *repo);
