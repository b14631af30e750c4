/* Sizes a VM, and plans the copies that stand in for the caller's files in it. */
#include "tiers/vm/vm_plan.h"

#include "common/base/random.h"
#include "tiers/guest/payload.h"
#include "tiers/guest/staging.h"

/* VM_DEFAULT_MEMORY is the difference between these two. */
#define VM_SMALLEST (256 * MIB)
#define VM_OWN_NEEDS (80 * MIB)
/* The guest's kernel also keeps a record of each page, which takes up to this share. */
enum { PAGE_RECORDS_SHARE = 32 };
enum { VM_CPUS_MAX = 32 };

struct vm_programs *vm_resolve_monitor(struct resolved_policy *resolved, const char *name,
                                       const char *package, sbx_error **err)
{
    struct vm_programs *programs = arena_alloc(resolved->settings.arena, sizeof *programs);
    if (!programs) {
        error_set(err, ENOMEM, "out of memory");
        return NULL;
    }
    resolved->tier_files = programs;
    programs->monitor = monitor_find_program(resolved, name, package, err);
    if (!programs->monitor)
        return NULL;
    return programs;
}

int vm_resolve_files(struct resolved_policy *resolved, sbx_error **err)
{
    const struct settings *settings = &resolved->settings;
    struct vm_programs *programs = resolved->tier_files;
    return vm_find(settings->arena, &resolved->image, settings->image, &programs->files, err);
}

int vm_open_payload(const struct resolved_policy *resolved, sbx_error **err)
{
    const struct vm_programs *programs = resolved->tier_files;
    return payload_open_initramfs(programs->files.modules, err);
}

static uint64_t memory_needed(const struct limits *limits)
{
    if (!limits->memory)
        return placement_memory() / 2;
    uint64_t needed = limits->memory + VM_OWN_NEEDS;
    if (limits->memory > VM_SMALLEST)
        needed += limits->memory / PAGE_RECORDS_SHARE;
    return needed;
}

/* It is rounded up to an even number, for pages of 2 MiB. */
uint64_t vm_memory_mib(const struct limits *limits)
{
    uint64_t mib = larger(memory_needed(limits), VM_SMALLEST) / MIB;
    return mib + mib % 2;
}

uint64_t vm_cpus(const struct limits *limits)
{
    uint64_t count = larger((uint64_t)sysconf(_SC_NPROCESSORS_ONLN), 1);
    if (limits->cpus)
        count = smaller(count, whole_cpus(limits));
    return smaller(count, VM_CPUS_MAX);
}

/* The keeper makes the folder, and removes it again unless something had to stay in it. */
static int add_staging_folder(struct planner *outer)
{
    char token[13];
    if (random_token(token, sizeof token) < 0)
        return fail_errno(outer->err, "cannot name a folder for the VM's changes");
    const struct vm_programs *programs = outer->resolved->tier_files;
    const char *folder = arena_printf(outer->arena, "%s/kept-%s", programs->files.folder, token);
    add_mount(outer, (struct mount){.kind = MOUNT_BIND,
                                    .flags = MOUNT_CALLERS | MOUNT_IS_FOLDER | MOUNT_WRITABLE |
                                             MOUNT_NOEXEC,
                                    .source = folder,
                                    .target = MONITOR_STAGING});
    return 0;
}

/* The number of a mount's copy. A folder that is shown twice, with one access, is copied once. */
static size_t number_copy(struct planner *outer, const struct mount *mount, strings *copied)
{
    const char *key =
        arena_printf(outer->arena, "%u%s", mount->flags & MOUNT_WRITABLE, mount->source);
    size_t count = copied->count;
    for (size_t number = 0; number < count; number++)
        if (equal(copied->items[number], key))
            return number;
    strings_add(outer->arena, copied, key);
    strings_add(outer->arena, &outer->plan->monitor.mirrored, mount->target);
    return count;
}

static bool is_writable_single_file(const struct mount *mount)
{
    unsigned flags = mount->flags & (MOUNT_CALLERS | MOUNT_WRITABLE | MOUNT_IS_FOLDER);
    return flags == (MOUNT_CALLERS | MOUNT_WRITABLE);
}

/* Gives the guest mounts of copies in /scratch. It adds its own system when it has booted. */
static int mirror_mounts(struct planner *outer, struct plan *guest)
{
    strings copied = {0};
    mount_list mounts = {0};
    bool needs_staging = false;
    each (mount, guest->mounts) {
        struct mount copy = *mount;
        if (mount->flags & MOUNT_SYSTEM)
            continue;
        if (mount->origin != ORIGIN_SBX && (mount->flags & (MOUNT_SOCKET | MOUNT_DEVICE)))
            return fail(outer->err, ENOTSUP, "a VM cannot share the socket or device %s (check %s)",
                        mount->source, origin_option(mount->origin));
        if (mount->flags & MOUNT_CALLERS) {
            size_t number = number_copy(outer, mount, &copied);
            copy.source = arena_printf(outer->arena, "/scratch/%zu", number);
            copy.flags &= MOUNT_WRITABLE | MOUNT_IS_FOLDER | MOUNT_CALLERS | MOUNT_OURS;
        }
        if (is_writable_single_file(mount))
            needs_staging = true;
        *vec_push(outer->arena, &mounts) = copy;
    }
    guest->mounts = mounts;
    if (needs_staging)
        return add_staging_folder(outer);
    return 0;
}

int vm_plan_begin(struct planner *outer, const struct plan *inner, uint64_t extra_memory,
                  struct plan *guest)
{
    const struct vm_programs *programs = outer->resolved->tier_files;
    struct plan *monitor = outer->plan;
    monitor_plan_begin(outer, inner, guest);

    /* The guest's cgroups hold the limits exactly. The host's only bound a guest gone bad. */
    guest->placement = (struct placement){ENFORCE_CGROUP2, {"/sys/fs/cgroup"}};
    if (monitor->placement.enforcement != ENFORCE_FALLBACK) {
        monitor->limits.memory =
            vm_memory_mib(&inner->limits) * MIB + MONITOR_MEMORY + extra_memory;
        monitor->limits.pids = MONITOR_THREADS;
    }
    /* The guest's own keeper acts on violations, so that the changes are sent back first. */
    monitor->stop_on_violation = false;
    /* In the order of enum vm_detail. */
    strings_add(outer->arena, &monitor->monitor.details, programs->files.folder);
    strings_add(outer->arena, &monitor->monitor.details, programs->files.root);
    return mirror_mounts(outer, guest);
}
