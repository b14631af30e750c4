/* Finds a monitor, and splits a plan into the monitor's and the guest's. */
#include "tiers/guest/monitor_plan.h"

#include "caller/filter/filter.h"
#include "caller/plan/host_program.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/host/git.h"
#include "tiers/guest/network/guest_network_plan.h"

/* A read-only workspace counts too, unless it holds the system's own programs. */
static bool workspace_is_unsafe(const struct resolved_policy *resolved)
{
    if (!resolved->workspace)
        return false;
    if (resolved->settings.workspace_mode != WORKSPACE_RO)
        return true;
    return !path_within("/usr", resolved->workspace);
}

strings monitor_unsafe_places(const struct resolved_policy *resolved)
{
    const struct settings *settings = &resolved->settings;
    struct arena *arena = settings->arena;
    strings places = {0};
    if (workspace_is_unsafe(resolved)) {
        strings_add(arena, &places, resolved->workspace);
        const char *repository = git_outer_repository(arena, resolved->workspace);
        if (repository)
            strings_add(arena, &places, repository);
    }
    each (volume, settings->volumes)
        if (volume->writable)
            strings_add(arena, &places, volume->source);
    if (settings->home)
        strings_add(arena, &places, settings->home);
    if (resolved->changes)
        strings_add(arena, &places, resolved->changes);
    return places;
}

const char *monitor_find_program(const struct resolved_policy *resolved, const char *name,
                                 const char *package, sbx_error **err)
{
    struct arena *arena = resolved->settings.arena;
    strings places = monitor_unsafe_places(resolved);
    const char *search =
        arena_printf(arena, "%s:/usr/local/bin:/usr/bin", text_or(resolved->caller_path, ""));
    const char *path = host_program_find(arena, name, search, &places, err);
    if (!path && errno == ENOENT)
        error_set(err, ENOENT, "this --runtime needs %s, which is not on the PATH (install %s)",
                  name, package);
    return path;
}

static void plan_guest(const struct plan *inner, struct plan *guest)
{
    *guest = *inner;
    /* It is the monitor's sandbox that waits as a spare, and whose guards are laid late. */
    if (inner->use == USE_AS_SPARE)
        plan_set_use(guest, USE_AT_ONCE);
    guest->identity = (struct identity){.uid = inner->identity.uid, .gid = inner->identity.gid};
    guest->placement = (struct placement){0};
    guest->protection = (struct protection){0};
    guest->sweep = false;
    guest->reads_requests = false;
    guest->keeper.protects_files = false;
    guest->keeper.keeps_rights = true;
    guest->keeper.announces_ready = true;
    guest->keeper.starts_unthrottled = true;
}

static void plan_monitor(struct planner *outer, const struct plan *inner)
{
    struct plan *plan = outer->plan;
    *plan = *inner;
    /* The bridge has given up the right to mount long before a command comes. */
    plan->guards = GUARDS_BY_KEEPER;
    plan->init.hands_over_namespaces = true;
    plan->init.shares_filter = false;
    plan->keeper.serves_network = false;
    plan->keeper.freezes_folders = false;
    plan->keeper.starts_unthrottled = true;

    /* The operator's filter and limits are for commands, and so for the guest. */
    plan->filter = filter_builtin("default");
    plan->own_filter = false;
    plan->limits = (struct limits){0};
    plan->ulimits.count = 0;
    plan->visible_cpus = 0;

    plan->mounts = (mount_list){0};
    each (mount, inner->mounts)
        *vec_push(outer->arena, &plan->mounts) = *mount;
    add_mount(outer, (struct mount){.kind = MOUNT_PAYLOAD, .target = MONITOR_FOLDER "/payload"});
}

void monitor_plan_begin(struct planner *outer, const struct plan *inner, struct plan *guest)
{
    plan_guest(inner, guest);
    plan_monitor(outer, inner);
}

const char *monitor_show(struct planner *outer, const char *source, const char *name)
{
    struct mount mount = {.kind = MOUNT_BIND, .flags = MOUNT_CALLERS, .source = source};
    mount.target = path_join(outer->arena, MONITOR_FOLDER, name);
    if (is_folder(source))
        mount.flags |= MOUNT_IS_FOLDER;
    add_mount(outer, mount);
    return mount.target;
}

void monitor_add_arguments(struct planner *outer, const char *const *words)
{
    for (; *words; words++)
        strings_add(outer->arena, &outer->plan->monitor.argv, *words);
}

int monitor_plan_end(struct planner *outer, struct plan *guest)
{
    cleanup_buf struct buf bytes = {0};
    if (guest_network_plan(outer, guest) < 0)
        return -1;
    plan_codec(&(struct codec){.out = &bytes}, guest);
    if (bytes.failed)
        return fail_memory(outer->err);
    char *kept = arena_alloc(outer->arena, bytes.length);
    if (outer->arena->failed)
        return fail_memory(outer->err);
    memcpy(kept, bytes.data, bytes.length);
    outer->plan->monitor.guest_plan = kept;
    outer->plan->monitor.guest_plan_size = bytes.length;
    plan_sort_mounts(outer->plan);
    return 0;
}
