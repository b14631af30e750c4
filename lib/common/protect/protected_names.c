/* Tells a protected file by its path alone, for changes that are not on the host yet. */
#include "common/base/path.h"
#include "common/data/data.h"
#include "common/protect/protected.h"

#include <fnmatch.h>

/* Whether `pattern` matches one or more whole names in a row, anywhere in `path`. */
static bool matches_anywhere(const char *pattern, const char *path)
{
    for (const char *at = path; at; at = strchr(at, '/')) {
        if (*at == '/')
            at++;
        if (fnmatch(pattern, at, FNM_LEADING_DIR) == 0)
            return true;
    }
    return false;
}

/* A branch may be called "config" or "hooks", so refs and their logs do not count. */
static bool is_in_repository(const char *path)
{
    if (matches_anywhere("*.git/refs", path) || matches_anywhere("*.git/logs", path))
        return false;
    return matches_anywhere("*.git", path);
}

/* Whether git runs or obeys this file of a repository. */
static bool is_obeyed_by_git(const char *path)
{
    const char *const *obeyed =
        WORDS("config", "config.worktree", "commondir", "gitdir", "git-rebase-todo");
    const char *name = path_name(path);
    if (matches_anywhere("hooks", path) && !ends_with(name, ".sample"))
        return true;
    return index_of(obeyed, name) >= 0;
}

bool protected_name(const char *path)
{
    cleanup_arena struct arena arena = {0};
    each_line (pattern, &arena, data_protected)
        if (matches_anywhere(protected_pattern(pattern), path))
            return true;
    /* With a HEAD at its top, git could take the project itself for a repository. */
    if (equal(path_name(path), ".git") || equal(path, "HEAD"))
        return true;
    if (is_in_repository(path))
        return is_obeyed_by_git(path);
    /* Without memory some patterns were not tried, so the file counts as protected. */
    return arena.failed;
}
