/*
 * Proposes mounts for the paths that a command missed. The command chose those, so each is
 * screened: no credential store or folder above one, no socket, and nothing that a command can
 * redirect.
 */
#include "caller/plan/host_program.h"
#include "caller/report/learning.h"
#include "caller/report/login_signs.h"
#include "common/base/file.h"
#include "common/base/quote.h"
#include "common/protect/glob.h"

enum { PROPOSALS_MAX = 32, HIDDEN_MAX = 16 };

/* A path of the host to show, and the lookup that asked for it. */
struct proposal {
    const char *source, *target, *missed;
};

struct path_learner {
    struct screen *screen;
    struct arena *arena;
    const struct plan *plan;
    const struct resolved_policy *resolved;
    lesson_list *lessons;
    recipe_list recipes;
    bool adds_toolchain;
    VEC(struct proposal) proposals;
    size_t refused;
};

static void add_lesson(struct path_learner *learner, const char *option, const char *value,
                       const char *reason)
{
    each (lesson, *learner->lessons)
        if (option && equal(lesson->option, option) && equal(lesson->value, value))
            return;
    *vec_push(learner->arena, learner->lessons) = (struct lesson){option, value, reason};
}

static const char *looked_for(struct path_learner *learner, const char *path)
{
    return arena_printf(learner->arena, "it looked for %s", quote_word(learner->arena, path));
}

static bool is_in_any(const strings *folders, const char *path)
{
    each (folder, *folders)
        if (path_within(path, *folder))
            return true;
    return false;
}

static bool is_chosen(const struct resolved_policy *resolved, const struct recipe *recipe)
{
    each (chosen, resolved->recipes)
        if (equal(chosen->names.items[0], recipe->names.items[0]))
            return true;
    return false;
}

/* A recipe knows which of its files hold credentials. */
static bool learn_toolchain(struct path_learner *learner, const char *path)
{
    each (recipe, learner->recipes) {
        if (!is_in_any(&recipe->programs, path) && !is_in_any(&recipe->caches, path))
            continue;
        if (!is_chosen(learner->resolved, recipe)) {
            add_lesson(learner, "toolchain", recipe->names.items[0], looked_for(learner, path));
            learner->adds_toolchain = true;
        }
        return true;
    }
    return false;
}

/* A few credentials in a project can be hidden. A tool's own folder with one is its store. */
static bool may_propose(struct path_learner *learner, const char *path)
{
    strings signs = {0};
    if (!screen_for_policy(learner->screen, path))
        return false;
    bool is_whole = login_signs_find(learner->arena, path, &signs);
    if (strstr(path, "/.") || !is_folder(path))
        return is_whole && !signs.count;
    return is_whole && signs.count <= HIDDEN_MAX;
}

/* The package that the real `path` lies in, or else the path. A module needs those beside it. */
static const char *fold(struct path_learner *learner, const char *path)
{
    struct arena *arena = learner->arena;
    const char *modules = strstr(path, "/node_modules/");
    if (modules)
        return arena_slice(arena, path, (size_t)(modules - path) + strlen("/node_modules"));
    /* A folder that was asked for by name is data, even in a project. */
    if (is_folder(path))
        return path;
    for (const char *folder = path_parent(arena, path); screen_for_policy(learner->screen, folder);
         folder = path_parent(arena, folder))
        if (is_package(arena, folder) && may_propose(learner, folder))
            return folder;
    return path;
}

static void propose(struct path_learner *learner, const char *source, const char *target,
                    const char *missed)
{
    if (may_propose(learner, source) && !strchr(target, ':'))
        *vec_push(learner->arena, &learner->proposals) = (struct proposal){source, target, missed};
    else
        learner->refused++;
}

static void learn_missing(struct path_learner *learner, const char *inside)
{
    struct arena *arena = learner->arena;
    const char *outside = plan_path_outside(arena, learner->plan, inside);
    const char *real = path_real(arena, outside);
    if (!real || screen_is_hidden(learner->screen, inside))
        return;
    if (!screen_for_policy(learner->screen, outside) && !root_shows_whole(outside)) {
        learner->refused++;
        return;
    }
    if (learn_toolchain(learner, outside) || learn_toolchain(learner, real))
        return;
    const char *package = fold(learner, real);
    const struct mount *around = plan_mount_at(learner->plan, inside);
    bool is_shown_link = around && around->kind == MOUNT_BIND;
    if (!root_shows_whole(real) && (is_shown_link || equal(real, outside))) {
        const char *rest = path_within(real, package);
        const char *target = package;
        if (!is_shown_link && ends_with(inside, rest))
            target = arena_slice(arena, inside, strlen(inside) - strlen(rest));
        propose(learner, package, target, outside);
        return;
    }
    /* A link, which a program may read to find the files around its target. */
    if (!root_shows_whole(real))
        propose(learner, package, package, outside);
    const char *folder = path_parent(arena, outside);
    if (equal(path_name(folder), ".bin") || equal(path_name(folder), "bin"))
        propose(learner, fold(learner, folder), path_parent(arena, inside), outside);
    else
        propose(learner, outside, inside, outside);
}

/* Programs look at each folder on the way to a file, and need none of those whole. */
static bool is_only_on_the_way(const struct result *result, const char *path)
{
    each (other, result->missing)
        if (path_below(*other, path))
            return true;
    return false;
}

static bool is_covered(const struct path_learner *learner, const struct proposal *proposal)
{
    each (other, learner->proposals) {
        if (path_below(proposal->target, other->target))
            return true;
        if (other < proposal && equal(proposal->target, other->target))
            return true;
    }
    return false;
}

static void add_volume(struct path_learner *learner, const struct proposal *proposal)
{
    struct arena *arena = learner->arena;
    const char *target = proposal->target;
    const char *home = learner->resolved->caller_home;
    /* With a toolchain, the home has the caller's path. */
    if (learner->adds_toolchain && home && path_below(target, learner->plan->home))
        target = path_join(arena, home, path_within(target, learner->plan->home));
    add_lesson(learner, "volume", arena_printf(arena, "%s:%s:ro", proposal->source, target),
               looked_for(learner, proposal->missed));
    strings signs = {0};
    (void)login_signs_find(arena, proposal->source, &signs);
    each (sign, signs) {
        const char *inside = path_join(arena, target, path_within(*sign, proposal->source));
        add_lesson(learner, "hide", glob_escape(arena, inside), "it may hold a secret");
    }
}

static void add_volumes(struct path_learner *learner)
{
    size_t count = 0;
    each (proposal, learner->proposals) {
        if (is_covered(learner, proposal))
            continue;
        if (count < PROPOSALS_MAX)
            add_volume(learner, proposal);
        count++;
    }
    if (count > PROPOSALS_MAX)
        add_lesson(learner, NULL, NULL,
                   arena_printf(learner->arena, "%zu more paths; another round takes them",
                                count - PROPOSALS_MAX));
}

/* Init, and not the command, looks for the program itself. */
static void learn_program(struct path_learner *learner, const char *name)
{
    struct arena *arena = learner->arena;
    if (*name == '/' && access(name, F_OK) == 0) {
        learn_missing(learner, path_clean(arena, "/", name));
        return;
    }
    const char *search = text_or(learner->resolved->caller_path, "");
    const char *path = host_program_find(arena, name, search, &(strings){0}, NULL);
    if (strchr(name, '/') || !path || !screen_program(learner->screen, path))
        return;
    const struct mount *mount = plan_mount_at(learner->plan, path);
    if (mount && mount_shows(mount) && mount->origin != ORIGIN_HOME)
        return;
    add_lesson(learner, "toolchain", "path",
               arena_printf(arena, "%s is on your PATH", quote_word(arena, name)));
    learner->adds_toolchain = true;
    (void)learn_toolchain(learner, path);
}

/* A driver is a part of the kernel, so only the operator can ask for it. */
static bool tell_of_device(struct path_learner *learner, const char *path)
{
    struct stat status;
    if (!path_below(path, "/dev") || stat(path, &status) < 0 || !S_ISCHR(status.st_mode))
        return false;
    add_lesson(learner, NULL, NULL,
               arena_printf(learner->arena, "%s, a device (--device shows it)",
                            looked_for(learner, path)));
    return true;
}

static void learn_lookup(struct path_learner *learner, const char *path)
{
    if (tell_of_device(learner, path))
        return;
    bool is_search = equal(path_parent(learner->arena, path), "/usr/bin");
    if (is_search && access(path, F_OK) < 0)
        learn_program(learner, path_name(path));
    else
        learn_missing(learner, path);
}

static void learn_unwritable(struct path_learner *learner, const char *path)
{
    struct arena *arena = learner->arena;
    const char *name = quote_word(arena, path);
    /* Python does without these. */
    if (strstr(path, "/__pycache__"))
        return;
    add_lesson(learner, NULL, NULL,
               arena_printf(arena,
                            "it tried to write %s, and sbx proposes only to read (if it must, give "
                            "that folder to -v without :ro, or to --tmpfs)",
                            name));
}

static void learn_unexecutable(struct path_learner *learner, const char *path)
{
    const struct mount *mount = plan_mount_at(learner->plan, path);
    if (!mount || mount->kind != MOUNT_TMPFS)
        return;
    add_lesson(
        learner, "tmpfs",
        arena_printf(learner->arena, "%s:exec,size=%ju", mount->target, (uintmax_t)mount->size),
        arena_printf(learner->arena, "it tried to run %s", quote_word(learner->arena, path)));
}

void lessons_from_paths(struct screen *screen, const struct evidence *evidence,
                        const struct result *result, lesson_list *lessons)
{
    struct path_learner learner = {.screen = screen,
                                   .arena = screen->arena,
                                   .plan = evidence->plan,
                                   .resolved = evidence->resolved,
                                   .lessons = lessons};
    (void)recipes_load(learner.arena, &learner.recipes, NULL);
    /* Another root has none of the host's software. */
    if (!learner.resolved->root) {
        if (result->outcome == SBX_EXEC_FAILED && evidence->argv->count)
            learn_program(&learner, evidence->argv->items[0]);
        each (path, result->missing)
            if (!is_only_on_the_way(result, *path))
                learn_lookup(&learner, *path);
    }
    add_volumes(&learner);
    for (size_t i = 0; i < smaller(result->unwritable.count, 3); i++)
        learn_unwritable(&learner, result->unwritable.items[i]);
    each (path, result->unexecutable)
        learn_unexecutable(&learner, *path);
    if (learner.refused)
        add_lesson(
            &learner, NULL, NULL,
            arena_printf(
                learner.arena,
                "%zu path%s that it looked for may hold credentials or the system's own files, "
                "so sbx names none (strace -e trace=file lists what a program opens, and -v shows "
                "a path)",
                learner.refused, plural(learner.refused)));
}
