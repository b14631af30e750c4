/* From a bare guest kernel to a system in which a keeper can work. */
#include "tiers/guest/server/boot.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/host/landlock.h"

#include <linux/capability.h>
#include <linux/random.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <linux/vm_sockets.h>

enum { AGENT_UID = 65533, DEVICE_WAITS = 2000 };

static int mount_on(const char *source, const char *target, const char *type, unsigned long flags,
                    const char *options)
{
    (void)mkdir(target, 0755);
    return mount(source, target, type, flags, options);
}

static int load_modules(const char *folder)
{
    cleanup_arena struct arena arena = {0};
    strings names = {0};
    if (dir_names(&arena, AT_FDCWD, folder, &names) < 0)
        return -1;
    /* Which module needs which differs between kernels. One that comes too early goes to the end.
     */
    for (size_t i = 0, most = names.count * names.count; i < names.count; i++) {
        const char *name = names.items[i];
        cleanup_fd int module = open(path_join(&arena, folder, name), O_RDONLY | O_CLOEXEC);
        if (module >= 0 && syscall(SYS_finit_module, module, "", 0) == 0)
            continue;
        if (errno != ENOENT || names.count > most)
            return -1;
        *vec_push(&arena, &names) = name;
    }
    return 0;
}

/* The initramfs cannot be left with pivot_root, so a tmpfs takes its place first. */
static int make_system(void)
{
    if (mount_on("tmpfs", "/system", "tmpfs", 0, "mode=755") < 0 || unlink("/init") < 0 ||
        chdir("/system") < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 ||
        mount_on("devtmpfs", "/dev", "devtmpfs", 0, NULL) < 0 ||
        mount_on("proc", "/proc", "proc", 0, NULL) < 0 || make_folders("/sys/fs", 0755) < 0 ||
        mount_on("cgroup2", "/sys/fs/cgroup", "cgroup2", 0, NULL) < 0)
        return -1;
    return file_printf(AT_FDCWD, "/sys/fs/cgroup/cgroup.subtree_control", "+memory +pids +cpu");
}

/* The monitors number the drives differently. The root is the one that is read-only. */
static int mount_drives(void)
{
    for (const char *const *drive = WORDS("/dev/vda", "/dev/vdb"); *drive; drive++) {
        cleanup_fd int device = open(*drive, O_RDONLY | O_CLOEXEC);
        int read_only = 0;
        if (device < 0 || ioctl(device, BLKROGET, &read_only) < 0 ||
            mount_on(*drive, read_only ? "/root" : "/scratch", "ext4", read_only ? MS_RDONLY : 0,
                     read_only ? NULL : "noinit_itable") < 0)
            return -1;
    }
    return 0;
}

static int find_port(void)
{
    cleanup_dir DIR *devices = dir_open(AT_FDCWD, "/dev");
    each_entry (entry, devices)
        if (after(entry->d_name, "vport"))
            return openat(dirfd(devices), entry->d_name, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    return -1;
}

/* The port appears, and then learns that the host is there, a moment after its driver has loaded.
 */
static int open_port(void)
{
    struct pollfd port = {.fd = -1, .events = POLLOUT};
    for (int waits = 0; waits < DEVICE_WAITS; waits++, clock_sleep(5 * MILLISECOND)) {
        if (port.fd < 0)
            port.fd = find_port();
        if (port.fd >= 0 && poll(&port, 1, 0) >= 0 && !(port.revents & POLLHUP))
            return port.fd;
    }
    return errno = ENODEV, -1;
}

static int accept_host(void)
{
    struct sockaddr_vm address = {
        .svm_family = AF_VSOCK, .svm_cid = VMADDR_CID_ANY, .svm_port = GUEST_VSOCK_PORT};
    cleanup_fd int listener = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, 1) < 0)
        return -1;
    return accept4(listener, NULL, NULL, SOCK_CLOEXEC);
}

int boot_vm(const char *kind, sbx_error **err)
{
    if (load_modules("common") < 0 || load_modules(kind) < 0)
        return fail_errno(err, "cannot load the kernel's modules");
    if (make_system() < 0 || mount_drives() < 0)
        return fail_errno(err, "cannot mount the drives");
    int link = equal(kind, "port") ? open_port() : accept_host();
    return link < 0 ? fail_errno(err, "cannot reach the host") : link;
}

int boot_vm_finish(const struct link_hello *hello, struct arena *arena, struct plan *plan,
                   sbx_error **err)
{
    struct {
        int bits, size;
        char bytes[sizeof hello->seed];
    } entropy = {256, sizeof entropy.bytes};
    struct timespec time, booted;
    memcpy(entropy.bytes, hello->seed, sizeof entropy.bytes);
    cleanup_fd int random = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
    /* The greeting was sent when the monitor started. */
    clock_gettime(CLOCK_MONOTONIC, &booted);
    time = (struct timespec){hello->time.tv_sec + booted.tv_sec + 1, hello->time.tv_nsec};
    if (ioctl(random, RNDADDENTROPY, &entropy) < 0 || clock_settime(CLOCK_REALTIME, &time) < 0)
        return fail_errno(err, "cannot take the host's entropy and time");
    /* Each copy is mounted before it arrives. */
    each (mount, plan->mounts)
        if (mount->source && after(mount->source, "/scratch/") &&
            (mount->flags & MOUNT_IS_FOLDER ? mkdir(mount->source, 0700)
                                            : mknod(mount->source, S_IFREG | 0600, 0)) < 0 &&
            errno != EEXIST)
            return fail_errno(err, "cannot make %s", mount->source);
    plan->landlock_abi = landlock_abi();
    if (plan_add_root(arena, plan, "/root", err) < 0)
        return -1;
    /* Nothing else can touch this root, so it needs no more care than the host's own. */
    each (mount, plan->mounts)
        if (mount->flags & MOUNT_SYSTEM)
            mount->flags &= ~(unsigned)MOUNT_CALLERS;
    plan_sort_mounts(plan);
    return arena->failed ? fail_memory(err) : 0;
}

/* Commands are gVisor's uid 0. As somebody else, the guest server and its keeper are beyond their
 * signals.
 */
int boot_gvisor(sbx_error **err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct powers[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &header, powers) < 0 || prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) < 0 ||
        setresuid(AGENT_UID, AGENT_UID, AGENT_UID) < 0 ||
        syscall(SYS_capset, &header, powers) < 0 || prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0)
        return fail_errno(err, "cannot leave uid 0");
    int link = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, KEEPER_CHANNEL_FD + 1);
    return link < 0 || dup2(STDERR_FILENO, STDIN_FILENO) < 0
               ? fail_errno(err, "cannot take the link")
               : link;
}
