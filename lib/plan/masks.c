/* What is hidden, and what --unprotect lifts, at every place where a mount shows it. */
#include "base/file.h"
#include "base/path.h"
#include "base/user.h"
#include "data/data.h"
#include "plan/steps.h"

#include <fnmatch.h>

#define GLOB_CHARACTERS "*?[\\"

static const char *escape_glob(struct arena *arena, const char *path)
{
    cleanup_buf struct buf escaped = {0};
    if (!strpbrk(path, GLOB_CHARACTERS))
        return path;
    for (; *path; path++)
        buf_printf(&escaped, "%s%c", strchr(GLOB_CHARACTERS, *path) ? "\\" : "", *path);
    arena->failed |= escaped.failed;
    return arena_copy(arena, buf_text(&escaped));
}

/* The host's path behind a path inside, or NULL. */
static const char *behind(struct planner *planner, const char *path)
{
    const struct mount *mount = plan_mount_at(planner->plan, path);
    if (!mount || !mount->source)
        return NULL;
    return path_join(planner->arena, mount_shows(mount), path_within(path, mount->target));
}

/* Hides `pattern` below the host's `folder`, wherever that appears. */
static void hide_on_host(struct planner *planner, const char *folder, const char *pattern)
{
    struct arena *arena = planner->arena;
    strings aliases = {0};
    plan_aliases(arena, planner->plan, folder, 0, &aliases);
    each (alias, aliases)
        strings_add_once(arena, &planner->plan->hidden,
                         path_join(arena, escape_glob(arena, *alias), pattern));

    /* A mount that lies below the folder may hold matches too. */
    strings wanted = strings_split(arena, pattern, '/');
    each (mount, planner->plan->mounts) {
        if (!*pattern || !(mount->flags & MOUNT_CALLERS) || !path_below(mount_shows(mount), folder))
            continue;
        strings steps = strings_split(arena, path_within(mount_shows(mount), folder) + 1, '/');
        const char *rest = pattern;
        for (size_t i = 0;
             rest && i < steps.count && i < wanted.count && !equal(wanted.items[i], "**"); i++)
            rest = fnmatch(wanted.items[i], steps.items[i], 0) == 0
                       ? rest + strlen(wanted.items[i]) + (i + 1 < wanted.count)
                       : NULL;
        if (rest)
            strings_add_once(arena, &planner->plan->hidden,
                             path_join(arena, escape_glob(arena, mount->target), rest));
    }
}

/* An absolute path may be meant inside or on the host. Hiding too much is the safe mistake. */
static void hide_from(struct planner *planner, const char *base, const char *pattern)
{
    struct arena *arena = planner->arena;
    size_t plain = strcspn(pattern, GLOB_CHARACTERS);
    if (pattern[plain] && !file_exists(AT_FDCWD, path_clean(arena, base, pattern)))
        while (plain > 0 && pattern[plain - 1] != '/')
            plain--;
    else
        plain = strlen(pattern);
    const char *folder = path_clean(arena, base, arena_slice(arena, pattern, plain));
    const char *rest = pattern + plain, *source = behind(planner, folder);
    strings_add_once(arena, &planner->plan->hidden,
                     path_join(arena, escape_glob(arena, folder), rest));
    if (source)
        hide_on_host(planner, source, rest);
    hide_on_host(planner, path_real_so_far(arena, folder), rest);
}

/* Whether it exists is left to init: a command may have made its folder unreadable to us. */
static void hide_store_at(struct planner *planner, const char *path)
{
    each (mount, planner->plan->mounts) {
        if (!(mount->flags & MOUNT_CALLERS) || !mount->option)
            continue;
        const char *source = behind(planner, mount->target);
        if (!path_below(path, source))
            continue;
        const char *inside = path_join(planner->arena, mount->target, path_within(path, source));
        if (plan_mount_at(planner->plan, inside) == mount)
            strings_add_once(planner->arena, &planner->plan->hidden,
                             escape_glob(planner->arena, inside));
    }
}

/* A store may be a link into a folder of dotfiles, which is then the thing to hide. */
static void hide_store(struct planner *planner, const char *path)
{
    struct stat status;
    bool is_link = file_look(AT_FDCWD, path, &status) == 0 && S_ISLNK(status.st_mode);
    const char *real = is_link ? path_real(planner->arena, path) : NULL;
    hide_store_at(planner, path);
    if (real)
        hide_store_at(planner, real);
}

static void hide_credentials(struct planner *planner)
{
    struct arena *arena = planner->arena;
    const char *account = user_account_home(arena);
    const char *homes[] = {planner->basis->caller_home, account ? path_real(arena, account) : NULL};
    each_line (line, arena, data_credentials) {
        if (*line == '/')
            hide_store(planner, line);
        for (size_t i = 0; *line == '~' && i < COUNT(homes); i++)
            if (homes[i] && (i == 0 || !equal(homes[0], homes[1])))
                hide_store(planner, path_join(arena, homes[i], line + 1));
    }
}

static void lift(struct planner *planner, const char *base, const char *path)
{
    const char *absolute = path_clean(planner->arena, base, path);
    const char *source = behind(planner, absolute);
    strings *lifted = &planner->plan->protection.lifted;
    strings_add_once(planner->arena, lifted, source ? source : absolute);
    strings_add_once(planner->arena, lifted,
                     path_real_so_far(planner->arena, source ? source : absolute));
}

int plan_masks(struct planner *planner)
{
    const struct basis *basis = planner->basis;
    const struct settings *settings = planner->settings;
    const char *bases[] = {basis->workspace, basis->caller_cwd ? basis->caller_cwd : "/"};
    each (pattern, settings->hide)
        for (size_t i = 0; i < COUNT(bases); i++)
            if (bases[i])
                hide_from(planner, bases[i], *pattern);
    each (path, settings->unprotect) {
        if (**path == '/' || basis->workspace)
            lift(planner, basis->workspace, *path);
        each (volume, settings->volumes)
            if (**path != '/' && !basis->workspace)
                lift(planner, volume->target, *path);
    }
    if (settings->workspace || settings->volumes.count || settings->home)
        hide_credentials(planner);
    planner->plan->protection.own_files = basis->own_files;
    planner->plan->protection.planted = basis->planted;
    if (strings_have(&planner->plan->hidden, "/"))
        return fail(planner->err, EINVAL, "cannot hide the whole root (check --hide)");
    return 0;
}
