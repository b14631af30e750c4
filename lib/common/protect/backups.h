/* Finds the copies that editors, people and `sbx-ctl setup` leave beside a file or folder. */
#pragma once

#include "common/protect/glob.h"

/* Whether `name` has the form of a backup's, whatever it would be a backup of. */
bool is_backup_name(const char *name);

/*
 * Adds to `found` the backups of the absolute paths in `originals`, which need not exist. Sorts
 * `originals`, and reads each of their folders once.
 */
int backups_find(struct glob_search *search, strings *originals, strings *found, sbx_error **err);
