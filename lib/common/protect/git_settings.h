/* Judges a new version of one of git's configuration files by the list in data/git_settings.txt. */
#pragma once

#include "common/base/buf.h"

/*
 * Whether the two texts differ only in settings that are on the list. All else must be the same,
 * and in the same order. The answer is false for a text that git could read in another way.
 */
bool git_settings_change_is_harmless(const struct buf *before, const struct buf *now);
