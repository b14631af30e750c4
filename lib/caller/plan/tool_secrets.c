/* Hides every toolchain's secrets in the operator's mounts, whether or not its recipe is in use. */
#include "caller/plan/host_paths.h"
#include "caller/plan/steps.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/protect/glob.h"

/* Every start with a workspace asks this, and most toolchains are not installed. */
static bool is_absent(const char *path)
{
    if (file_permits(path, F_OK))
        return false;
    return errno == ENOENT || errno == ENOTDIR;
}

/* Whether a mount that the operator named shows the host's `folder`, or a part of it. */
static bool is_taken_in(struct planner *planner, const char *folder)
{
    struct route route = route_find(planner->arena, "/", folder);
    strings_add(planner->arena, &route.spellings, route.end);
    each (mount, planner->plan->mounts) {
        if (!is_operators_mount(mount))
            continue;
        each (name, route.spellings)
            if (paths_overlap(*name, mount_shows(mount)))
                return true;
    }
    return false;
}

/* A recipe's glob as seen from one of its folders, or NULL if it lies elsewhere. */
static const char *relative_to(const char *folder, const char *pattern)
{
    if (*pattern != '/')
        return pattern;
    if (!path_below(pattern, folder))
        return NULL;
    return path_within(pattern, folder) + 1;
}

static int hide_secrets_in(struct planner *planner, const struct recipe *recipe,
                           const strings *folders)
{
    each (folder, *folders) {
        if (is_absent(*folder) || !is_taken_in(planner, *folder))
            continue;
        each (pattern, recipe->hide) {
            const char *rest = relative_to(*folder, *pattern);
            if (!rest)
                continue;
            if (hide_in_host_folder(planner, *folder, rest) < 0)
                return -1;
        }
    }
    return 0;
}

static bool lies_in_own_folders(const struct recipe *recipe, const char *pattern)
{
    if (*pattern != '/')
        return true;
    each (path, recipe->programs)
        if (path_below(pattern, *path))
            return true;
    each (path, recipe->caches)
        if (path_below(pattern, *path))
            return true;
    return false;
}

/* For a glob outside the recipe's programs and caches, such as nvm's own .git. */
static int hide_secret_elsewhere(struct planner *planner, const char *pattern)
{
    const char *slash = memrchr(pattern, '/', strcspn(pattern, GLOB_CHARACTERS));
    const char *folder = arena_slice(planner->arena, pattern, larger((size_t)(slash - pattern), 1));
    if (is_absent(folder))
        return 0;
    return hide_in_host_folder(planner, folder, slash + 1);
}

static int hide_secrets_of(struct planner *planner, const struct recipe *recipe)
{
    /* That recipe's globs are for the folders on the PATH. */
    if (!recipe->hide.count || recipe->follows_path)
        return 0;
    if (hide_secrets_in(planner, recipe, &recipe->programs) < 0)
        return -1;
    if (hide_secrets_in(planner, recipe, &recipe->caches) < 0)
        return -1;
    each (pattern, recipe->hide) {
        if (lies_in_own_folders(recipe, *pattern))
            continue;
        if (hide_secret_elsewhere(planner, *pattern) < 0)
            return -1;
    }
    return 0;
}

int plan_hidden_tool_secrets(struct planner *planner)
{
    each (recipe, planner->resolved->known_recipes)
        if (hide_secrets_of(planner, recipe) < 0)
            return -1;
    return 0;
}
