/* Shows the toolchains of the caller's home, by their recipes. */
#include "caller/plan/host_paths.h"
#include "caller/plan/secret_text.h"
#include "caller/plan/steps.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/base/text.h"
#include "common/protect/glob.h"

/* Programs are shown read-only. A cache takes writes, which never reach the host. */
enum tool_part { TOOL_PROGRAMS, TOOL_CACHE };

/* What the operator mounted, and the host's /usr, are visible as they are. */
static bool is_shown_already(const struct planner *planner, const char *path)
{
    if (path_within(path, "/usr") && !planner->resolved->root)
        return true;
    const char *etc = planner->resolved->etc.files;
    if (etc && path_below(path, "/etc") &&
        file_exists(AT_FDCWD, path_join(planner->arena, etc, path_within(path, "/etc"))))
        return true;
    const struct mount *around = plan_mount_at(planner->plan, path);
    if (!around || around->kind != MOUNT_BIND)
        return false;
    return around->origin != ORIGIN_TOOLCHAIN && around->origin != ORIGIN_HOME;
}

/* A recipe's globs for one of its folders: the relative ones, and the absolute ones in it. */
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
    add_shortfall(planner,
                  arena_printf(planner->arena,
                               "toolchain: %s is not shown, because it may hold credentials "
                               "that this tier cannot hide",
                               quote_word(planner->arena, path)));
}

static bool holds_any(const char *folder, const strings *paths)
{
    each (path, *paths)
        if (path_within(*path, folder))
            return true;
    return false;
}

/* For a tier that can hide nothing. Nearly every pyenv has a .git, and works without it. */
static int show_parts_without(struct planner *planner, const char *folder, const char *real,
                              const strings *secrets)
{
    struct arena *arena = planner->arena;
    strings names = {0};
    if (dir_names(arena, AT_FDCWD, real, &names) < 0) {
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

static void hide_later(struct planner *planner, const strings *secrets)
{
    each (pattern, *secrets)
        strings_add_once(planner->arena, &planner->tool_secrets, *pattern);
}

static int show_without_mounts(struct planner *planner, enum tool_part part, const char *path,
                               const char *real, const strings *secrets)
{
    strings present = {0};
    each (pattern, *secrets)
        if (find_on_host(planner, *pattern, &present) < 0)
            return -1;
    if (!present.count) {
        hide_later(planner, secrets);
        return add_callers_mount(planner, real, path, 0, ORIGIN_TOOLCHAIN);
    }
    if (part == TOOL_PROGRAMS)
        return show_parts_without(planner, path, real, &present);
    leave_out(planner, path);
    return 0;
}

static void add_cache(struct planner *planner, const char *path, const char *real)
{
    add_mount(planner, (struct mount){.kind = MOUNT_CACHE,
                                      .flags = MOUNT_WRITABLE | MOUNT_IS_FOLDER | MOUNT_CALLERS,
                                      .source = real,
                                      .target = path,
                                      .origin = ORIGIN_TOOLCHAIN,
                                      .size = 2 * planner->plan->limits.memory});
}

/* A file of certificates may come with its key. */
static bool is_file_with_key(const char *path)
{
    cleanup_buf struct buf text = {0};
    if (file_permits(path, X_OK) || file_read(AT_FDCWD, path, &text, TEXT_FILE_MAX) < 0)
        return false;
    return text_has_private_key(buf_text(&text));
}

static void tell_secret(struct planner *planner, const char *path)
{
    add_shortfall(
        planner, arena_printf(planner->arena,
                              "secret: %s is not shown, because it seems to hold one (-v shows it)",
                              quote_word(planner->arena, path)));
}

static bool names_a_harmless_table(const char *line)
{
    const char *name = line + strspn(line, "[ \t\"'");
    return after(name, "tools") || after(name, "settings") || after(name, "alias") ||
           after(name, "tool_alias");
}

/* The other tables of such a file hold variables and tasks, and so tokens. */
static const char *harmless_tables(struct arena *arena, const char *text)
{
    cleanup_buf struct buf kept = {0};
    strings lines = strings_split(arena, text, '\n');
    bool is_at_top = true;
    bool is_kept = false;
    each (line, lines) {
        const char *start = *line + strspn(*line, " \t");
        if (*start == '[')
            is_at_top = false;
        if (*start == '[' || is_at_top)
            is_kept = names_a_harmless_table(start);
        if (is_kept)
            buf_printf(&kept, "%s\n", *line);
    }
    return arena_copy(arena, buf_text(&kept));
}

static void show_settings(struct planner *planner, const char *path)
{
    cleanup_buf struct buf content = {0};
    if (!planner->tier->has_mounts || is_shown_already(planner, path))
        return;
    if (file_read(AT_FDCWD, path, &content, TEXT_FILE_MAX) < 0)
        return;
    cleanup_secret_finder struct secret_finder finder;
    secret_finder_open(&finder);
    const char *text = buf_text(&content);
    if (ends_with(path, ".toml"))
        text = harmless_tables(planner->arena, text);
    text = text_without_secrets(&finder, planner->arena, text);
    if (text)
        add_mount(planner, (struct mount){.kind = MOUNT_FILE, .target = path, .text = text});
    else
        tell_secret(planner, path);
}

static int show_path(struct planner *planner, const struct recipe *recipe, enum tool_part part,
                     const char *path)
{
    const char *real = path_real(planner->arena, path);
    if (!real)
        return 0;
    bool folder = is_folder(real);
    strings secrets = {0};
    if (folder && !recipe->follows_path)
        secrets = secrets_in(planner->arena, recipe, path);
    if (is_shown_already(planner, path)) {
        hide_later(planner, &secrets);
        return 0;
    }
    if (!folder && is_file_with_key(real)) {
        tell_secret(planner, path);
        return 0;
    }
    if (!planner->tier->has_mounts)
        return show_without_mounts(planner, part, path, real, &secrets);
    hide_later(planner, &secrets);
    if (part == TOOL_CACHE && folder) {
        add_cache(planner, path, real);
        return 0;
    }
    return add_callers_mount(planner, real, path, 0, ORIGIN_TOOLCHAIN);
}

static bool in_toolchain(const struct planner *planner, const char *folder)
{
    const struct mount *around = plan_mount_at(planner->plan, folder);
    return around && around->origin == ORIGIN_TOOLCHAIN;
}

/* In reverse order of their names, so that a later version comes first. */
static void add_matches_to_path(struct planner *planner, const char *pattern)
{
    struct glob_search search = {.arena = planner->arena};
    strings found = {0};
    if (glob_find(&search, pattern, &(strings){0}, &found, NULL) < 0)
        return;
    strings_sort(&found);
    for (size_t i = found.count; i > 0; i--)
        if (is_folder(found.items[i - 1]))
            strings_add_once(planner->arena, &planner->tool_path, found.items[i - 1]);
}

/* The caller's own PATH decides the order, and so the version. The recipes add what it lacks. */
static void plan_path(struct planner *planner)
{
    const char *path = text_or(planner->resolved->caller_path, "");
    strings folders = strings_split(planner->arena, path, ':');
    each (folder, folders)
        if (**folder == '/' && in_toolchain(planner, *folder))
            strings_add_once(planner->arena, &planner->tool_path, *folder);
    each (recipe, planner->recipes)
        each (pattern, recipe->path)
            add_matches_to_path(planner, *pattern);
}

/* TZ may name a file, with or without a colon before it. */
static int show_time_zone(struct planner *planner, const struct recipe *recipe)
{
    const char *zone = text_or(getenv("TZ"), "");
    zone = text_or(after(zone, ":"), zone);
    if (*zone != '/' || !strings_have(&recipe->env, "TZ") || is_folder(zone))
        return 0;
    return show_path(planner, recipe, TOOL_PROGRAMS, arena_copy(planner->arena, zone));
}

/* The person may install a toolchain while a server runs. */
static recipe_list recipes_now(struct planner *planner)
{
    const struct resolved_policy *resolved = planner->resolved;
    const strings *names = &planner->settings->toolchains;
    recipe_list chosen = {0};
    if (resolved->is_for_one_run || !resolved->recipes.count || !strings_have(names, "auto"))
        return resolved->recipes;
    /* One that is also named may have been removed, and the others are still wanted. */
    if (recipes_select(planner->arena, &resolved->known_recipes, names, &chosen, NULL) < 0)
        return resolved->recipes;
    return chosen;
}

int plan_toolchains(struct planner *planner)
{
    planner->recipes = recipes_now(planner);
    each (recipe, planner->recipes) {
        if (show_time_zone(planner, recipe) < 0)
            return -1;
        each (path, recipe->programs)
            if (show_path(planner, recipe, TOOL_PROGRAMS, *path) < 0)
                return -1;
        each (path, recipe->caches)
            if (show_path(planner, recipe, TOOL_CACHE, *path) < 0)
                return -1;
        each (path, recipe->settings)
            show_settings(planner, *path);
        each (variable, recipe->env)
            strings_add(planner->arena, &planner->tool_variables, *variable);
    }
    /* What a recipe shows is not searched again. */
    each (recipe, planner->recipes)
        if (recipe->follows_path && planner->tier->has_mounts &&
            plan_callers_path(planner, recipe) < 0)
            return -1;
    if (planner->recipes.count)
        plan_path(planner);
    /* It comes last, since a filter's program may lie in a toolchain that is shown already. */
    each (recipe, planner->recipes) {
        bool is_gits = recipe->git.folder || recipe->git_identity.count;
        if (is_gits && plan_git(planner, recipe) < 0)
            return -1;
    }
    return 0;
}
