/*
 * Passes the user's git settings in, as the sandbox's system configuration.
 *
 * Each of the user's files gets a copy with only the settings that git_rules.c allows. The copies
 * include each other as the originals do, so git itself judges each includeIf, also after a change
 * of branch and in a new clone.
 */
#include "caller/plan/git_exposed.h"
#include "caller/plan/git_named.h"
#include "caller/plan/git_writer.h"
#include "caller/plan/steps.h"
#include "common/base/file.h"
#include "common/host/route.h"
#include "common/protect/glob.h"

enum { COPIES_MAX = 100 };

/* A filter that fails stops git, and an alias that fails says why. */
#define WITHHELD_COMMAND                                                                           \
    "echo 'sbx: this git alias or filter is not passed in: it runs a shell, or may hold a "        \
    "credential (see git config on the host, and run its command yourself)' >&2; false"

struct git_copier {
    struct planner *planner;
    struct arena *arena;
    git_rules rules;
    strings originals; /* The files to copy. Each copy is named after its place here. */
    strings filters;   /* The names of those that have a command. */
};

/* Without the shared /etc it is relative: the landlock tier moves them all to another folder. */
static const char *copy_name(const struct planner *planner, size_t number)
{
    const char *folder = planner->resolved->etc.files ? GENERATED_FOLDER "/" : "";
    return arena_printf(planner->arena, "%s%s.%zu", folder, path_name(GIT_SYSTEM_CONFIG), number);
}

/* A file that is included twice is copied once. A circle stays one, for git to refuse. */
static const char *queue_copy(struct git_copier *copier, const char *path)
{
    struct arena *arena = copier->arena;
    const char *folder = path_real_so_far(arena, path_parent(arena, path));
    const char *original = path_join(arena, folder, path_name(path));
    size_t number = 0;
    while (number < copier->originals.count && !equal(copier->originals.items[number], original))
        number++;
    if (number == copier->originals.count)
        *vec_push(arena, &copier->originals) = original;
    return copy_name(copier->planner, number);
}

/* The file is protected, and so is each link that leads to it. */
static void protect_config(struct planner *planner, const char *path)
{
    struct route route = route_find(planner->arena, "/", path);
    each (link, route.waypoints)
        if (path_link(planner->arena, AT_FDCWD, *link))
            strings_add_once(planner->arena, &planner->git_configs, *link);
    strings_add_once(planner->arena, &planner->git_configs, route.end);
}

/* Sets *name to what an include of the host's `path` must say inside, or to NULL to drop it. */
static int translate_include(struct git_copier *copier, const char *path, const char **name)
{
    struct planner *planner = copier->planner;
    *name = NULL;
    if (!is_file_or_folder(path))
        return 0;
    if (!git_path_is_exposed(planner, path)) {
        *name = queue_copy(copier, path);
        return 0;
    }
    *name = git_path_inside(planner, path);
    if (*name) {
        protect_config(planner, path);
        return git_follow_exposed(planner, &copier->rules, path, &copier->filters);
    }
    git_note_missing(planner, path,
                     "a link in a mounted folder leads to it (mount it with --volume if you mean "
                     "that)");
    return 0;
}

/* Whether the caller came to the workspace by way of `folder`, as it is spelt. */
static bool is_on_callers_way(const struct planner *planner, const char *folder)
{
    return path_within(text_or(getenv("PWD"), ""), folder) ||
           path_within(text_or(planner->settings->workspace, ""), folder);
}

/* Git also tries the path that its shell came by. Inside, there is only the real one. */
static const char *resolve_links(struct git_copier *copier, const char *pattern)
{
    struct arena *arena = copier->arena;
    const char *slash = memrchr(pattern, '/', strcspn(pattern, GLOB_CHARACTERS));
    if (*pattern != '/' || slash == pattern)
        return pattern;
    const char *folder = arena_slice(arena, pattern, (size_t)(slash - pattern));
    if (!is_on_callers_way(copier->planner, folder))
        return pattern;
    return arena_printf(arena, "%s%s", glob_escape(arena, path_real_so_far(arena, folder)), slash);
}

/* "~/" and "./" start at folders that the copy could not find. */
static const char *anchor_pattern(struct git_copier *copier, const char *pattern,
                                  const char *original)
{
    struct arena *arena = copier->arena;
    const char *start = NULL;
    if (after(pattern, "~/"))
        start = copier->planner->resolved->caller_home;
    else if (after(pattern, "./"))
        start = path_parent(arena, path_real_so_far(arena, original));
    if (!start)
        return pattern;
    if (equal(start, "/"))
        return pattern + 1;
    return arena_printf(arena, "%s%s", glob_escape(arena, start), pattern + 1);
}

static const char *adapt_condition(struct git_copier *copier, const char *condition,
                                   const char *original)
{
    if (!after(condition, "gitdir:") && !after(condition, "gitdir/i:"))
        return condition;
    const char *pattern = strchr(condition, ':') + 1;
    const char *adapted = resolve_links(copier, anchor_pattern(copier, pattern, original));
    return arena_printf(copier->arena, "%.*s%s", (int)(pattern - condition), condition, adapted);
}

static int adapt_include(struct git_copier *copier, const char *original,
                         struct git_setting *setting)
{
    struct arena *arena = copier->arena;
    const char *path = git_host_path(copier->planner, setting->value);
    if (!path && strchr("~%", *setting->value)) {
        git_note_missing(copier->planner, setting->value, "sbx expands only ~/ (write its path)");
        setting->value = NULL;
        return 0;
    }
    if (!path)
        path = path_join(arena, path_parent(arena, original), setting->value);
    if (setting->subsection)
        setting->subsection = adapt_condition(copier, setting->subsection, original);
    return translate_include(copier, path, &setting->value);
}

/* A relative path starts at the repository, as it does inside. */
static int adapt_file(struct git_copier *copier, struct git_setting *setting)
{
    const char *path = git_host_path(copier->planner, setting->value);
    if (!path)
        return 0;
    if (git_show_file(copier->planner, path, &setting->value) < 0)
        return -1;
    if (equal(setting->key, "core.hookspath"))
        return git_show_linked_hooks(copier->planner, path);
    if (equal(setting->key, "init.templatedir"))
        return git_show_linked_hooks(copier->planner, path_join(copier->arena, path, "hooks"));
    return 0;
}

static int adapt_command(struct git_copier *copier, struct git_setting *setting)
{
    if (git_is_filter_command(setting))
        strings_add_once(copier->arena, &copier->filters, setting->subsection);
    if (git_command_may_hold_secret(setting->value)) {
        setting->value = WITHHELD_COMMAND;
        return 0;
    }
    return git_show_program(copier->planner, setting->value);
}

static bool is_false(const char *value)
{
    for (const char *const *word = WORDS("", "0", "false", "no", "off"); *word; word++)
        if (strcasecmp(value, *word) == 0)
            return true;
    return false;
}

static void adapt_signing(struct git_copier *copier, struct git_setting *setting)
{
    if (is_false(setting->value))
        return;
    strings_add_once(copier->arena, &copier->planner->plan->degraded,
                     "git-signing: off by default, because no key is inside");
    setting->value = NULL;
}

/* Changes a setting of the file `original` to its form inside. A NULL value leaves it out. */
static int adapt_setting(struct git_copier *copier, const char *original,
                         struct git_setting *setting)
{
    switch (git_rule_for(&copier->rules, setting)) {
    case GIT_PLAIN:
    case GIT_REWRITE:
        return 0;
    case GIT_INCLUDE:
        return adapt_include(copier, original, setting);
    case GIT_FILE:
        return adapt_file(copier, setting);
    case GIT_COMMAND:
        return adapt_command(copier, setting);
    case GIT_ALIAS:
        if (git_alias_may_hold_secret(setting->value))
            setting->value = "!" WITHHELD_COMMAND;
        return 0;
    case GIT_SIGNING:
        adapt_signing(copier, setting);
        return 0;
    case GIT_NOTED:
        git_note_missing(copier->planner, setting->key,
                         "it names a folder to write (mount that, and set it in the repository)");
        setting->value = NULL;
        return 0;
    default:
        setting->value = NULL;
        return 0;
    }
}

static int add_copy(struct git_copier *copier, size_t number)
{
    struct planner *planner = copier->planner;
    const char *original = copier->originals.items[number];
    git_settings settings = {0};
    if (git_config_read(copier->arena, original, &settings) < 0)
        git_note_missing(planner, original, strerror(errno));
    cleanup_buf struct buf config = {0};
    each (setting, settings) {
        if (adapt_setting(copier, original, setting) < 0)
            return -1;
        if (setting->value)
            git_put_setting(&config, *setting);
    }
    const char *folder = path_parent(copier->arena, GIT_SYSTEM_CONFIG);
    return git_add_config(planner, path_clean(copier->arena, folder, copy_name(planner, number)),
                          &config);
}

/* Git looks for these in the home, which may be another folder inside. */
static int put_default_files(struct git_copier *copier, const char *folder, struct buf *config)
{
    static const struct {
        const char *key, *name;
    } defaults[] = {{"core.excludesfile", "ignore"}, {"core.attributesfile", "attributes"}};
    for (size_t i = 0; i < COUNT(defaults); i++) {
        struct git_setting setting = {.key = defaults[i].key};
        const char *path = path_join(copier->arena, folder, defaults[i].name);
        if (!file_exists(AT_FDCWD, path))
            continue;
        if (git_show_file(copier->planner, path, &setting.value) < 0)
            return -1;
        git_put_setting(config, setting);
    }
    return 0;
}

/*
 * When a filter fails, git takes the unfiltered bytes and exits with 0, unless it is required.
 * Inside it may fail for want of a file, so each is required. That needs both of its directions.
 */
static void put_filter_defaults(const struct git_copier *copier, struct buf *config)
{
    each (name, copier->filters) {
        git_put_setting(config, (struct git_setting){"filter.required", "true", *name});
        git_put_setting(config, (struct git_setting){"filter.clean", "cat", *name});
        git_put_setting(config, (struct git_setting){"filter.smudge", "cat", *name});
    }
}

static int put_includes(struct git_copier *copier, const strings *files, struct buf *config)
{
    each (file, *files) {
        struct git_setting include = {.key = "include.path"};
        if (translate_include(copier, *file, &include.value) < 0)
            return -1;
        if (include.value)
            git_put_setting(config, include);
    }
    /* Copying a file may add others to the list. */
    for (size_t number = 0; number < copier->originals.count; number++) {
        if (number == COPIES_MAX)
            return fail(copier->planner->err, E2BIG,
                        "your git configuration includes more than %d files (give --toolchain "
                        "other names than git and auto)",
                        COPIES_MAX);
        if (add_copy(copier, number) < 0)
            return -1;
    }
    return 0;
}

static int put_settings(struct planner *planner, const struct git_sources *sources,
                        struct buf *config)
{
    struct git_copier copier = {planner, planner->arena, git_rules_load(planner->arena)};
    cleanup_buf struct buf includes = {0};
    if (put_default_files(&copier, sources->folder, config) < 0)
        return -1;
    if (put_includes(&copier, &sources->configs, &includes) < 0)
        return -1;
    if (includes.failed)
        return fail_memory(planner->err);
    if (git_follow_repository(planner, &copier.rules, &copier.filters) < 0)
        return -1;
    put_filter_defaults(&copier, config);
    buf_puts(config, buf_text(&includes));
    return 0;
}

int plan_git(struct planner *planner, const struct recipe *recipe)
{
    /* The operator may have mounted one. */
    if (plan_mount_at(planner->plan, GIT_SYSTEM_CONFIG))
        return 0;
    cleanup_buf struct buf config = {0};
    if (recipe->git.folder && put_settings(planner, &recipe->git, &config) < 0)
        return -1;
    git_settings identity = {0};
    each (file, recipe->git_identity)
        (void)git_config_read(planner->arena, *file, &identity);
    git_put_identity(&config, &identity);
    return git_add_config(planner, GIT_SYSTEM_CONFIG, &config);
}
