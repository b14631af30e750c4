/* Decides which of the user's git settings may be passed into a sandbox. Pure functions. */
#pragma once

#include "common/host/git.h"

/* common/data/git_user_settings.txt says what each means. */
enum git_rule {
    GIT_OUT,
    GIT_PLAIN,
    GIT_INCLUDE,
    GIT_FILE,
    GIT_COMMAND,
    GIT_ALIAS,
    GIT_REWRITE,
    GIT_SIGNING,
    GIT_NOTED
};

struct git_key_rule {
    const char *pattern;
    enum git_rule rule;
};

typedef VEC(struct git_key_rule) git_rules;

git_rules git_rules_load(struct arena *arena);
/* GIT_OUT also for a listed key whose subsection or value is unfit. */
enum git_rule git_rule_for(const git_rules *rules, const struct git_setting *setting);

/* Whether the setting gives a command to the filter that its subsection names. */
bool git_is_filter_command(const struct git_setting *setting);

/* Whether a command line has a URL with a login, or a word such as "password" or "token". */
bool git_command_may_hold_secret(const char *command);
/* The same for an alias. One that runs a shell, or sets other settings, always may. */
bool git_alias_may_hold_secret(const char *alias);
