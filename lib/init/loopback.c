/* Sockets made in the sandbox's network namespace. */
#include "init/loopback.h"

#include "common/base/proc.h"
#include "init/userns.h"

#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

static int open_socket(const char *address, uint16_t port, int type,
                       int (*use)(int, __CONST_SOCKADDR_ARG, socklen_t))
{
    struct endpoint endpoint = {.port = port};
    struct sockaddr_storage spelt;
    struct timeval patience = {.tv_usec = 200000};
    address_parse(address, &endpoint.address);
    socklen_t length = endpoint_to_socket(&endpoint, false, &spelt);
    cleanup_fd int fd = socket(spelt.ss_family, type | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0 ||
        use(fd, (struct sockaddr *)&spelt, length) < 0)
        return -1;
    return fd_take(&fd);
}

static bool hand_over_listener(struct inside *inside, const char *address)
{
    cleanup_fd int fd = open_socket(address, 0, SOCK_STREAM | SOCK_NONBLOCK, bind);
    if (fd < 0 || listen(fd, SOMAXCONN) < 0)
        return false;
    *vec_push(&inside->arena, &inside->handover) = fd_take(&fd);
    return true;
}

/* With no address but 127.0.0.1, getaddrinfo(AI_ADDRCONFIG) takes IPv4 to be absent. */
static int add_second_address(int fd)
{
    struct ifreq alias = {.ifr_name = "lo:sbx"};
    struct endpoint endpoint = {0};
    struct sockaddr_storage spelt;
    address_parse(RESOLVER_ADDRESS, &endpoint.address);
    endpoint_to_socket(&endpoint, false, &spelt);
    memcpy(&alias.ifr_addr, &spelt, sizeof alias.ifr_addr);
    return ioctl(fd, SIOCSIFADDR, &alias);
}

/* Returns a socket of the namespace. */
static int raise_loopback(void)
{
    struct ifreq lo = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    cleanup_fd int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (control >= 0 && ioctl(control, SIOCSIFFLAGS, &lo) == 0)
        return fd_take(&control);
    /* gVisor's is up from the start, and cannot be set. */
    int code = errno;
    if (control >= 0 && ioctl(control, SIOCGIFFLAGS, &lo) == 0 && (lo.ifr_flags & IFF_UP))
        return fd_take(&control);
    return errno = code, -1;
}

static int open_services(struct inside *inside, int control, sbx_error **err)
{
    int resolver = open_socket(RESOLVER_ADDRESS, 53, SOCK_DGRAM | SOCK_NONBLOCK, bind);
    if (resolver < 0)
        return fail_errno(err, "cannot start the stub resolver");
    *vec_push(&inside->arena, &inside->handover) = resolver;
    inside->ready.has_resolver = true;
    if (!inside->plan->allowed.count)
        return 0;
    if (add_second_address(control) < 0 || !hand_over_listener(inside, RESOLVER_ADDRESS))
        return fail_errno(err, "cannot open the relay's socket");
    inside->ready.has_listener4 = true;
    inside->ready.has_listener6 = hand_over_listener(inside, "::1");
    return 0;
}

/* It shares init's memory and descriptors. If it fails, init tries again, and says why. */
__attribute__((no_sanitize("address", "thread"))) static int make_network(void *argument)
{
    struct network_maker *maker = argument;
    if (unshare(CLONE_NEWNET) == 0)
        maker->socket = raise_loopback();
    return 0;
}

void network_begin(struct inside *inside, struct network_maker *maker)
{
    enum { STACK_SIZE = 32 * 1024 };
    const struct plan *plan = inside->plan;
    /* Once a process has shared its memory, each change of its oom_score_adj visits every process
     * of the host. A session's init makes two for each command. */
    char *stack = plan->host_network || plan->kernel.old_mount_api || plan->init.avoids_oom_kill
                      ? NULL
                      : malloc(STACK_SIZE);
    *maker = (struct network_maker){-1, -1};
    if (stack)
        maker->pid = process_clone(make_network, stack + STACK_SIZE,
                                   CLONE_VM | CLONE_FILES | CLONE_FS, maker);
    if (maker->pid > 0)
        process_send_away(maker->pid);
}

int network_enter(struct inside *inside, struct network_maker *maker, sbx_error **err)
{
    if (inside->plan->host_network)
        return 0;
    if (maker->pid > 0 && waitpid(maker->pid, NULL, __WALL) < 0)
        return fail_errno(err, "cannot wait for the network namespace");
    cleanup_fd int control = maker->socket;
    cleanup_fd int made = control < 0 ? -1 : ioctl(control, SIOCGSKNS);
    if (made < 0 || setns(made, CLONE_NEWNET) < 0) {
        fd_close(&control);
        if (unshare(CLONE_NEWNET) < 0 || (control = raise_loopback()) < 0) {
            error_set_errno(err, "cannot make the network namespace");
            return userns_explain(err);
        }
    }

    return open_services(inside, control, err) < 0 ? userns_explain(err) : 0;
}

int loopback_connect(uint16_t port)
{
    int fd = open_socket("127.0.0.1", port, SOCK_STREAM, connect);
    return fd >= 0 ? fd : open_socket("::1", port, SOCK_STREAM, connect);
}
