/* One look at all protected files. Unless something has changed, it takes one lstat for each. */
#include "common/base/path.h"
#include "keeper/protect/protect_parts.h"

struct looking {
    struct protector *protector;
    sbx_error *error; /* The first. One file's failure must not leave the others unchecked. */
};

static void settle_one(struct looking *looking, struct watched *file)
{
    (void)settle(looking->protector, file, looking->error ? NULL : &looking->error);
}

static void take_found(void *context, const struct protected_file *found)
{
    struct looking *looking = context;
    struct watched *file = watched_for(looking->protector, found);
    if (!file)
        return;
    if (equal(file->path, found->path))
        file->is_nested = found->is_nested;
    file->is_found = true;
    settle_one(looking, file);
}

static int cache_for(void *context, const char *index)
{
    const struct looking *looking = context;
    const struct project *project = project_around(looking->protector, index);
    if (!project)
        return -1;
    return project->store.folder;
}

/* The earlier view stays until the search has ended, because it says what was absent. */
static void search(struct looking *looking)
{
    struct protector *protector = looking->protector;
    struct search_hooks hooks = {take_found, cache_for, looking};
    struct arena arena = {0};
    struct protected_view view;
    each_watched (file, protector)
        file->is_found = false;
    protected_find(&arena, protector->plan, &hooks, &view);
    if (arena.failed || sticky_error_check("", NULL) < 0) {
        each_watched (file, protector)
            file->is_found = true;
        protector->view.witnesses.are_reliable = false;
        arena_free(&arena);
        return;
    }
    arena_free(&protector->view_arena);
    protector->view_arena = arena;
    protector->view = view;
}

/* No search finds a file that exists only as a pending change. */
static void watch_pending(struct looking *looking, const struct project *project)
{
    cleanup_arena struct arena arena = {0};
    struct protector *protector = looking->protector;
    protected_list tops = {0};
    const char *previous = NULL;
    each (change, project->store.changes) {
        if (equal(change->top, previous) || protected_is_lifted(protector->plan, change->top))
            continue;
        previous = change->top;
        bool is_nested = !equal(path_parent(&arena, change->top), project->path);
        *vec_push(&arena, &tops) =
            (struct protected_file){arena_copy(&arena, change->top), change->kind, is_nested};
    }
    if (arena.failed)
        return;
    each (top, tops) {
        struct watched *file = watched_for(protector, top);
        if (file && file->is_new)
            settle_one(looking, file);
    }
}

int look(struct protector *protector, sbx_error **err)
{
    struct looking looking = {.protector = protector};
    sticky_error_reset();
    protector->look_began = file_time_now();
    witness_watch_begin_look(protector);
    each_watched (file, protector)
        if (!witness_watch_holds(protector, &file->witnesses))
            file->witnesses.are_reliable = false;
    watched_follow_moves(protector);
    each_watched (file, protector)
        if (!watched_seems_current(protector, file))
            settle_one(&looking, file);
    if (!witness_watch_holds(protector, &protector->view.witnesses))
        search(&looking);
    each (project, protector->projects)
        watch_pending(&looking, *project);
    if (looking.error) {
        error_set(err, error_code(looking.error), "%s", error_message(looking.error));
        error_clear(&looking.error);
        return -1;
    }
    if (sticky_error_check("search for the files to protect", err) < 0)
        return -1;
    watched_prune(protector);
    each (project, protector->projects)
        journal_update(protector, *project);
    protector->had_processes = protector->has_processes;
    return 0;
}
