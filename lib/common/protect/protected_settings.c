/* Follows git's settings to the files that they have git read or run. */
#include "common/base/path.h"
#include "common/protect/protected_search.h"

/* Git's own bound. */
enum { INCLUDES_DEEP_MAX = 10 };
#define WORD_SEPARATORS " \t\n\"'`;|&()<>=!"

/* The keys whose value is a command that git runs on its own. */
static const char *const program_keys[] = {"core.fsmonitor",
                                           "core.editor",
                                           "core.pager",
                                           "core.sshcommand",
                                           "core.askpass",
                                           "core.gitproxy",
                                           "sequence.editor",
                                           "credential.helper",
                                           "filter.clean",
                                           "filter.smudge",
                                           "filter.process",
                                           "merge.driver",
                                           "diff.external",
                                           "diff.command",
                                           "diff.textconv",
                                           "difftool.cmd",
                                           "difftool.path",
                                           "mergetool.cmd",
                                           "mergetool.path",
                                           "gpg.program",
                                           "submodule.update",
                                           "remote.uploadpack",
                                           "remote.receivepack",
                                           "trailer.cmd",
                                           "trailer.command",
                                           "hook.command",
                                           "lfs.path",
                                           "lfs.clean",
                                           "lfs.smudge",
                                           "interactive.difffilter",
                                           "gpg.defaultkeycommand",
                                           "core.alternaterefscommand",
                                           NULL};

/* A path as git reads it, from `base` unless it is absolute. NULL if that needs what is unknown. */
static const char *expand(struct protected_search *search, const char *base, const char *value)
{
    const char *home = search->plan->protection.home;
    const char *in_home = text_or(after(value, "~/"), after(value, "$HOME/"));
    if (in_home && home)
        return path_join(search->arena, home, in_home);
    if (*value == '/')
        return value;
    if (!base || !*value)
        return NULL;
    return path_join(search->arena, base, value);
}

static void read_settings(struct protected_search *search, const char *file, git_settings *settings,
                          int depth)
{
    git_settings own = {0};
    if (depth > INCLUDES_DEEP_MAX || !search_may_go_on(search, file))
        return;
    search_protect(search, file, PROTECTED_CONFIG);
    const char *real = search_follow(search, file);
    if (!real)
        return;
    search_witness(search, real);
    if (git_config_read(search->arena, real, &own) < 0 && errno == EFBIG)
        search->found->unsearched = real;
    each (setting, own) {
        *vec_push(search->arena, settings) = *setting;
        /* Whether a condition holds may change, so each file counts. */
        if (!equal(setting->key, "include.path") && !equal(setting->key, "includeif.path"))
            continue;
        const char *included = expand(search, path_parent(search->arena, file), setting->value);
        if (included)
            read_settings(search, included, settings, depth + 1);
    }
}

void search_read_settings(struct protected_search *search, const char *file, git_settings *settings)
{
    read_settings(search, file, settings, 0);
}

void search_protect_hooks(struct protected_search *search, const char *folder,
                          enum protected_kind kind)
{
    search_protect(search, folder, kind);
    const char *real = search_follow(search, folder);
    if (!real)
        return;
    strings links = search_list(search, real, false).links;
    each (link, links)
        search_protect(search, *link, PROTECTED_FILE);
}

/*
 * Which words of a command are programs cannot be known, so each that names a file counts. Git's
 * own state, such as ".git/index", must stay writable, and so must the data that an alias works on.
 */
static void protect_word(struct protected_search *search, const char *path, bool may_be_missing,
                         bool must_be_executable)
{
    struct stat status;
    if (strstr(path, "/.git/"))
        must_be_executable = true;
    if (!writable_mount_around(search->plan, path_clean(search->arena, "/", path), 0))
        return;
    search_witness(search, path_parent(search->arena, path));
    if (stat(path, &status) < 0) {
        if (may_be_missing && !must_be_executable)
            search_protect(search, path, PROTECTED_FILE);
        return;
    }
    if (!S_ISREG(status.st_mode) || (must_be_executable && !(status.st_mode & S_IXUSR)))
        return;
    search_protect(search, path, PROTECTED_FILE);
}

static void protect_programs(struct protected_search *search, const char *command, const char *tree,
                             bool is_alias)
{
    bool is_first = true;
    const char *at = command + strspn(command, WORD_SEPARATORS);
    while (*at && search_may_go_on(search, text_or(tree, "/"))) {
        size_t length = strcspn(at, WORD_SEPARATORS);
        const char *word = arena_slice(search->arena, at, length);
        bool has_slash = strchr(word, '/') != NULL;
        const char *path = expand(search, tree, word);
        /* The shell looks for a bare first word on the PATH. */
        if (path && (has_slash || !is_first))
            protect_word(search, path, has_slash, is_alias);
        /* As in "$(git rev-parse --show-toplevel)/tools/filter". */
        if (tree && *word == '/')
            protect_word(search, path_join(search->arena, tree, word), false, is_alias);
        is_first = false;
        at += length + strspn(at + length, WORD_SEPARATORS);
    }
}

void search_follow_settings(struct protected_search *search, const git_settings *settings,
                            const char *tree)
{
    each (setting, *settings) {
        if (equal(setting->key, "core.hookspath")) {
            const char *folder = expand(search, tree, setting->value);
            if (folder)
                search_protect_hooks(search, folder, PROTECTED_FILE);
        } else if (index_of(program_keys, setting->key) >= 0 || after(setting->key, "pager.")) {
            protect_programs(search, setting->value, tree, false);
        } else if (after(setting->key, "alias.") && *setting->value == '!') {
            protect_programs(search, setting->value, tree, true);
        }
    }
}
