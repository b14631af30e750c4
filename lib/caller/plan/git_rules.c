/* An allow-list of git's keys, and checks on the values that could still hold a credential. */
#include "caller/plan/git_rules.h"

#include "common/data/data.h"

#include <fnmatch.h>

git_rules git_rules_load(struct arena *arena)
{
    /* In the order of enum git_rule. */
    const char *const *kinds =
        WORDS("out", "plain", "include", "file", "command", "alias", "rewrite", "signing", "noted");
    git_rules rules = {0};
    each_line (line, arena, data_git_user_settings) {
        strings words = strings_split(arena, line, ' ');
        for (size_t i = 1; i < words.count; i++) {
            int kind = index_of(kinds, words.items[0]);
            *vec_push(arena, &rules) = (struct git_key_rule){words.items[i], (enum git_rule)kind};
        }
    }
    return rules;
}

/* A token may stand for the password, for the name, or in the query. SSH's URLs have a name. */
static bool has_url_with_login(const char *text)
{
    for (const char *at = strstr(text, "://"); at; at = strstr(at + 1, "://")) {
        const char *authority = at + strlen("://");
        size_t login_length = strcspn(authority, "@/ \t");
        if (authority[login_length] == '@' && !after(authority, "git@"))
            return true;
        if (authority[strcspn(authority, "? \t")] == '?')
            return true;
    }
    return false;
}

/* A rule that turned HTTPS into SSH would break a clone that works inside, where no key is. */
static bool needs_no_login(const char *url)
{
    if (strpbrk(url, "@?"))
        return false;
    for (const char *const *start = WORDS("https://", "http://", "git://", "file://", "/"); *start;
         start++)
        if (after(url, *start))
            return true;
    return false;
}

static enum git_rule rule_for_key(const git_rules *rules, const char *key)
{
    each (row, *rules)
        if (*row->pattern == *key && fnmatch(row->pattern, key, 0) == 0)
            return row->rule;
    return GIT_OUT;
}

enum git_rule git_rule_for(const git_rules *rules, const struct git_setting *setting)
{
    const char *subsection = text_or(setting->subsection, "");
    enum git_rule rule = rule_for_key(rules, setting->key);
    if (has_url_with_login(subsection))
        return GIT_OUT;
    /* These are replaced rather than left out, so that git fails and says why. */
    if (rule == GIT_COMMAND || rule == GIT_ALIAS)
        return rule;
    if (has_url_with_login(setting->value))
        return GIT_OUT;
    if (rule == GIT_REWRITE && !needs_no_login(subsection))
        return GIT_OUT;
    return rule;
}

bool git_is_filter_command(const struct git_setting *setting)
{
    if (!setting->subsection || !*setting->value)
        return false;
    return index_of(WORDS("filter.clean", "filter.smudge", "filter.process"), setting->key) >= 0;
}

bool git_command_may_hold_secret(const char *command)
{
    /* The last two are how `openssl enc`, the usual filter for encryption, takes its key. */
    const char *const *signs =
        WORDS("passw", "passphrase", "token", "secret", "bearer", "authorization", "apikey",
              "api-key", "api_key", "pass:", " -k ");
    for (; *signs; signs++)
        if (strcasestr(command, *signs))
            return true;
    return has_url_with_login(command);
}

bool git_alias_may_hold_secret(const char *alias)
{
    /* An option before git's verb, such as -c, can set http.extraHeader. */
    if (*alias == '!' || *alias == '-')
        return true;
    return git_command_may_hold_secret(alias);
}
