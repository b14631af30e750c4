/* Shows the toolchains of the caller's home, by their recipes. */
#include "caller/plan/steps.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/host/git.h"
#include "common/protect/glob.h"

#include <glob.h>

/* What the operator mounted, and /usr, are visible as they are. */
static bool shown_already(const struct planner *planner, const char *path)
{
    const struct mount *around = plan_mount_at(planner->plan, path);
    return (path_within(path, "/usr") && !planner->resolved->root) ||
           (around && around->kind == MOUNT_BIND && around->origin != ORIGIN_TOOLCHAIN &&
            around->origin != ORIGIN_HOME);
}

/* A recipe's globs for one of its paths: the relative ones, and the absolute ones that lie in it.
 */
static strings secrets_in(struct arena *arena, const struct recipe *recipe, const char *path)
{
    strings secrets = {0};
    each (pattern, recipe->hide) {
        if (**pattern != '/')
            *vec_push(arena, &secrets) = path_join(arena, glob_escape(arena, path), *pattern);
        else if (path_below(*pattern, path))
            *vec_push(arena, &secrets) = *pattern;
    }
    return secrets;
}

static void leave_out(struct planner *planner, const char *path)
{
    strings_add(planner->arena, &planner->plan->degraded,
                arena_printf(planner->arena,
                             "toolchain: %s is not shown, because it may hold credentials "
                             "that this tier cannot hide",
                             quote_name(planner->arena, path)));
}

static bool holds_any(const char *folder, const strings *paths)
{
    each (path, *paths)
        if (path_within(*path, folder))
            return true;
    return false;
}

/* For a tier that can hide nothing. Nearly every pyenv has a .git, and works without it. */
static int show_parts_without(struct planner *planner, const char *folder, const strings *secrets)
{
    struct arena *arena = planner->arena;
    const char *real = path_real(arena, folder);
    strings names = {0};
    if (!real || dir_names(arena, AT_FDCWD, real, &names) < 0) {
        leave_out(planner, folder);
        return 0;
    }
    each (name, names) {
        const char *part = path_join(arena, folder, *name);
        const char *source = path_join(arena, real, *name);
        /* Showing a link would show what it leads to. */
        if (path_link(arena, AT_FDCWD, source))
            continue;
        if (holds_any(part, secrets))
            leave_out(planner, part);
        else if (add_callers_mount(planner, source, part, 0, ORIGIN_TOOLCHAIN) < 0)
            return -1;
    }
    return 0;
}

static int show_paths(struct planner *planner, const struct recipe *recipe, bool caches)
{
    const strings *paths = caches ? &recipe->caches : &recipe->programs;
    each (path, *paths) {
        const char *real = path_real(planner->arena, *path);
        if (!real)
            continue;
        bool folder = is_folder(real);
        bool shown = shown_already(planner, *path);
        strings secrets = folder ? secrets_in(planner->arena, recipe, *path) : (strings){0};
        strings unhidden = {0};
        each (pattern, secrets)
            if (!shown && !planner->tier->has_mounts &&
                find_on_host(planner, *pattern, &unhidden) < 0)
                return -1;
        if (unhidden.count) {
            if (caches)
                leave_out(planner, *path);
            else if (show_parts_without(planner, *path, &unhidden) < 0)
                return -1;
            continue;
        }
        each (pattern, secrets)
            strings_add_once(planner->arena, &planner->tool_secrets, *pattern);
        if (shown)
            continue;
        if (caches && folder && planner->tier->has_mounts)
            add_mount(planner,
                      (struct mount){.kind = MOUNT_CACHE,
                                     .flags = MOUNT_WRITABLE | MOUNT_IS_FOLDER | MOUNT_CALLERS,
                                     .source = real,
                                     .target = *path,
                                     .origin = ORIGIN_TOOLCHAIN,
                                     .size = 2 * planner->plan->limits.memory});
        else if (add_callers_mount(planner, real, *path, 0, ORIGIN_TOOLCHAIN) < 0)
            return -1;
    }
    return 0;
}

/* Whether show_paths deals with a glob of the recipe's. */
static bool belongs_to_a_path(const struct recipe *recipe, const char *pattern)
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

/* Every start with a workspace asks this, and most toolchains are not installed. */
static bool is_absent(const char *path)
{
    return access(path, F_OK) < 0 && (errno == ENOENT || errno == ENOTDIR);
}

/* Whether a mount that the operator named shows the host's `folder`, or a part of it. */
static bool is_taken_in(struct planner *planner, const char *folder)
{
    struct route route = route_find(planner->arena, "/", folder);
    strings_add(planner->arena, &route.spellings, route.end);
    each (mount, planner->plan->mounts) {
        if (!(mount->flags & MOUNT_CALLERS) || mount->origin == ORIGIN_SBX ||
            mount->origin == ORIGIN_TOOLCHAIN)
            continue;
        each (name, route.spellings)
            if (path_within(*name, mount_shows(mount)) || path_within(mount_shows(mount), *name))
                return true;
    }
    return false;
}

static int hide_secrets_in(struct planner *planner, const struct recipe *recipe,
                           const strings *paths)
{
    each (path, *paths) {
        if (is_absent(*path) || !is_taken_in(planner, *path))
            continue;
        each (pattern, recipe->hide) {
            if (**pattern == '/' && !path_below(*pattern, *path))
                continue;
            const char *rest = **pattern == '/' ? path_within(*pattern, *path) + 1 : *pattern;
            if (hide_in_host_folder(planner, *path, rest) < 0)
                return -1;
        }
    }
    return 0;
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

int plan_hidden_tool_secrets(struct planner *planner)
{
    each (recipe, planner->resolved->known_recipes) {
        if (!recipe->hide.count)
            continue;
        if (hide_secrets_in(planner, recipe, &recipe->programs) < 0)
            return -1;
        if (hide_secrets_in(planner, recipe, &recipe->caches) < 0)
            return -1;
        each (pattern, recipe->hide)
            if (!belongs_to_a_path(recipe, *pattern) &&
                hide_secret_elsewhere(planner, *pattern) < 0)
                return -1;
    }
    return 0;
}

static bool in_toolchain(const struct planner *planner, const char *folder)
{
    const struct mount *around = plan_mount_at(planner->plan, folder);
    return around && around->origin == ORIGIN_TOOLCHAIN;
}

/* The caller's own PATH decides the order, and so the version; the recipes add what it lacks. */
static void plan_path(struct planner *planner)
{
    const char *path = planner->resolved->caller_path;
    strings folders = strings_split(planner->arena, path ? path : "", ':');
    each (folder, folders)
        if (**folder == '/' && in_toolchain(planner, *folder))
            strings_add_once(planner->arena, &planner->tool_path, *folder);
    each (recipe, planner->resolved->recipes)
        each (pattern, recipe->path) {
            glob_t found;
            if (glob(*pattern, GLOB_ONLYDIR, NULL, &found) != 0)
                continue;
            for (size_t i = found.gl_pathc; i-- > 0;)
                strings_add_once(planner->arena, &planner->tool_path, found.gl_pathv[i]);
            globfree(&found);
        }
}

static void add_setting(struct buf *config, const char *key, const char *value)
{
    if (!value)
        return;
    buf_printf(config, "\t%s = \"", key);
    for (; *value; value++)
        buf_printf(config, "%s%c", strchr("\"\\", *value) ? "\\" : "",
                   *value == '\n' ? ' ' : *value);
    buf_puts(config, "\"\n");
}

/* As the system's configuration, it yields to the repository's own. */
static void plan_git_identity(struct planner *planner, const strings *files)
{
    cleanup_buf struct buf config = {0};
    git_settings settings = {0};
    each (file, *files)
        git_config_read(planner->arena, *file, &settings);
    buf_puts(&config, "[user]\n");
    add_setting(&config, "name", git_config_get(&settings, "user.name"));
    add_setting(&config, "email", git_config_get(&settings, "user.email"));
    if (!plan_mount_at(planner->plan, "/etc/gitconfig"))
        add_mount(planner, (struct mount){.kind = MOUNT_FILE,
                                          .target = "/etc/gitconfig",
                                          .text = arena_copy(planner->arena, buf_text(&config))});
}

int plan_toolchains(struct planner *planner)
{
    each (recipe, planner->resolved->recipes) {
        if (show_paths(planner, recipe, false) < 0)
            return -1;
        if (show_paths(planner, recipe, true) < 0)
            return -1;
        each (variable, recipe->env)
            strings_add(planner->arena, &planner->tool_variables, *variable);
        if (recipe->git_identity.count)
            plan_git_identity(planner, &recipe->git_identity);
    }
    if (planner->resolved->recipes.count)
        plan_path(planner);
    return 0;
}
