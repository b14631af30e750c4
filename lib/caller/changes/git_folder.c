/* Finds ".git" in a path. */
#include "caller/changes/git_folder.h"

#include "common/base/base.h"
#include "common/base/path.h"

const char *git_folder_rest(const char *path)
{
    const char *last = NULL;
    for (const char *at = strstr(path, ".git"); at; at = strstr(at + 1, ".git")) {
        const char *rest = after(at, ".git");
        bool starts_name = at == path || at[-1] == '/';
        if (starts_name && (*rest == '/' || !*rest))
            last = rest;
    }
    return last;
}

bool git_folder_is_lock(const char *path)
{
    return git_folder_rest(path) && ends_with(path, ".lock");
}

bool git_folder_is_index(const char *path)
{
    return git_folder_rest(path) && equal(path_name(path), "index");
}
