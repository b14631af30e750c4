/*
 * Searches the host's folders for a glob with "**", in the place of init. The glob stays in the
 * plan, for what only the sandbox has, such as its /tmp, but passes over what was searched here.
 */
#include "caller/plan/host_paths.h"
#include "caller/plan/steps.h"
#include "common/base/clock.h"
#include "common/base/path.h"
#include "common/protect/glob.h"

#define ANY_DEPTH "/**/"
/* How long starting a session's command may hold up its caller. The keeper does what is left. */
#define PATIENCE (10 * MILLISECOND)

/* A glob of the form FOLDER, "**", NAME, REST. */
struct deep_glob {
    const char *folder; /* A plain path. */
    const char *name;   /* One step. */
    const char *rest;   /* Empty, or with a leading slash. */
};

struct known_answer {
    const char *top, *name;
    struct index_answer answer;
};

struct expansion {
    struct arena *arena;
    const struct resolved_policy *resolved;
    const struct plan *plan;
    uint64_t deadline;
    sbx_error **err;
    VEC(struct known_answer) known; /* The workspace is shown twice, and asked about once. */
    strings hidden;
};

/* The step after the first "**", or NULL if the index could not look for it. */
static const char *name_after_any_depth(struct arena *arena, const char *pattern)
{
    const char *any_depth = strstr(pattern, ANY_DEPTH);
    if (!any_depth)
        return NULL;
    const char *start = any_depth + strlen(ANY_DEPTH);
    const char *name = arena_slice(arena, start, strcspn(start, "/"));
    if (index_of(WORDS("", ".", "..", "**"), name) >= 0)
        return NULL;
    return name;
}

int resolved_make_index(struct resolved_policy *resolved, sbx_error **err)
{
    struct arena *arena = resolved->settings.arena;
    strings names = {0};
    each (pattern, resolved->settings.hide) {
        const char *name = name_after_any_depth(arena, arena_printf(arena, "/%s", *pattern));
        if (name)
            strings_add_once(arena, &names, name);
    }
    if (!names.count)
        return 0;
    resolved->index = index_new(names);
    if (!resolved->index)
        return fail_memory(err);
    return 0;
}

static bool parse_deep_glob(const struct expansion *expansion, const char *pattern,
                            struct deep_glob *glob)
{
    struct arena *arena = expansion->arena;
    if (*pattern != '/')
        return false;
    glob->name = name_after_any_depth(arena, pattern);
    if (!glob->name || !index_covers(expansion->resolved->index, glob->name))
        return false;
    const char *any_depth = strstr(pattern, ANY_DEPTH);
    size_t folder_length = larger((size_t)(any_depth - pattern), 1);
    glob->folder = glob_literal(arena, arena_slice(arena, pattern, folder_length));
    glob->rest = any_depth + strlen(ANY_DEPTH) + strlen(glob->name);
    return glob->folder != NULL;
}

/* Whether the mount has no files but those of the host, at the moment that a command starts. */
static bool mirrors_host(const struct expansion *expansion, const struct mount *mount)
{
    if (!(mount->flags & MOUNT_IS_FOLDER))
        return false;
    /* In a session, or if it is lasting, an earlier command may have written to it. */
    if (mount->kind == MOUNT_CACHE)
        return !plan_is_session(expansion->plan) && !(mount->flags & MOUNT_LASTING);
    if ((mount->flags & MOUNT_SYSTEM) && resolved_tier(expansion->resolved)->has_own_root)
        return false;
    return mount->kind == MOUNT_BIND;
}

static int ask_index(struct expansion *expansion, const char *top, const char *name,
                     struct index_answer *answer)
{
    each (known, expansion->known)
        if (equal(known->top, top) && equal(known->name, name)) {
            *answer = known->answer;
            return 0;
        }
    struct name_index *index = expansion->resolved->index;
    struct index_question question = {top, name, expansion->deadline};
    if (index_find(index, question, expansion->arena, answer, expansion->err) < 0)
        return -1;
    *vec_push(expansion->arena, &expansion->known) = (struct known_answer){top, name, *answer};
    return 0;
}

static void add_glob(struct expansion *expansion, const char *path, const char *suffix)
{
    struct arena *arena = expansion->arena;
    *vec_push(arena, &expansion->hidden) = path_join(arena, glob_escape(arena, path), suffix);
}

static void add_search(struct expansion *expansion, const struct deep_glob *glob,
                       const char *folder, const strings *searched)
{
    struct arena *arena = expansion->arena;
    each (other, *searched)
        *vec_push(arena, &expansion->hidden) = arena_printf(arena, "%c%s", HIDDEN_SEARCHED, *other);
    add_glob(expansion, folder, arena_printf(arena, "**/%s%s", glob->name, glob->rest));
}

/* Adds the matches in the host's folder `top`, which appears at `inside`. */
static int add_matches(struct expansion *expansion, const struct deep_glob *glob, const char *top,
                       const char *inside)
{
    struct arena *arena = expansion->arena;
    struct index_answer answer = {0};
    if (ask_index(expansion, top, glob->name, &answer) < 0)
        return -1;
    each (match, answer.matches) {
        add_glob(expansion, path_join(arena, inside, *match), glob->rest);
        const char *on_host = path_join(arena, path_join(arena, top, *match), glob->rest);
        hide_link_target(arena, expansion->plan, on_host, &expansion->hidden);
    }
    each (folder, answer.unread)
        add_search(expansion, glob, path_join(arena, inside, *folder), &(strings){0});
    return 0;
}

/* Searches the part of a mount that lies at `inside`. An overlay shows the files of two folders. */
static int search_mount(struct expansion *expansion, const struct deep_glob *glob,
                        const struct mount *mount, const char *inside)
{
    struct arena *arena = expansion->arena;
    const char *below = path_within(inside, mount->target);
    if (add_matches(expansion, glob, path_join(arena, mount_shows(mount), below), inside) < 0)
        return -1;
    if (!(mount->flags & MOUNT_OVERLAID))
        return 0;
    const char *pending =
        path_join(arena, resolved_pending_files(arena, expansion->resolved), below);
    if (access(pending, F_OK) < 0 && errno == ENOENT)
        return 0;
    return add_matches(expansion, glob, pending, inside);
}

/* Whether a folder inside is mounted on top of one whose search was done on the host. */
static bool lies_in_searched(const struct expansion *expansion, const char *folder)
{
    const char *parent = path_parent(expansion->arena, folder);
    const struct mount *above = plan_mount_at(expansion->plan, parent);
    return above && mirrors_host(expansion, above);
}

static int expand(struct expansion *expansion, const struct deep_glob *glob)
{
    struct arena *arena = expansion->arena;
    const struct mount *around = plan_mount_at(expansion->plan, glob->folder);
    strings searched = {0};
    strings left = {0};
    strings_add(arena, &left, glob->folder);
    each (mount, expansion->plan->mounts) {
        if (mount != around && !path_below(mount->target, glob->folder))
            continue;
        const char *inside = mount == around ? glob->folder : mount->target;
        if (mirrors_host(expansion, mount)) {
            if (search_mount(expansion, glob, mount, inside) < 0)
                return -1;
            strings_add(arena, &searched, inside);
        } else if ((mount->flags & MOUNT_IS_FOLDER) && lies_in_searched(expansion, inside)) {
            /* No search inside gets to a tmpfs in the workspace by itself. */
            strings_add_once(arena, &left, inside);
        }
    }
    each (folder, left)
        add_search(expansion, glob, *folder, &searched);
    return 0;
}

static int expand_all(struct expansion expansion, strings *hidden)
{
    struct arena *arena = expansion.arena;
    const struct plan *plan = expansion.plan;
    /* A spare that shows only the system is not planned again, so it must not hold matches. */
    if (!expansion.resolved->index || !plan_has_mount_with(plan, MOUNT_CALLERS)) {
        *hidden = plan->hidden;
        return 0;
    }
    sticky_error_reset();
    each (pattern, plan->hidden) {
        struct deep_glob glob;
        if (!parse_deep_glob(&expansion, *pattern, &glob))
            *vec_push(arena, &expansion.hidden) = *pattern;
        else if (expand(&expansion, &glob) < 0)
            return -1;
    }
    if (arena->failed)
        return fail_memory(expansion.err);
    *hidden = expansion.hidden;
    return sticky_error_check("search for the paths to hide", expansion.err);
}

int plan_searched(struct planner *planner)
{
    struct plan *plan = planner->plan;
    struct expansion expansion = {planner->arena, planner->resolved, plan, NEVER, planner->err};
    strings hidden;
    if (expand_all(expansion, &hidden) < 0)
        return -1;
    /* A session keeps its globs. Its commands find the index up to date, and watching. */
    if (!plan_is_session(plan))
        plan->hidden = hidden;
    return 0;
}

int resolved_hidden_now(struct arena *arena, const struct resolved_policy *resolved,
                        const struct plan *plan, strings *hidden, sbx_error **err)
{
    return expand_all((struct expansion){arena, resolved, plan, clock_now() + PATIENCE, err},
                      hidden);
}
