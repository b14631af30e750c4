/* The VM tiers, in the guest: from a bare kernel to a system in which a native sandbox can start.
 */
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/host/landlock.h"
#include "tiers/guest/guest_kernel.h"
#include "tiers/native/native.h"
#include "tiers/vm/vm.h"

#include <linux/random.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/socket.h>
#include <termios.h>

#include <linux/vm_sockets.h>

#define PORT_WAIT (5 * MILLISECOND)
enum { PORT_WAITS_MAX = 2000 };
/*
 * From Linux 6.17, a vsock packet of nearly 32 KiB or more lies in several buffers. Firecracker
 * before 1.14 can pass a part of such a packet on twice.
 */
#define VSOCK_WRITE_MAX (16 * KIB)

static int load_module(const char *path)
{
    cleanup_fd int module = open(path, O_RDONLY | O_CLOEXEC);
    if (module < 0)
        return -1;
    return (int)syscall(SYS_finit_module, module, "", 0);
}

/* Which module needs which differs between kernels. One that comes too early goes to the end. */
static int load_modules(const char *folder)
{
    cleanup_arena struct arena arena = {0};
    strings names = {0};
    if (dir_names(&arena, AT_FDCWD, folder, &names) < 0)
        return -1;
    size_t attempts_max = names.count * names.count;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if (load_module(path_join(&arena, folder, name)) == 0)
            continue;
        if (errno != ENOENT || names.count > attempts_max)
            return -1;
        *vec_push(&arena, &names) = name;
    }
    return 0;
}

static int mount_on(const char *source, const char *target, const char *type, unsigned long flags,
                    const char *options)
{
    (void)mkdir(target, 0755);
    return mount(source, target, type, flags, options);
}

/* Init could not leave the initramfs with pivot_root, so a tmpfs takes its place first. */
static int leave_initramfs(void)
{
    if (mount_on("tmpfs", "/system", "tmpfs", 0, "mode=755") < 0)
        return -1;
    if (unlink("/init") < 0)
        return -1;
    if (chdir("/system") < 0)
        return -1;
    if (mount(".", "/", NULL, MS_MOVE, NULL) < 0)
        return -1;
    return chroot(".");
}

static int mount_kernel_files(void)
{
    if (mount_on("devtmpfs", "/dev", "devtmpfs", 0, NULL) < 0)
        return -1;
    if (mount_on("proc", "/proc", "proc", 0, NULL) < 0)
        return -1;
    if (make_folders("/sys/fs", 0755) < 0)
        return -1;
    if (mount_on("cgroup2", "/sys/fs/cgroup", "cgroup2", 0, NULL) < 0)
        return -1;
    return file_printf(AT_FDCWD, "/sys/fs/cgroup/cgroup.subtree_control", "+memory +pids +cpu");
}

/* The monitors number the drives differently. The root is the one that is read-only. */
static int mount_drive(const char *path)
{
    int read_only = 0;
    cleanup_fd int device = open(path, O_RDONLY | O_CLOEXEC);
    if (device < 0)
        return -1;
    if (ioctl(device, BLKROGET, &read_only) < 0)
        return -1;
    if (read_only)
        return mount_on(path, "/root", "ext4", MS_RDONLY, NULL);
    return mount_on(path, "/scratch", "ext4", 0, "noinit_itable");
}

static int make_system(void)
{
    if (leave_initramfs() < 0)
        return -1;
    if (mount_kernel_files() < 0)
        return -1;
    if (mount_drive("/dev/vda") < 0)
        return -1;
    return mount_drive("/dev/vdb");
}

static int find_port(void)
{
    cleanup_dir DIR *devices = dir_open(AT_FDCWD, "/dev");
    each_entry (entry, devices)
        if (after(entry->d_name, "vport"))
            return openat(dirfd(devices), entry->d_name, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    return -1;
}

static bool host_is_there(int port)
{
    struct pollfd state = {.fd = port, .events = POLLOUT};
    if (poll(&state, 1, 0) < 0)
        return false;
    return !(state.revents & POLLHUP);
}

/* The port appears, and then learns of the host, a moment after its driver has loaded. */
static int open_port(void)
{
    int port = -1;
    for (int waits = 0; waits < PORT_WAITS_MAX; waits++) {
        if (port < 0)
            port = find_port();
        if (port >= 0 && host_is_there(port))
            return port;
        clock_sleep(PORT_WAIT);
    }
    return fail_with(ENODEV);
}

static int accept_host(void)
{
    struct sockaddr_vm address = {
        .svm_family = AF_VSOCK, .svm_cid = VMADDR_CID_ANY, .svm_port = VM_VSOCK_PORT};
    cleanup_fd int listener = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0)
        return -1;
    if (bind(listener, (struct sockaddr *)&address, sizeof address) < 0)
        return -1;
    if (listen(listener, 1) < 0)
        return -1;
    return accept4(listener, NULL, NULL, SOCK_CLOEXEC);
}

static int boot(const char *link_modules, int (*open_link)(void), sbx_error **err)
{
    if (load_modules("common") < 0)
        return fail_errno(err, "cannot load the kernel's modules");
    if (load_modules(link_modules) < 0)
        return fail_errno(err, "cannot load the kernel's modules");
    if (make_system() < 0)
        return fail_errno(err, "cannot mount the drives");
    int link = open_link();
    if (link < 0)
        return fail_errno(err, "cannot reach the host");
    return link;
}

static int boot_with_serial_link(sbx_error **err)
{
    return boot(VM_LINK_SERIAL, open_port, err);
}

static int boot_with_vsock_link(sbx_error **err)
{
    return boot(VM_LINK_VSOCK, accept_host, err);
}

static int take_entropy(const struct link_hello *hello)
{
    struct {
        int bits, size;
        char bytes[sizeof hello->seed];
    } entropy = {256, sizeof entropy.bytes};
    memcpy(entropy.bytes, hello->seed, sizeof entropy.bytes);
    cleanup_fd int random = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
    if (random < 0)
        return -1;
    return ioctl(random, RNDADDENTROPY, &entropy);
}

/*
 * The host read its clock after the guest had asked. With the whole wait added, the guest is never
 * behind, so make finds no file from the future.
 */
static int take_time(const struct link_hello *hello)
{
    struct timespec time = clock_span(hello->time + (clock_now() - hello->asked_at));
    return clock_settime(CLOCK_REALTIME, &time);
}

static int make_empty_copy(const struct mount *mount)
{
    if (mount->flags & MOUNT_IS_FOLDER)
        return mkdir(mount->source, 0700);
    return mknod(mount->source, S_IFREG | 0600, 0);
}

/* Each copy is mounted before its content arrives. */
static int make_empty_copies(const struct plan *plan, sbx_error **err)
{
    each (mount, plan->mounts) {
        if (!mount->source || !after(mount->source, "/scratch/"))
            continue;
        if (make_empty_copy(mount) < 0 && errno != EEXIST)
            return fail_errno(err, "cannot make %s", mount->source);
    }
    return 0;
}

static int add_own_root(struct arena *arena, struct plan *plan, sbx_error **err)
{
    if (plan_add_root(arena, plan, "/root", err) < 0)
        return -1;
    /* Nothing else can touch this root, so it needs no more care than the host's own. */
    each (mount, plan->mounts)
        if (mount->flags & MOUNT_SYSTEM)
            mount->flags &= ~(unsigned)MOUNT_CALLERS;
    plan_sort_mounts(plan);
    if (arena->failed)
        return fail_memory(err);
    return 0;
}

static int complete_plan(const struct link_hello *hello, struct arena *arena, struct plan *plan,
                         sbx_error **err)
{
    if (take_entropy(hello) < 0)
        return fail_errno(err, "cannot take the host's entropy");
    if (take_time(hello) < 0)
        return fail_errno(err, "cannot take the host's time");
    if (make_empty_copies(plan, err) < 0)
        return -1;
    /* Init does this only for a network of its own: a server may take port 80. */
    if (plan->host_network &&
        file_printf(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0") < 0)
        return fail_errno(err, "cannot open the low ports to commands");
    plan->landlock_abi = landlock_abi();
    return add_own_root(arena, plan, err);
}

/* If process 1 just ended, the kernel's panic would push its last words out of the log. */
static void shut_down(void)
{
    if (tcdrain(STDERR_FILENO) == 0)
        reboot(RB_AUTOBOOT);
}

static const struct tier_ops *find_tier(const struct plan *plan)
{
    (void)plan;
    return &native_ops;
}

const struct guest_kernel qemu_guest = {
    .argument = VM_LINK_SERIAL,
    .boot = boot_with_serial_link,
    .complete_plan = complete_plan,
    .shut_down = shut_down,
    .find_tier = find_tier,
};

const struct guest_kernel firecracker_guest = {
    .argument = VM_LINK_VSOCK,
    .write_max = VSOCK_WRITE_MAX,
    .boot = boot_with_vsock_link,
    .complete_plan = complete_plan,
    .shut_down = shut_down,
    .find_tier = find_tier,
};
