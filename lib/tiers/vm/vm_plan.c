/* One guest for two monitors: a kernel, the guest server, a read-only root, a scratch drive, and no
 * network device. */
#include "caller/plan/steps.h"
#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/path.h"

#include <inttypes.h>

#define KERNEL_OPTIONS                                                                             \
    "console=ttyS0 quiet loglevel=3 panic=-1 reboot=t pci=off swiotlb=noforce cryptomgr.notests"
#define JAIL_ID "sbx"

static void add_words(struct planner *outer, const char *const *words)
{
    for (; *words; words++)
        strings_add(outer->arena, &outer->plan->monitor.argv, *words);
}

/* A root caller's monitor has no groups, so it takes the device's. */
static bool offer_kvm(struct planner *outer)
{
    struct stat device;
    if (access("/dev/kvm", R_OK | W_OK) < 0 || stat("/dev/kvm", &device) < 0)
        return false;
    if (outer->plan->identity.remapped && !(device.st_mode & S_IWOTH)) {
        if (!device.st_gid || !(device.st_mode & S_IWGRP))
            return false;
        outer->plan->identity.host_gid = device.st_gid;
    }
    add_mount(outer, (struct mount){.kind = MOUNT_BIND,
                                    .flags = MOUNT_DEVICE | MOUNT_NOEXEC,
                                    .source = "/dev/kvm",
                                    .target = "/dev/kvm"});
    return true;
}

/* An emulated kernel often fails to time its counter, and then hangs. The counter is the host's
 * own. */
static uint64_t counter_kilohertz(void)
{
#ifdef __x86_64__
    uint64_t best[2][2] = {{0}};
    for (size_t end = 0; end < 2; end++) {
        clock_sleep(end * 2 * MILLISECOND);
        for (uint64_t tries = 0, narrowest = NEVER; tries < 5; tries++) {
            uint64_t before = __builtin_ia32_rdtsc(), now = clock_now(),
                     gap = __builtin_ia32_rdtsc() - before;
            if (gap < narrowest) {
                narrowest = gap;
                best[end][0] = before;
                best[end][1] = now;
            }
        }
    }
    return (best[1][0] - best[0][0]) * MILLISECOND / larger(best[1][1] - best[0][1], 1);
#else
    return 0;
#endif
}

void plan_qemu(struct planner *outer, const struct plan *inner)
{
    struct arena *arena = outer->arena;
    const struct vm_files *vm = &outer->resolved->vm;
    bool kvm = offer_kvm(outer);
    add_words(outer,
              WORDS(outer->resolved->monitor, "-nodefaults", "-no-user-config", "-no-reboot",
                    "-display", "none", "-machine", "microvm,acpi=on,usb=off", "-sandbox",
                    "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny", "-m",
                    arena_printf(arena, "%" PRIu64, vm_memory(&inner->limits)), "-smp",
                    arena_printf(arena, "%" PRIu64, vm_cpus(&inner->limits))));
    add_words(outer, kvm ? WORDS("-accel", "kvm", "-cpu", "max")
                         : WORDS("-cpu", "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt"));

    add_words(
        outer,
        WORDS("-accel", "tcg,tb-size=96", "-append",
              arena_printf(arena,
                           KERNEL_OPTIONS " no_timer_check tsc=reliable tsc_early_khz=%" PRIu64
                                          " -- port",
                           counter_kilohertz()),
              "-kernel", monitor_show(outer, path_join(arena, vm->folder, "vmlinux"), "vmlinux"),
              "-initrd", MONITOR_FOLDER "/payload", "-chardev", "file,id=log,path=/dev/stderr",
              "-serial", "chardev:log", "-chardev",
              arena_printf(arena, "socket,id=link,fd=%d", MONITOR_LINK_FD), "-device",
              "virtio-serial-device,max_ports=2", "-device", "virtserialport,chardev=link",
              "-drive",
              arena_printf(arena, "id=root,if=none,format=raw,readonly=on,file.locking=off,file=%s",
                           monitor_show(outer, vm->root, "root.img")),
              "-device", "virtio-blk-device,drive=root", "-add-fd",
              arena_printf(arena, "fd=%d,set=1", MONITOR_SCRATCH_FD), "-drive",
              "id=scratch,if=none,format=raw,cache=unsafe,auto-read-only=off,file=/dev/fdset/1",
              "-device", "virtio-blk-device,drive=scratch"));
}

static void put_drive(json_object *drives, const char *name, const char *file, bool read_only)
{
    json_object *drive = json_put(drives, NULL, json_object_new_object());
    json_put(drive, "drive_id", json_new_text(name));
    json_put(drive, "path_on_host", json_new_text(file));
    json_put(drive, "is_root_device", json_object_new_boolean(false));
    json_put(drive, "is_read_only", json_object_new_boolean(read_only));
}

/* Its paths are those within the jail, which tiers/vm/jail.c fills. */
static const char *configuration(struct arena *arena, const struct limits *limits)
{
    cleanup_json json_object *config = json_object_new_object();
    json_object *boot = json_put(config, "boot-source", json_object_new_object());
    json_put(boot, "kernel_image_path", json_new_text("vmlinux"));
    json_put(boot, "initrd_path", json_new_text("initrd"));
    json_put(boot, "boot_args", json_new_text(KERNEL_OPTIONS " -- vsock"));
    json_object *drives = json_put(config, "drives", json_object_new_array());
    put_drive(drives, "root", "root.img", true);
    put_drive(drives, "scratch", "scratch.img", false);
    json_object *machine = json_put(config, "machine-config", json_object_new_object());
    json_put(machine, "vcpu_count", json_object_new_uint64(vm_cpus(limits)));
    json_put(machine, "mem_size_mib", json_object_new_uint64(vm_memory(limits)));
    json_object *vsock = json_put(config, "vsock", json_object_new_object());
    json_put(vsock, "guest_cid", json_object_new_int(3));
    json_put(vsock, "uds_path", json_new_text("vsock"));
    cleanup_free char *text = json_print(config, false);
    arena->failed |= !text;
    return arena_copy(arena, text);
}

void plan_firecracker(struct planner *outer, const struct plan *inner)
{
    struct arena *arena = outer->arena;
    const struct resolved_policy *resolved = outer->resolved;
    struct monitor *monitor = &outer->plan->monitor;
    monitor->jail = path_join(arena, resolved->vm.folder, "jail");
    monitor->jail_root =
        arena_printf(arena, "%s/%s/" JAIL_ID "/root", monitor->jail, path_name(resolved->monitor));
    monitor->jail_config = configuration(arena, &inner->limits);
    /* With version 1 and no --cgroup, the jailer leaves it in the groups that sbx made for it. */
    add_words(outer, WORDS(resolved->jailer, "--id", JAIL_ID, "--exec-file", resolved->monitor,
                           "--uid", arena_printf(arena, "%u", inner->identity.host_uid), "--gid",
                           arena_printf(arena, "%u", inner->identity.host_gid), "--chroot-base-dir",
                           monitor->jail, "--cgroup-version", "1", "--", "--no-api",
                           "--config-file", "config.json"));
}
