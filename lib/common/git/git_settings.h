/* Judges and merges versions of git's configuration files, by the list in data/git_settings.txt. */
#pragma once

#include "common/base/fields.h"

/* What the caller knows about a setting that the list alone does not allow. */
struct settings_rules {
    /* `key` is in lower case, with * for a subsection. */
    bool (*allows)(const void *context, const char *key, const char *value);
    const void *context;
};

/*
 * Whether the two texts differ only in harmless settings. All else must be the same, and in the
 * same order. The answer is false for a text that git could read in another way. `rules` may be
 * NULL.
 */
bool git_settings_change_is_harmless(const struct field *before, const struct field *now,
                                     const struct settings_rules *rules);

/* A change from one text to another, and a third text to repeat it in. */
struct settings_merge {
    struct field before, after, target;
    const struct settings_rules *only_harmless; /* NULL takes the whole change. */
};

/* Returns the target with the change, or NULL if a text is not plain enough or is too long. */
const char *git_settings_merge(struct arena *arena, const struct settings_merge *merge);
