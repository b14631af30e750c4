/*
 * The user's settings are trusted, but a link on the way to what they name may be a command's. So
 * nothing is shown that is reached through a mounted folder, and no credential store.
 */
#include "caller/plan/git_named.h"

#include "caller/plan/host_program.h"
#include "caller/plan/secret_stores.h"
#include "caller/plan/steps.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/protect/glob.h"

/* Git knows some thirty hooks. A command could make any number of links. */
enum { HOOKS_MAX = 1000 };

const char *git_host_path(struct planner *planner, const char *value)
{
    const char *home = planner->resolved->caller_home;
    if (*value == '/')
        return value;
    if (home && after(value, "~/"))
        return path_join(planner->arena, home, value + 1);
    return NULL;
}

/* A read-only mount counts too, since another run may have had it writable. */
bool git_path_is_exposed(struct planner *planner, const char *path)
{
    strings places = {0};
    each (mount, planner->plan->mounts)
        if (is_operators_mount(mount))
            *vec_push(planner->arena, &places) = mount_shows(mount);
    return place_on_the_way(planner->arena, path, &places) != NULL;
}

static bool has_hosts_system(const struct planner *planner)
{
    return !planner->resolved->root && !planner->tier->has_own_root;
}

const char *git_path_inside(struct planner *planner, const char *path)
{
    const char *real = path_real(planner->arena, path);
    if (!real)
        return NULL;
    if (path_within(real, "/usr") && has_hosts_system(planner))
        return real;
    strings aliases = {0};
    plan_aliases(planner->arena, planner->plan, real, MOUNT_CALLERS, &aliases);
    if (!aliases.count)
        return NULL;
    /* The landlock tier has no other path. */
    if (strings_have(&aliases, real))
        return real;
    return aliases.items[0];
}

void git_note_missing(struct planner *planner, const char *path, const char *reason)
{
    struct arena *arena = planner->arena;
    strings_add_once(arena, &planner->plan->degraded,
                     arena_printf(arena, "git: %s is not passed in, because %s",
                                  quote_word(arena, path), reason));
}

static bool holds_or_is_in_store(struct planner *planner, const char *real)
{
    strings stores = secret_stores_list(planner->arena, planner->resolved);
    each (store, stores) {
        /* Resolving each store would slow every start, and few of them exist. */
        if (!file_exists(AT_FDCWD, *store))
            continue;
        if (paths_overlap(real, path_real_so_far(planner->arena, *store)))
            return true;
    }
    return false;
}

static bool may_show(struct planner *planner, const char *path, const char *real)
{
    const char *reason = NULL;
    if (git_path_is_exposed(planner, path))
        reason = "a link in a mounted folder leads to it (mount it with --volume if you mean that)";
    else if (holds_or_is_in_store(planner, real))
        reason = "credentials are kept there (move it elsewhere)";
    if (reason)
        git_note_missing(planner, path, reason);
    return !reason;
}

bool is_file_or_folder(const char *path)
{
    struct stat status;
    if (file_follow(path, &status) < 0)
        return false;
    return S_ISREG(status.st_mode) || S_ISDIR(status.st_mode);
}

/* A folder of hooks may be a clone, or lie beside git's configuration. Both may hold a token. */
static strings configurations_in(struct arena *arena, const char *folder)
{
    strings found = {0};
    for (const char *const *name = WORDS(".git", ".gitconfig", "config"); *name; name++) {
        const char *path = path_join(arena, folder, *name);
        if (file_exists(AT_FDCWD, path))
            *vec_push(arena, &found) = path;
    }
    return found;
}

int git_show_file(struct planner *planner, const char *path, const char **inside)
{
    struct arena *arena = planner->arena;
    const char *shown = git_path_inside(planner, path);
    *inside = text_or(shown, path);
    if (shown || !is_file_or_folder(path))
        return 0;
    const char *real = path_real(arena, path);
    if (!real || !may_show(planner, path, real))
        return 0;
    strings secrets = configurations_in(arena, real);
    if (secrets.count && !planner->tier->has_mounts) {
        git_note_missing(planner, path, "it may hold credentials that this tier cannot hide");
        return 0;
    }
    each (secret, secrets) {
        strings_add(arena, &planner->tool_secrets, glob_escape(arena, *secret));
        /* A template's configuration would have reached each new repository. */
        if (equal(path_name(*secret), "config"))
            git_note_missing(planner, *secret, "it may hold credentials");
    }
    *inside = real;
    return add_callers_mount(planner, real, real, 0, ORIGIN_TOOLCHAIN);
}

static bool is_mounted(const struct plan *plan, const char *path)
{
    const struct mount *mount = plan_mount_at(plan, path);
    return mount && mount->kind == MOUNT_BIND;
}

/* The first place on a link's way that lies in no folder which is shown, or NULL. */
static const char *first_gap(struct planner *planner, const char *link)
{
    struct arena *arena = planner->arena;
    for (int count = 0; count < PATH_LINKS_MAX; count++) {
        const char *text = path_link(arena, AT_FDCWD, link);
        if (!text)
            return NULL;
        link = path_clean(arena, path_real_so_far(arena, path_parent(arena, link)), text);
        const char *folder = path_parent(arena, link);
        bool is_shown = git_path_inside(planner, folder) || is_mounted(planner->plan, link);
        if (!is_shown)
            return link;
    }
    return NULL;
}

static int show_linked_hook(struct planner *planner, const char *hook)
{
    const char *gap = first_gap(planner, hook);
    const char *real = path_real(planner->arena, hook);
    if (!gap || !real)
        return 0;
    if (git_path_is_exposed(planner, hook)) {
        git_note_missing(planner, gap,
                         "a hook in a mounted folder links to it (mount it with --volume, or git "
                         "skips that hook)");
        return 0;
    }
    if (!is_program(real) || !may_show(planner, hook, real))
        return 0;
    return add_callers_mount(planner, real, gap, 0, ORIGIN_TOOLCHAIN);
}

int git_show_linked_hooks(struct planner *planner, const char *folder)
{
    strings hooks = {0};
    cleanup_dir DIR *listing = dir_open(AT_FDCWD, path_join(planner->arena, folder, "."));
    each_entry (entry, listing) {
        bool may_be_link = entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN;
        if (may_be_link && hooks.count < HOOKS_MAX)
            *vec_push(planner->arena, &hooks) = path_join(planner->arena, folder, entry->d_name);
    }
    strings_sort(&hooks);
    each (hook, hooks)
        if (show_linked_hook(planner, *hook) < 0)
            return -1;
    return 0;
}

/* Passes over the variables that a command line may set first, as in "LC_ALL=C sort". */
static const char *skip_assignments(const char *command)
{
    while (command[strcspn(command, "= \t")] == '=') {
        command += strcspn(command, " \t");
        command += strspn(command, " \t");
    }
    return command;
}

static const char *first_word(struct arena *arena, const char *command)
{
    if (*command == '"')
        return arena_slice(arena, command + 1, strcspn(command + 1, "\""));
    if (*command == '\'')
        return arena_slice(arena, command + 1, strcspn(command + 1, "'"));
    return arena_slice(arena, command, strcspn(command, " \t"));
}

static const char *find_on_callers_path(struct planner *planner, const char *name)
{
    const char *search = text_or(planner->resolved->caller_path, "");
    strings folders = strings_split(planner->arena, search, ':');
    each (folder, folders) {
        const char *path = path_join(planner->arena, *folder, name);
        if (**folder == '/' && is_program(path))
            return path;
    }
    return NULL;
}

/* A program keeps the name that it was called by, since a shim chooses by that what to run. */
static int show_under_its_name(struct planner *planner, const char *path, bool on_path)
{
    const char *folder = path_parent(planner->arena, path);
    const char *unused;
    if (git_path_inside(planner, folder))
        return git_show_file(planner, path, &unused);
    const char *real = path_real(planner->arena, path);
    if (!real || !may_show(planner, path, real))
        return 0;
    if (on_path)
        strings_add_once(planner->arena, &planner->tool_path, folder);
    return add_callers_mount(planner, real, path, 0, ORIGIN_TOOLCHAIN);
}

int git_show_program(struct planner *planner, const char *command)
{
    /* Another root could not run it. */
    if (!has_hosts_system(planner))
        return 0;
    const char *word = first_word(planner->arena, skip_assignments(command));
    if (after(word, "$HOME/"))
        word = path_join(planner->arena, "~", after(word, "$HOME/"));
    bool on_path = !strchr(word, '/');
    const char *path = on_path ? find_on_callers_path(planner, word) : git_host_path(planner, word);
    if (!path || !is_program(path))
        return 0;
    return show_under_its_name(planner, path_clean(planner->arena, "/", path), on_path);
}
