/*
 * A command may have written such a file, so what it names is never shown. An identity that it
 * includes is passed in all the same, or commits would carry another name than outside.
 */
#include "caller/plan/git_exposed.h"

#include "caller/plan/git_named.h"
#include "caller/plan/git_writer.h"
#include "common/base/file.h"
#include "common/base/quote.h"

enum { NAMED_FILES_MAX = 100 };

/* Whether nothing but an empty folder of sbx's would be at a path inside. */
static bool is_free_in_home(const struct plan *plan, const char *path)
{
    const struct mount *around = plan_mount_at(plan, path);
    if (!around || around->kind != MOUNT_TMPFS)
        return false;
    return equal(around->target, plan->home) && path_below(path, plan->home);
}

static bool is_only_identity(const git_settings *settings)
{
    each (setting, *settings)
        if (!equal(setting->key, "user.name") && !equal(setting->key, "user.email"))
            return false;
    return true;
}

/* Puts the name and the e-mail of the host's `path` where git inside will look for that file. */
static int pass_identity_only(struct planner *planner, const char *path, const char *inside)
{
    git_settings settings = {0};
    (void)git_config_read(planner->arena, path, &settings);
    if (!is_only_identity(&settings))
        add_shortfall(planner,
                      arena_printf(planner->arena,
                                   "git: only the name and e-mail in %s are passed in, because a "
                                   "file in a mounted folder includes it (include it from "
                                   "~/.gitconfig, or mount it with --volume)",
                                   quote_word(planner->arena, path)));
    cleanup_buf struct buf config = {0};
    git_put_identity(&config, &settings);
    return git_add_config(planner, inside, &config);
}

/* Where git inside looks for a path that `file` names. */
static const char *path_sought_inside(struct planner *planner, const char *file, const char *value)
{
    struct arena *arena = planner->arena;
    if (after(value, "~/"))
        return path_clean(arena, planner->plan->home, value + strlen("~/"));
    const char *folder = path_parent(arena, text_or(git_path_inside(planner, file), file));
    return path_clean(arena, folder, value);
}

static int follow_path(struct planner *planner, const char *file, const char *value,
                       enum git_rule rule)
{
    const char *path = git_host_path(planner, value);
    if (!path && rule == GIT_INCLUDE)
        path = path_join(planner->arena, path_parent(planner->arena, file), value);
    if (!path || !is_file_or_folder(path))
        return 0;
    if (*value == '~' && !planner->tier->has_mounts) {
        git_note_missing(planner, path, "this tier has another $HOME (write ~/ out in full)");
        return 0;
    }
    const char *shown = git_path_inside(planner, path);
    const char *sought = path_sought_inside(planner, file, value);
    if (equal(shown, sought))
        return 0;
    bool can_add = planner->tier->has_mounts && is_free_in_home(planner->plan, sought);
    /* A workspace that is the home is not $HOME inside. A guest's home starts with no links. */
    if (can_add && shown && !planner->tier->has_own_kernel) {
        add_mount(planner, (struct mount){.kind = MOUNT_LINK, .target = sought, .text = shown});
        return 0;
    }
    if (can_add && rule == GIT_INCLUDE)
        return pass_identity_only(planner, path, sought);
    git_note_missing(
        planner, path,
        arena_printf(planner->arena,
                     "a file in a mounted folder names it (mount it at %s with --volume)",
                     quote_word(planner->arena, sought)));
    return 0;
}

int git_follow_exposed(struct planner *planner, const git_rules *rules, const char *file,
                       strings *filters)
{
    git_settings settings = {0};
    (void)git_config_read(planner->arena, file, &settings);
    size_t named = 0;
    each (setting, settings) {
        enum git_rule rule = git_rule_for(rules, setting);
        if (git_is_filter_command(setting)) {
            named++;
            strings_add_once(planner->arena, filters, setting->subsection);
        } else if (rule == GIT_INCLUDE || rule == GIT_FILE) {
            named++;
            if (follow_path(planner, file, setting->value, rule) < 0)
                return -1;
        }
        if (named > NAMED_FILES_MAX)
            return fail(planner->err, E2BIG,
                        "%s names more than %d files and filters (check it, or give --toolchain "
                        "other names than git and auto)",
                        quote_word(planner->arena, file), NAMED_FILES_MAX);
    }
    return 0;
}

int git_follow_repository(struct planner *planner, const git_rules *rules, strings *filters)
{
    struct arena *arena = planner->arena;
    const char *workspace = planner->resolved->workspace;
    if (!workspace)
        return 0;
    const char *own = path_join(arena, workspace, ".git");
    const char *repository = text_or(git_outer_repository(arena, workspace), own);
    if (git_show_linked_hooks(planner, path_join(arena, repository, "hooks")) < 0)
        return -1;
    return git_follow_exposed(planner, rules, path_join(arena, repository, "config"), filters);
}
