/* The QEMU tier, for the caller: QEMU's command line. */
#include "common/base/clock.h"
#include "common/base/path.h"
#include "tiers/guest/network/guest_network_plan.h"
#include "tiers/vm/cpu_features.h"
#include "tiers/vm/vm_plan.h"

#include <inttypes.h>

static int resolve(struct resolved_policy *resolved, sbx_error **err)
{
    if (!vm_resolve_monitor(resolved, "qemu-system-x86_64", "the qemu-system-x86 package", err))
        return -1;
    return vm_resolve_files(resolved, err);
}

/* A root caller's monitor has no groups, so it takes the device's. That must not be root's. */
static bool take_group_of(const struct stat *device, struct identity *identity)
{
    if (!identity->remapped || (device->st_mode & S_IWOTH))
        return true;
    if (device->st_gid == 0 || !(device->st_mode & S_IWGRP))
        return false;
    identity->host_gid = device->st_gid;
    return true;
}

/* Shows /dev/kvm to the monitor, if it will be able to use it. */
static bool offer_kvm(struct planner *outer)
{
    struct stat device;
    if (access("/dev/kvm", R_OK | W_OK) < 0)
        return false;
    /* A PVM host has /dev/kvm without the CPU's help, and boots only kernels built for that. */
    if (!cpu_has_virtualization())
        return false;
    if (stat("/dev/kvm", &device) < 0)
        return false;
    if (!take_group_of(&device, &outer->plan->identity))
        return false;
    add_mount(outer, (struct mount){.kind = MOUNT_BIND,
                                    .flags = MOUNT_DEVICE | MOUNT_NOEXEC,
                                    .source = "/dev/kvm",
                                    .target = "/dev/kvm"});
    return true;
}

#ifdef __x86_64__
struct counter_reading {
    uint64_t ticks, time;
};

/* Of a few readings, takes the one in which the counter and the clock were read closest together.
 */
static struct counter_reading read_counter(void)
{
    struct counter_reading best = {0};
    uint64_t narrowest = NEVER;
    for (int tries = 0; tries < 5; tries++) {
        uint64_t before = __builtin_ia32_rdtsc();
        uint64_t time = clock_now();
        uint64_t gap = __builtin_ia32_rdtsc() - before;
        if (gap < narrowest) {
            narrowest = gap;
            best = (struct counter_reading){before, time};
        }
    }
    return best;
}

/*
 * An emulated kernel often fails to time its time-stamp counter, and then hangs. The counter is the
 * host's own, so it is timed here and the guest is told the rate.
 */
static uint64_t counter_kilohertz(void)
{
    struct counter_reading first = read_counter();
    clock_sleep(2 * MILLISECOND);
    struct counter_reading second = read_counter();
    return (second.ticks - first.ticks) * MILLISECOND / larger(second.time - first.time, 1);
}
#else
static uint64_t counter_kilohertz(void)
{
    return 0;
}
#endif

static void add_machine(struct planner *outer, const struct limits *limits)
{
    const char *memory = arena_printf(outer->arena, "%" PRIu64, vm_memory_mib(limits));
    const char *cpus = arena_printf(outer->arena, "%" PRIu64, vm_cpus(limits));
    monitor_add_arguments(outer, WORDS("-nodefaults", "-no-user-config", "-no-reboot", "-display",
                                       "none", "-machine", "microvm,acpi=on,usb=off"));
    /*
     * The default firmware keeps its ACPI tables at the top of the memory. QEMU loads the payload
     * there too, and at some sizes it overwrites them. The guest then hangs.
     */
    monitor_add_arguments(outer, WORDS("-bios", "qboot.rom"));
    monitor_add_arguments(
        outer, WORDS("-sandbox",
                     "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"));
    monitor_add_arguments(outer, WORDS("-m", memory, "-smp", cpus));
    if (offer_kvm(outer))
        monitor_add_arguments(outer, WORDS("-accel", "kvm", "-cpu", "max"));
    else
        monitor_add_arguments(outer, WORDS("-cpu", "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt"));
    /* QEMU takes the first accelerator that works. */
    monitor_add_arguments(outer, WORDS("-accel", "tcg,tb-size=96"));
}

static void add_kernel(struct planner *outer, const struct vm_files *files)
{
    const char *command_line = arena_printf(
        outer->arena,
        VM_KERNEL_OPTIONS " reboot=t no_timer_check tsc=reliable tsc_early_khz=%" PRIu64
                          " -- " VM_LINK_SERIAL,
        counter_kilohertz());
    const char *kernel =
        monitor_show(outer, path_join(outer->arena, files->folder, "vmlinux"), "vmlinux");
    monitor_add_arguments(outer, WORDS("-append", command_line, "-kernel", kernel, "-initrd",
                                       MONITOR_FOLDER "/payload"));
}

static void add_log_and_link(struct planner *outer)
{
    const char *link = arena_printf(outer->arena, "socket,id=link,fd=%d", MONITOR_LINK_FD);
    monitor_add_arguments(
        outer, WORDS("-chardev", "file,id=log,path=/dev/stderr", "-serial", "chardev:log"));
    monitor_add_arguments(outer,
                          WORDS("-chardev", link, "-device", "virtio-serial-device,max_ports=2",
                                "-device", "virtserialport,chardev=link"));
}

static void add_drives(struct planner *outer, const struct vm_files *files)
{
    const char *root = arena_printf(
        outer->arena, "id=root,if=none,format=raw,readonly=on,file.locking=off,file=%s",
        monitor_show(outer, files->root, "root.img"));
    monitor_add_arguments(outer, WORDS("-drive", root, "-device", "virtio-blk-device,drive=root"));

    const char *scratch_fd = arena_printf(outer->arena, "fd=%d,set=1", MONITOR_SCRATCH_FD);
    const char *scratch =
        "id=scratch,if=none,format=raw,cache=unsafe,auto-read-only=off,file=/dev/fdset/1";
    monitor_add_arguments(outer, WORDS("-add-fd", scratch_fd, "-drive", scratch, "-device",
                                       "virtio-blk-device,drive=scratch"));
}

static int wrap_plan(struct planner *outer, const struct plan *inner)
{
    const struct vm_programs *programs = outer->resolved->tier_files;
    struct plan guest;
    if (vm_plan_begin(outer, inner, 0, &guest) < 0)
        return -1;
    monitor_add_arguments(outer, WORDS(programs->monitor));
    add_machine(outer, &inner->limits);
    add_kernel(outer, &programs->files);
    add_log_and_link(outer);
    add_drives(outer, &programs->files);
    return monitor_plan_end(outer, &guest);
}

const struct tier qemu_tier = {
    .runtime = "qemu",
    .name = "microvm-qemu",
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
