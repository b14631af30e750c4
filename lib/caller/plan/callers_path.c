/*
 * Shows what the caller's PATH leads to: each folder on it, the installation around that, and those
 * that its links and scripts name. So pipx, Homebrew, Nix and /opt need no recipes of their own.
 */
#include "caller/plan/secret_stores.h"
#include "caller/plan/steps.h"
#include "common/base/file.h"
#include "common/base/quote.h"
#include "common/host/route.h"
#include "common/protect/glob.h"

enum { PROGRAMS_MAX = 1024, DEPTH_MAX = 4, FIRST_LINE_MAX = 256 };

/* What an installation keeps its software in. The rest of such a folder may be anything. */
static const char *const installed_parts[] = {
    "bin",    "sbin",    "lib",    "lib32",      "lib64",    "libexec", "include", "share",
    "Cellar", "opt",     "jre",    "jmods",      "conf",     "boot",    "release", "etc",
    "pkg",    "VERSION", "go.env", "pyvenv.cfg", "Homebrew", NULL};
/* In the home, these are more often the person's own data than a program's. */
static const char *const parts_outside_home[] = {"etc", "opt", "pkg", "conf", NULL};

struct path_search {
    struct planner *planner;
    struct arena *arena;
    const struct recipe *recipe;
    strings stores, writable, installations;
};

static bool is_shown(const struct path_search *search, const char *path)
{
    const struct mount *mount = plan_mount_at(search->planner->plan, path);
    if (!mount)
        return root_shows_whole(path);
    return mount_shows(mount) && mount->origin != ORIGIN_HOME && (mount->flags & MOUNT_CALLERS);
}

static bool is_in_home(const struct path_search *search, const char *path)
{
    const char *home = search->planner->resolved->caller_home;
    return home && path_within(path, home);
}

static bool may_show(struct path_search *search, const char *path)
{
    const struct resolved_policy *resolved = search->planner->resolved;
    const struct mount *mount = plan_mount_at(search->planner->plan, path);
    if (!strchr(path + 1, '/') || (mount && equal(mount->target, path)))
        return false;
    if (resolved->caller_home && path_within(resolved->caller_home, path))
        return false;
    /* The operator has put something else there. */
    if (mount && is_operators_mount(mount) && mount->origin != ORIGIN_HOME)
        return false;
    if (!search->stores.count)
        search->stores = sensitive_paths_list(search->arena, resolved);
    each (store, search->stores)
        if (paths_overlap(path, *store))
            return false;
    return !search->arena->failed;
}

static bool holds_mount(const struct plan *plan, const char *path)
{
    each (mount, plan->mounts)
        if (path_within(mount->target, path))
            return true;
    return false;
}

/* Makes the links on a route that the sandbox lacks. Returns whether the route then works inside.
 */
static bool show_links(struct path_search *search, const struct route *route)
{
    struct plan *plan = search->planner->plan;
    each (waypoint, route->waypoints) {
        const char *text = path_link(search->arena, AT_FDCWD, *waypoint);
        const struct mount *mount = plan_mount_at(plan, *waypoint);
        if (!text || is_shown(search, *waypoint) || path_within(*waypoint, "/etc/alternatives"))
            continue;
        if (mount && mount->kind == MOUNT_LINK)
            continue;
        if (holds_mount(plan, *waypoint) || path_within(*waypoint, "/etc"))
            return false;
        add_mount(search->planner, (struct mount){.kind = MOUNT_LINK,
                                                  .flags = MOUNT_OPTIONAL,
                                                  .target = *waypoint,
                                                  .text = text});
    }
    return true;
}

/* A recipe may have shown one program of the folder, and that may be a link. */
static void drop_entries_of(struct plan *plan, const char *folder)
{
    size_t count = 0;
    each (mount, plan->mounts) {
        bool is_single = mount->kind == MOUNT_LINK ||
                         (mount->origin == ORIGIN_TOOLCHAIN && !(mount->flags & MOUNT_IS_FOLDER));
        if (!is_single || !path_below(mount->target, folder))
            plan->mounts.items[count++] = *mount;
    }
    plan->mounts.count = count;
}

static void hide_in(struct path_search *search, const char *folder)
{
    const char *escaped = glob_escape(search->arena, folder);
    each (pattern, search->recipe->hide)
        strings_add_once(search->arena, &search->planner->tool_secrets,
                         path_join(search->arena, escaped, *pattern));
}

/* Returns 1 if it has shown the real `path` just now. */
static int show(struct path_search *search, const char *path)
{
    if (is_shown(search, path) || !may_show(search, path))
        return 0;
    drop_entries_of(search->planner->plan, path);
    if (add_callers_mount(search->planner, path, path, 0, ORIGIN_TOOLCHAIN) < 0)
        return -1;
    return 1;
}

static bool is_part_shown(const struct path_search *search, const char *prefix, const char *name)
{
    if (index_of(installed_parts, name) < 0)
        return false;
    if (!is_in_home(search, prefix))
        return true;
    if (file_exists(AT_FDCWD, path_join(search->arena, prefix, "release")))
        return true;
    /* ~/.local/share has the data of all the person's programs. */
    if (equal(name, "share") && equal(path_name(prefix), ".local"))
        return false;
    return index_of(parts_outside_home, name) < 0;
}

static int show_part(struct path_search *search, const char *prefix, const char *name)
{
    struct route route = route_find(search->arena, prefix, name);
    if (!route.exists || !path_below(route.end, prefix))
        return 0;
    (void)show_links(search, &route);
    return show(search, route.end);
}

/* The folder above a "bin". The home has one too, but is no installation. */
static int show_installation(struct path_search *search, const char *folder)
{
    const char *prefix = path_parent(search->arena, folder);
    const char *home = search->planner->resolved->caller_home;
    strings names = {0};
    if (index_of(WORDS("bin", "sbin"), path_name(folder)) < 0 || !strchr(prefix + 1, '/'))
        return 0;
    if ((home && path_within(home, prefix)) || strings_have(&search->installations, prefix))
        return 0;
    *vec_push(search->arena, &search->installations) = prefix;
    hide_in(search, prefix);
    (void)dir_names(search->arena, AT_FDCWD, prefix, &names);
    each (name, names)
        if (is_part_shown(search, prefix, *name) && show_part(search, prefix, *name) < 0)
            return -1;
    return 0;
}

/* What a program that lies in no "bin" needs around it: its package, or nothing that is known. */
static const char *package_of(struct path_search *search, const char *executable)
{
    const char *modules = strstr(executable, "/node_modules/");
    if (modules)
        return arena_slice(search->arena, executable,
                           (size_t)(modules - executable) + strlen("/node_modules"));
    if (path_below(path_parent(search->arena, executable), "/opt"))
        return path_parent(search->arena, executable);
    return executable;
}

static const char *interpreter_of(struct arena *arena, const char *script)
{
    char start[FIRST_LINE_MAX];
    if (file_read_short(AT_FDCWD, script, start, sizeof start) < 0 || !after(start, "#!"))
        return NULL;
    const char *path = start + 2 + strspn(start + 2, " \t");
    if (*path != '/')
        return NULL;
    return arena_slice(arena, path, strcspn(path, " \t\r\n"));
}

static int show_around(struct path_search *search, const char *executable)
{
    const char *folder = path_parent(search->arena, executable);
    const char *package = package_of(search, executable);
    bool is_in_bin = index_of(WORDS("bin", "sbin"), path_name(folder)) >= 0;
    if (is_in_bin && !strstr(executable, "/node_modules/"))
        return show_installation(search, folder);
    if (package != executable)
        hide_in(search, package);
    return show(search, package);
}

/* A command could have made the link or the script, and must not choose what is shown. */
static bool is_commands_choice(const struct path_search *search, const struct route *route)
{
    each (folder, search->writable) {
        if (path_within(route->end, *folder))
            return true;
        each (waypoint, route->waypoints)
            if (path_within(*waypoint, *folder))
                return true;
    }
    return false;
}

static int follow_program(struct path_search *search, const char *path, int depth)
{
    struct stat status;
    struct route route = route_find(search->arena, "/", path);
    if (!route.exists || depth > DEPTH_MAX || is_commands_choice(search, &route))
        return 0;
    if (file_look(AT_FDCWD, route.end, &status) < 0 || !S_ISREG(status.st_mode) ||
        !(status.st_mode & 0111))
        return 0;
    /* A virtual environment's interpreter is a link, which works only with the files around it. */
    each (waypoint, route.waypoints)
        if (!is_shown(search, *waypoint) &&
            show_installation(search, path_parent(search->arena, *waypoint)) < 0)
            return -1;
    if (!is_shown(search, route.end) && show_around(search, route.end) < 0)
        return -1;
    if (show(search, route.end) < 0)
        return -1;
    (void)show_links(search, &route);
    if (root_shows_whole(route.end))
        return 0;
    const char *interpreter = interpreter_of(search->arena, route.end);
    if (!interpreter || root_shows_whole(interpreter))
        return 0;
    return follow_program(search, interpreter, depth + 1);
}

static bool is_private_data(const char *path)
{
    struct stat status;
    return file_look(AT_FDCWD, path, &status) == 0 && S_ISREG(status.st_mode) &&
           !(status.st_mode & (0111 | S_IROTH));
}

static int follow_programs(struct path_search *search, const char *folder)
{
    struct arena *arena = search->arena;
    strings names = {0};
    /* Homebrew has thousands of links, which all lead into the folder beside them. */
    if (is_shown(search, path_clean(arena, folder, "../Cellar")))
        return 0;
    (void)dir_names(arena, AT_FDCWD, folder, &names);
    if (names.count > PROGRAMS_MAX) {
        add_shortfall(
            search->planner,
            arena_printf(
                arena,
                "path: %s has too many programs to look for what each needs (--learn finds it)",
                quote_word(arena, folder)));
        return 0;
    }
    each (name, names) {
        const char *path = path_join(arena, folder, *name);
        if (is_private_data(path))
            strings_add(arena, &search->planner->tool_secrets, glob_escape(arena, path));
        else if (follow_program(search, path, 0) < 0)
            return -1;
    }
    return 0;
}

/* Windows's programs, which WSL puts on the PATH, cannot run inside. */
static bool is_windows_drive(const char *path)
{
    const char *drive = after(path, "/mnt/");
    return drive && drive[0] && drive[1] == '/';
}

static int take_folder(struct path_search *search, const char *folder, const strings *had)
{
    struct planner *planner = search->planner;
    struct route route = route_find(search->arena, "/", folder);
    if (!route.exists || !is_folder(route.end))
        return 0;
    bool is_new = !strings_have(had, route.end) && !is_commands_choice(search, &route);
    if (is_new && (show(search, route.end) < 0))
        return -1;
    if (!is_shown(search, route.end)) {
        add_shortfall(
            planner,
            arena_printf(
                search->arena,
                "path: %s is on your PATH but not shown, because it may hold more than programs",
                quote_word(search->arena, folder)));
        return 0;
    }
    if (is_new) {
        hide_in(search, route.end);
        if (show_installation(search, route.end) < 0 || follow_programs(search, route.end) < 0)
            return -1;
    }
    strings_add_once(search->arena, &planner->callers_path,
                     show_links(search, &route) ? folder : route.end);
    return 0;
}

int plan_callers_path(struct planner *planner, const struct recipe *recipe)
{
    struct arena *arena = planner->arena;
    struct path_search search = {.planner = planner, .arena = arena, .recipe = recipe};
    const char *path = text_or(recipe->folder, planner->resolved->caller_path);
    strings folders = strings_split(arena, text_or(path, ""), ':');
    strings shown_before = {0};
    each (mount, planner->plan->mounts)
        if (is_operators_mount(mount) && (mount->flags & MOUNT_WRITABLE))
            *vec_push(arena, &search.writable) = mount_shows(mount);
    each (folder, folders) {
        const char *real =
            **folder == '/' && !is_windows_drive(*folder) ? path_real(arena, *folder) : NULL;
        if (real && is_shown(&search, real))
            *vec_push(arena, &shown_before) = real;
    }
    each (folder, folders) {
        if (**folder != '/' && **folder)
            strings_add_once(arena, &planner->callers_path, *folder);
        else if (**folder && !is_windows_drive(*folder) &&
                 take_folder(&search, *folder, &shown_before) < 0)
            return -1;
    }
    each (executable, planner->resolved->etc.outside)
        if (follow_program(&search, *executable, 0) < 0)
            return -1;
    return 0;
}
