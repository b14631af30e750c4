/* Opens and locks the stores of the writable mounts. */
#include "common/base/path.h"
#include "keeper/protect/protect_parts.h"

#include <sys/resource.h>

static strings project_paths(struct arena *arena, const struct plan *plan)
{
    strings paths = {0};
    each (mount, plan->mounts)
        if ((mount->flags & MOUNT_PROJECT) && (mount->flags & MOUNT_IS_FOLDER))
            *vec_push(arena, &paths) = mount->source;
    strings_sort(&paths);
    return paths;
}

/* A machine with nowhere to keep a store can still run commands. Their changes cannot wait there.
 */
static int open_store(const struct protector *protector, struct project *project, sbx_error **err)
{
    const char *path = project->path;
    project->store = (struct pending_store)STORE_NONE;
    if (store_create(&project->store, &protector->plan->protection.stores, path) < 0) {
        bool has_no_place = errno == EACCES || errno == EROFS || errno == ENOENT;
        if (!has_no_place && errno != ENOSPC && errno != EDQUOT)
            return fail_errno(err, "cannot open the pending changes of %s", path);
        project->store.workspace = path;
        project->store.first_run = file_time_now();
    }
    return 0;
}

static int open_project(struct protector *protector, const char *path, sbx_error **err)
{
    struct project *project = arena_alloc(&protector->arena, sizeof *project);
    if (!project)
        return fail_memory(err);
    *project = (struct project){.path = path, .journal = -1};
    if (open_store(protector, project, err) < 0)
        return -1;
    *vec_push(&protector->arena, &protector->projects) = project;
    return 0;
}

/* The person may clear sbx's state while a sandbox waits. What it then stored would be lost. */
static int reopen_removed_stores(const struct protector *protector, sbx_error **err)
{
    each (slot, protector->projects) {
        struct project *project = *slot;
        if (project->journal >= 0 || !store_is_removed(&project->store))
            continue;
        unsigned generation = project->store.generation;
        store_close(&project->store);
        int result = open_store(protector, project, err);
        project->store.generation = generation + 1;
        project->refs.are_reliable = false;
        if (result < 0)
            return -1;
    }
    return 0;
}

static int open_overlay(struct protector *protector, const struct mount *mount, sbx_error **err)
{
    const char *folder = path_join(&protector->arena, mount->source, ".git");
    protector->overlay =
        (struct checkout){.tree = mount->source, .folder = folder, .common = folder};
    if (project_around(protector, mount->source))
        return 0;
    return open_project(protector, mount->source, err);
}

int projects_open(struct protector *protector, sbx_error **err)
{
    struct rlimit descriptors = {0};
    if (protector->is_open)
        return reopen_removed_stores(protector, err);
    (void)getrlimit(RLIMIT_NOFILE, &descriptors);
    protector->held_max = descriptors.rlim_cur / 2;
    strings paths = project_paths(&protector->arena, protector->plan);
    each (path, paths)
        if (!project_around(protector, *path) && open_project(protector, *path, err) < 0)
            return -1;
    each (mount, protector->plan->mounts) {
        bool is_watched =
            protector->plan->protection.watches_overlay && (mount->flags & MOUNT_OVERLAID);
        if (is_watched && open_overlay(protector, mount, err) < 0)
            return -1;
    }
    if (protector->arena.failed)
        return fail_memory(err);
    protector->is_open = true;
    return 0;
}

int projects_lock(struct protector *protector, sbx_error **err)
{
    each (project, protector->projects) {
        if (store_lock(&(*project)->store, err) < 0) {
            projects_unlock(protector);
            return -1;
        }
    }
    return 0;
}

void projects_unlock(struct protector *protector)
{
    each (project, protector->projects) {
        journal_forget_peers(*project);
        store_unlock(&(*project)->store);
    }
}
