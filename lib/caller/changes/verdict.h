/* The questions that a walk asks about each path. */
#pragma once

#include "caller/changes/survey_walk.h"

/* The fingerprint of what the host had at a path as the run began. Call it once for each path. */
const char *verdict_base(struct survey_walk *walker, const struct path_pair *entry);
/* Whether the host's present version of a path may give way to the command's. */
bool verdict_may_replace(const struct survey_walk *walker, const struct path_pair *entry);
/* Whether the upper layer has a mere copy, of the host's present version or of its former one. */
bool verdict_is_unchanged(const struct survey_walk *walker, const struct path_pair *entry);
/* Whether the host has changed a path at which nothing is pending. */
bool verdict_is_outdated(const struct survey_walk *walker, const struct path_pair *entry);
/* Whether both sides have changed a file. Ask it only of one that is not outdated. */
bool verdict_is_contested(const struct survey_walk *walker, const struct path_pair *entry);
/* Whether the host has added a path to a folder that an earlier command removed and made again. */
bool verdict_is_hosts_addition(const struct path_pair *parent, const struct path_pair *entry);
/* Whether a run that is starting has dropped the path from the upper layer during this walk. */
bool verdict_was_just_dropped(const struct survey_walk *walker, const struct path_pair *entry);
/* Whether the host has removed a folder in which the command changed nothing. */
bool verdict_is_abandoned(const struct survey_walk *walker, const struct open_folder *folder);
