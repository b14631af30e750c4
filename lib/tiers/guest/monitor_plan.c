/*
 * The tiers with a kernel of their own take two plans. The outer one is a native sandbox with the
 * policy's mounts, in which the monitor runs. The inner one goes to a keeper in the guest.
 */
#include "tiers/guest/monitor_plan.h"

#include "caller/filter/filter.h"
#include "caller/plan/host_program.h"
#include "caller/plan/steps.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/base/random.h"
#include "common/host/git.h"
#include "tiers/traits.h"

/* What the guest's kernel and server take of a VM's memory, and what a monitor needs besides. */
#define VM_SMALLEST (256 * MIB)
#define VM_OWN_NEEDS (80 * MIB)
#define MONITOR_NEEDS (192 * MIB)
enum { MONITOR_THREADS = 128 };

/* A read-only workspace counts too, since an earlier run may have had it writable. */
static strings writable_places(const struct resolved_policy *resolved)
{
    const struct settings *settings = &resolved->settings;
    struct arena *arena = settings->arena;
    strings places = {0};
    bool shows_system = resolved->workspace && path_within("/usr", resolved->workspace);
    if (resolved->workspace && !(shows_system && settings->workspace_mode == WORKSPACE_RO)) {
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

static const char *find_program(struct resolved_policy *resolved, const char *name,
                                const char *package, sbx_error **err)
{
    struct arena *arena = resolved->settings.arena;
    strings places = writable_places(resolved);
    const char *search = arena_printf(arena, "%s:/usr/local/bin:/usr/bin",
                                      resolved->caller_path ? resolved->caller_path : "");
    const char *path = host_program_find(arena, name, search, &places, err);
    if (!path && errno == ENOENT)
        error_set(err, ENOENT, "this --runtime needs %s, which is not on the PATH (install %s)",
                  name, package);
    return path;
}

/* runsc starts the programs in a folder beside it. */
static int check_gvisor_programs(struct resolved_policy *resolved, sbx_error **err)
{
    struct arena *arena = resolved->settings.arena;
    const char *folder = gvisor_programs(arena, resolved->monitor);
    strings places = writable_places(resolved);
    const char *place = is_folder(folder) ? place_on_the_way(arena, folder, &places) : NULL;
    if (!place)
        return 0;
    return fail(err, EPERM,
                "will not run the programs in %s: it is reached through %s, which a sandboxed "
                "command may have written (install gVisor elsewhere)",
                quote_word(arena, folder), quote_word(arena, place));
}

int resolve_monitor(struct resolved_policy *resolved, sbx_error **err)
{
    static const char *const programs[][2] = {
        [TIER_RUNSC] = {"runsc", "the runsc package"},
        [TIER_QEMU] = {"qemu-system-x86_64", "the qemu-system-x86 package"},
        [TIER_FIRECRACKER] = {"firecracker", "firecracker and jailer from a Firecracker release"}};
    struct settings *settings = &resolved->settings;
    const char *const *needed = programs[settings->tier];
    if (tier_traits[settings->tier].kernel == KERNEL_HOST)
        return 0;
    if (!(resolved->monitor = find_program(resolved, needed[0], needed[1], err)))
        return -1;
    if (settings->tier == TIER_RUNSC)
        return check_gvisor_programs(resolved, err);
    if (settings->tier == TIER_FIRECRACKER &&
        !(resolved->jailer = find_program(resolved, "jailer", needed[1], err)))
        return -1;
    if (resolved->jailer && !resolved->identity.remapped)
        return fail(err, EPERM,
                    "Firecracker's jailer needs root, without --host-root (or use --runtime qemu)");

    return vm_find(settings->arena, &resolved->image, settings->image, &resolved->vm, err);
}

uint64_t vm_memory(const struct limits *limits)
{
    uint64_t asked =
        limits->memory
            ? limits->memory + limits->memory / 32 * (limits->memory > VM_SMALLEST) + VM_OWN_NEEDS
            : placement_memory() / 2;
    return (larger(asked, VM_SMALLEST) / MIB + 1) / 2 * 2;
}

uint64_t vm_cpus(const struct limits *limits)
{
    uint64_t there = larger((uint64_t)sysconf(_SC_NPROCESSORS_ONLN), 1);
    return smaller(smaller(limits->cpus ? (limits->cpus + ONE_CPU - 1) / ONE_CPU : there, there),
                   32);
}

const char *monitor_show(struct planner *outer, const char *source, const char *name)
{
    const char *target = path_join(outer->arena, MONITOR_FOLDER, name);
    add_mount(outer,
              (struct mount){.kind = MOUNT_BIND,
                             .flags = MOUNT_CALLERS | (is_folder(source) ? MOUNT_IS_FOLDER : 0),
                             .source = source,
                             .target = target});
    return target;
}

/* The keeper makes the folder, and removes it again unless something had to stay in it. */
static int add_staging_folder(struct planner *outer)
{
    char token[13];
    if (random_token(token, sizeof token) < 0)
        return fail_errno(outer->err, "cannot name a folder for the VM's changes");
    const char *folder =
        arena_printf(outer->arena, "%s/kept-%s", outer->resolved->vm.folder, token);
    add_mount(outer, (struct mount){.kind = MOUNT_BIND,
                                    .flags = MOUNT_CALLERS | MOUNT_IS_FOLDER | MOUNT_WRITABLE |
                                             MOUNT_NOEXEC,
                                    .source = folder,
                                    .target = MONITOR_STAGING});
    return 0;
}

/* The guest's copies lie in /scratch, numbered. A folder that is shown twice is copied once. */
static int mirror_mounts(struct planner *outer, struct plan *guest)
{
    strings sources = {0};
    mount_list mounts = {0};
    bool writes_single_file = false;
    each (mount, guest->mounts) {
        struct mount copy = *mount;
        if (mount->flags & MOUNT_SYSTEM)
            continue;
        if (mount->option && (mount->flags & (MOUNT_SOCKET | MOUNT_DEVICE)))
            return fail(outer->err, ENOTSUP, "a VM cannot share the socket or device %s (check %s)",
                        mount->source, mount->option);
        if (mount->flags & MOUNT_CALLERS) {
            const char *key =
                arena_printf(outer->arena, "%u%s", mount->flags & MOUNT_WRITABLE, mount->source);
            size_t number = 0;
            while (number < sources.count && !equal(sources.items[number], key))
                number++;
            if (number == sources.count) {
                strings_add(outer->arena, &sources, key);
                strings_add(outer->arena, &outer->plan->monitor.mirrored, mount->target);
            }
            if ((mount->flags & (MOUNT_WRITABLE | MOUNT_IS_FOLDER)) == MOUNT_WRITABLE)
                writes_single_file = true;
            copy.flags &= MOUNT_WRITABLE | MOUNT_IS_FOLDER | MOUNT_CALLERS | MOUNT_OURS;
            copy.source = arena_printf(outer->arena, "/scratch/%zu", number);
        }
        *vec_push(outer->arena, &mounts) = copy;
    }
    guest->mounts = mounts;
    return writes_single_file ? add_staging_folder(outer) : 0;
}

/*
 * The watchdog must not stop processes inside gVisor, which sends SIGHUP to a process group with a
 * stopped member whenever another member is reaped. Without a quota, whole CPUs are the limit.
 */
static void hold_gvisor_cpus_from_outside(struct plan *outer, struct plan *guest)
{
    guest->limits.cpus = 0;
    if (outer->placement.enforcement == ENFORCE_FALLBACK || outer->placement.lacks_cpu)
        outer->visible_cpus = guest->visible_cpus;
}

/* Each limit is held where it can be held exactly. The host's also bound a guest that has gone bad.
 */
static void share_limits(const struct resolved_policy *resolved, struct plan *outer,
                         struct plan *guest)
{
    const struct limits *asked = &resolved->settings.limits;
    outer->limits = (struct limits){0};
    guest->placement = resolved->vm.folder ? (struct placement){ENFORCE_CGROUP2, {"/sys/fs/cgroup"}}
                                           : (struct placement){0};
    if (!resolved->vm.folder && asked->cpus)
        hold_gvisor_cpus_from_outside(outer, guest);
    if (outer->placement.enforcement == ENFORCE_FALLBACK)
        return;
    if (resolved->vm.folder) {
        /* Firecracker's scratch drive lies in memory. */
        outer->limits.memory =
            vm_memory(asked) * MIB + MONITOR_NEEDS + (resolved->jailer ? 4 * GIB : 0);
        outer->limits.pids = MONITOR_THREADS;
        return;
    }
    outer->limits =
        (struct limits){asked->memory ? asked->memory + MONITOR_NEEDS : 0,
                        asked->pids ? 16 * asked->pids + MONITOR_THREADS : 0, asked->cpus};
}

static void encode(struct planner *outer, struct plan *guest)
{
    cleanup_buf struct buf bytes = {0};
    plan_codec(&(struct codec){.out = &bytes}, guest);
    char *kept = bytes.failed ? NULL : arena_alloc(outer->arena, bytes.length);
    outer->arena->failed |= !kept;
    outer->plan->monitor.guest_plan = kept ? memcpy(kept, bytes.data, bytes.length) : NULL;
    outer->plan->monitor.guest_plan_size = bytes.length;
}

int plan_for_monitor(struct arena *arena, const struct resolved_policy *resolved,
                     const struct plan *inner, struct plan *outer, sbx_error **err)
{
    static void (*const monitors[])(struct planner *, const struct plan *) = {
        [TIER_RUNSC] = plan_runsc, [TIER_QEMU] = plan_qemu, [TIER_FIRECRACKER] = plan_firecracker};
    struct planner planner = {.arena = arena,
                              .resolved = resolved,
                              .settings = &resolved->settings,
                              .plan = outer,
                              .err = err};
    struct plan guest = *outer = *inner;
    guest.in_guest = true;
    guest.sealed_early = guest.sweep = false;
    guest.shared_filter &= guest.lasting;
    guest.protection = (struct protection){0};
    guest.identity = (struct identity){.uid = inner->identity.uid, .gid = inner->identity.gid};

    outer->sealed_early = true;
    outer->shared_filter = outer->own_filter = false;
    outer->filter = filter_builtin("default");
    outer->ulimits.count = outer->visible_cpus = 0;
    outer->mounts = (mount_list){0};
    each (mount, inner->mounts)
        *vec_push(arena, &outer->mounts) = *mount;
    add_mount(&planner, (struct mount){.kind = MOUNT_PAYLOAD, .target = MONITOR_FOLDER "/payload"});
    share_limits(resolved, outer, &guest);
    if (resolved->vm.folder) {
        /* The guest's own keeper acts on its violations, and sends the changes back first. */
        outer->stop_on_violation = false;
        outer->monitor =
            (struct monitor){.vm_folder = resolved->vm.folder, .vm_root = resolved->vm.root};
        if (mirror_mounts(&planner, &guest) < 0)
            return -1;
    } else {
        guest.landlock_abi = 0;
        guest.old_mount_api = true;
        guest.shared_filter = guest.stop_on_violation = false;
    }
    monitors[inner->tier](&planner, inner);
    encode(&planner, &guest);
    plan_sort_mounts(outer);
    return arena->failed ? fail_memory(err) : 0;
}
