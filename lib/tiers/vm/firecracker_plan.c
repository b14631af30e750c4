/* The Firecracker tier, for the caller: its configuration, and its jailer's command line. */
#include "common/base/json.h"
#include "common/base/path.h"
#include "tiers/guest/network/guest_network_plan.h"
#include "tiers/vm/vm_plan.h"

#define JAIL_ID "sbx"
#define PACKAGE "firecracker and jailer from a Firecracker release"
/* Firecracker ends cleanly only when the guest resets through the keyboard controller. */
#define BOOT_ARGUMENTS VM_KERNEL_OPTIONS " reboot=k -- " VM_LINK_VSOCK
/* The scratch drive lies in the jail's tmpfs, and so counts as the monitor's memory. */
#define SCRATCH_MEMORY (4 * GIB)

static int resolve(struct resolved_policy *resolved, sbx_error **err)
{
    struct vm_programs *programs = vm_resolve_monitor(resolved, "firecracker", PACKAGE, err);
    if (!programs)
        return -1;
    programs->jailer = monitor_find_program(resolved, "jailer", PACKAGE, err);
    if (!programs->jailer)
        return -1;
    if (!resolved->identity.remapped)
        return fail(err, EPERM,
                    "Firecracker's jailer needs root, without --host-root (or use --runtime qemu)");
    return vm_resolve_files(resolved, err);
}

static void put_drive(json_object *drives, const char *name, const char *file, bool read_only)
{
    json_object *drive = json_put(drives, NULL, json_object_new_object());
    json_put(drive, "drive_id", json_new_text(name));
    json_put(drive, "path_on_host", json_new_text(file));
    json_put(drive, "is_root_device", json_object_new_boolean(false));
    json_put(drive, "is_read_only", json_object_new_boolean(read_only));
}

/* Its paths are those within the jail, which jail.c fills. */
static const char *configuration(struct arena *arena, const struct limits *limits)
{
    cleanup_json json_object *config = json_object_new_object();
    json_object *boot = json_put(config, "boot-source", json_object_new_object());
    json_put(boot, "kernel_image_path", json_new_text("vmlinux"));
    json_put(boot, "initrd_path", json_new_text("initrd"));
    json_put(boot, "boot_args", json_new_text(BOOT_ARGUMENTS));

    json_object *drives = json_put(config, "drives", json_object_new_array());
    put_drive(drives, "root", "root.img", true);
    put_drive(drives, "scratch", "scratch.img", false);

    json_object *machine = json_put(config, "machine-config", json_object_new_object());
    json_put(machine, "vcpu_count", json_object_new_uint64(vm_cpus(limits)));
    json_put(machine, "mem_size_mib", json_object_new_uint64(vm_memory_mib(limits)));

    json_object *vsock = json_put(config, "vsock", json_object_new_object());
    json_put(vsock, "guest_cid", json_object_new_int(3));
    json_put(vsock, "uds_path", json_new_text("vsock"));

    cleanup_free char *text = json_print(config, false);
    if (!text)
        arena->failed = true;
    return arena_copy(arena, text);
}

static void plan_jail(struct planner *outer, const struct plan *inner)
{
    struct arena *arena = outer->arena;
    const struct vm_programs *programs = outer->resolved->tier_files;
    const char *jail = path_join(arena, programs->files.folder, "jail");
    const char *root =
        arena_printf(arena, "%s/%s/" JAIL_ID "/root", jail, path_name(programs->monitor));
    /* In the order of enum vm_detail. */
    strings *details = &outer->plan->monitor.details;
    strings_add(arena, details, jail);
    strings_add(arena, details, root);
    strings_add(arena, details, configuration(arena, &inner->limits));

    const char *uid = arena_printf(arena, "%u", inner->identity.host_uid);
    const char *gid = arena_printf(arena, "%u", inner->identity.host_gid);
    monitor_add_arguments(outer,
                          WORDS(programs->jailer, "--id", JAIL_ID, "--exec-file", programs->monitor,
                                "--uid", uid, "--gid", gid, "--chroot-base-dir", jail));
    /* With version 1 and no --cgroup, the jailer leaves it in the groups that sbx made for it. */
    monitor_add_arguments(outer, WORDS("--cgroup-version", "1"));
    monitor_add_arguments(outer, WORDS("--", "--no-api", "--config-file", "config.json"));
}

static int wrap_plan(struct planner *outer, const struct plan *inner)
{
    struct plan guest;
    if (vm_plan_begin(outer, inner, SCRATCH_MEMORY, &guest) < 0)
        return -1;
    plan_jail(outer, inner);
    return monitor_plan_end(outer, &guest);
}

const struct tier firecracker_tier = {
    .runtime = "firecracker",
    .name = "microvm-firecracker",
    .lacks = WORDS(VM_LACKS),
    .memory = VM_DEFAULT_MEMORY,
    .has_mounts = true,
    .has_own_kernel = true,
    .has_own_root = true,
    .has_own_limits = true,
    .copies_files = true,
    .watches_connections = true,
    .resolve = resolve,
    .open_payload = vm_open_payload,
    .list_shortfalls = guest_network_list_shortfalls,
    .wrap_plan = wrap_plan,
};
