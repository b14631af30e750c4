/* What --hide hides and --unprotect lifts, at every place where a mount shows it. */
#include "caller/plan/host_paths.h"
#include "caller/plan/steps.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/protect/backups.h"

/* A match that is a link is hidden with its target. For a glob with "**", searched.c does this. */
static int hide_targets_of_matches(struct planner *planner, const char *folder, const char *pattern)
{
    struct arena *arena = planner->arena;
    if (!*pattern || strstr(pattern, "**"))
        return 0;
    struct glob_search search = {.arena = arena};
    strings matches = {0};
    const char *whole = path_join(arena, glob_escape(arena, folder), pattern);
    if (glob_find(&search, whole, &(strings){0}, &matches, planner->err) < 0)
        return -1;
    each (match, matches)
        hide_link_target(arena, planner->plan, *match, &planner->plan->hidden);
    return 0;
}

static bool is_pending_change(struct planner *planner, const char *path)
{
    const char *pending = resolved_pending_files(planner->arena, planner->resolved);
    if (!pending)
        return false;
    const char *rest = path_within(path, planner->resolved->workspace);
    if (!rest)
        return false;
    return file_exists(AT_FDCWD, path_join(planner->arena, pending, rest));
}

/* The length of the steps before the first wildcard. A file that is really so named has none. */
static size_t plain_length(struct arena *arena, const char *base, const char *pattern)
{
    size_t length = strcspn(pattern, GLOB_CHARACTERS);
    if (!pattern[length])
        return length;
    if (file_exists(AT_FDCWD, path_clean(arena, base, pattern)))
        return strlen(pattern);
    while (length > 0 && pattern[length - 1] != '/')
        length--;
    return length;
}

/* As hide_in_host_folder. It sets *exists if the folder does, or may. */
static int hide_and_look(struct planner *planner, const char *folder, const char *pattern,
                         bool *exists)
{
    struct route route = route_find(planner->arena, "/", folder);
    if (route.exists || route.blocked)
        *exists = true;
    return hide_along_route(planner, &route, pattern);
}

/* Takes `folder` for a path inside, and hides what the host has behind it. */
static int hide_behind(struct planner *planner, const char *folder, const char *pattern,
                       bool *exists)
{
    const char *source = path_behind(planner, folder);
    if (!source)
        return 0;
    if (hide_targets_of_matches(planner, source, pattern) < 0)
        return -1;
    if (is_pending_change(planner, source))
        *exists = true;
    if (equal(source, folder))
        return 0;
    return hide_and_look(planner, source, pattern, exists);
}

/*
 * An absolute path may be meant inside or on the host. Hiding too much is the safe mistake.
 * *exists is set if the part of the pattern before any wildcard does.
 */
static int hide_from(struct planner *planner, const char *base, const char *pattern, bool *exists)
{
    struct arena *arena = planner->arena;
    size_t plain = plain_length(arena, base, pattern);
    const char *folder = path_clean(arena, base, arena_slice(arena, pattern, plain));
    const char *rest = pattern + plain;
    strings_add_once(arena, &planner->plan->hidden,
                     path_join(arena, glob_escape(arena, folder), rest));
    if (hide_behind(planner, folder, rest, exists) < 0)
        return -1;
    return hide_and_look(planner, folder, rest, exists);
}

/* A relative pattern may be meant from the workspace, or from where the caller is. */
static int hide_as_asked(struct planner *planner, const char *pattern)
{
    struct arena *arena = planner->arena;
    const struct resolved_policy *resolved = planner->resolved;
    bool exists = false;
    if (resolved->workspace && hide_from(planner, resolved->workspace, pattern, &exists) < 0)
        return -1;
    if (hide_from(planner, text_or(resolved->caller_cwd, "/"), pattern, &exists) < 0)
        return -1;
    if (!exists && !strpbrk(pattern, GLOB_CHARACTERS))
        add_shortfall(planner, arena_printf(arena,
                                            "hide: %s did not exist when the sandbox was made "
                                            "(check the spelling of --hide)",
                                            quote_word(arena, pattern)));
    return 0;
}

/* Whether all that a glob can match lies in one cache, where nothing reaches the host. */
static bool lies_in_cache(struct planner *planner, const char *pattern)
{
    const char *plain = arena_slice(planner->arena, pattern, strcspn(pattern, GLOB_CHARACTERS));
    const char *folder = path_parent(planner->arena, plain);
    const struct mount *around = plan_mount_at(planner->plan, folder);
    if (!around || around->kind != MOUNT_CACHE)
        return false;
    each (mount, planner->plan->mounts)
        if (path_below(mount->target, folder))
            return false;
    return true;
}

static void hide_tool_secret(struct planner *planner, const char *pattern)
{
    struct arena *arena = planner->arena;
    if (lies_in_cache(planner, pattern))
        pattern = arena_printf(arena, "%c%s", HIDDEN_IN_CACHE, pattern);
    strings_add(arena, &planner->plan->hidden, pattern);
}

/* Hiding ~/project must not hide a workspace that is, or lies in, ~/project-old. */
static void exempt_mounts_from_backups(struct planner *planner)
{
    struct arena *arena = planner->arena;
    each (mount, planner->plan->mounts) {
        if (mount->origin == ORIGIN_SBX)
            continue;
        for (const char *path = mount->target; strlen(path) > 1; path = path_parent(arena, path))
            if (is_backup_name(path_name(path)))
                strings_add_once(arena, &planner->plan->hidden,
                                 arena_printf(arena, "%c%s", HIDDEN_NO_BACKUP, path));
    }
}

static void lift_from(struct planner *planner, const char *base, const char *path)
{
    struct arena *arena = planner->arena;
    const char *absolute = path_clean(arena, base, path);
    const char *on_host = text_or(path_behind(planner, absolute), absolute);
    strings *lifted = &planner->plan->protection.lifted;
    strings_add_once(arena, lifted, on_host);
    strings_add_once(arena, lifted, path_real_so_far(arena, on_host));
}

/* A relative path starts at the workspace or, if there is none, at each volume. */
static void lift_as_asked(struct planner *planner, const char *path)
{
    const char *workspace = planner->resolved->workspace;
    if (*path == '/' || workspace) {
        lift_from(planner, workspace, path);
        return;
    }
    each (volume, planner->settings->volumes)
        lift_from(planner, volume->target, path);
}

static int plan_hidden(struct planner *planner)
{
    const strings *hidden = &planner->plan->hidden;
    each (pattern, planner->tool_secrets)
        hide_tool_secret(planner, *pattern);
    each (pattern, planner->settings->hide)
        if (hide_as_asked(planner, *pattern) < 0)
            return -1;
    if (mounts_callers_files(planner->settings) && plan_hidden_stores(planner) < 0)
        return -1;
    if (plan_hidden_tool_secrets(planner) < 0)
        return -1;
    if (hidden->count && planner->tier->has_mounts)
        exempt_mounts_from_backups(planner);
    if (strings_have(hidden, "/"))
        return fail(planner->err, EINVAL, "cannot hide the whole root (check --hide)");
    return 0;
}

static bool may_mask_overlay(struct planner *planner)
{
    const struct plan *plan = planner->plan;
    if (!plan->workspace || planner->settings->workspace_mode != WORKSPACE_COW)
        return false;
    if (planner->settings->hide.count)
        return true;
    const char *workspace = glob_escape(planner->arena, plan->workspace);
    each (pattern, plan->hidden)
        if (strstr(*pattern, workspace) || strstr(*pattern, WORKSPACE_ALIAS))
            return true;
    return false;
}

int plan_masks(struct planner *planner)
{
    struct protection *protection = &planner->plan->protection;
    protection->own_files = planner->git_configs;
    each (file, planner->resolved->own_files)
        *vec_push(planner->arena, &protection->own_files) = *file;
    protection->planted = planner->resolved->planted;
    protection->git_settings = planner->resolved->git_settings;
    protection->stores = planner->resolved->stores;
    protection->home = planner->resolved->caller_home;
    each (path, planner->settings->unprotect)
        lift_as_asked(planner, *path);
    if (plan_hidden(planner) < 0)
        return -1;
    protection->watches_overlay = may_mask_overlay(planner);
    return 0;
}
