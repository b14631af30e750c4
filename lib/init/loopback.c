/* Makes the sandbox's network namespace, and the sockets that must be made in it. */
#include "init/loopback.h"

#include "common/base/proc.h"
#include "init/userns.h"

#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

enum { DNS_PORT = 53, ANY_PORT = 0, HELPER_STACK_SIZE = 32 * 1024 };

struct socket_address {
    struct sockaddr_storage bytes;
    socklen_t length;
};

static struct socket_address socket_address(const char *text, uint16_t port)
{
    struct endpoint endpoint = {.port = port};
    struct socket_address address;
    address_parse(text, &endpoint.address);
    address.length = endpoint_to_socket(&endpoint, false, &address.bytes);
    return address;
}

static int open_bound(const char *text, uint16_t port, int type)
{
    struct socket_address address = socket_address(text, port);
    cleanup_fd int fd = socket(address.bytes.ss_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (bind(fd, (struct sockaddr *)&address.bytes, address.length) < 0)
        return -1;
    return fd_take(&fd);
}

static int open_connected(const char *text, uint16_t port)
{
    struct socket_address address = socket_address(text, port);
    /* A command whose queue of connections is full must not hold init up for long. */
    struct timeval patience = {.tv_usec = 200000};
    cleanup_fd int fd = socket(address.bytes.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0)
        return -1;
    if (connect(fd, (struct sockaddr *)&address.bytes, address.length) < 0)
        return -1;
    return fd_take(&fd);
}

int loopback_connect(uint16_t port)
{
    int fd = open_connected("127.0.0.1", port);
    if (fd >= 0)
        return fd;
    return open_connected("::1", port);
}

int loopback_listen(const char *address, uint16_t port)
{
    cleanup_fd int fd = open_bound(address, port, SOCK_STREAM);
    if (fd < 0)
        return -1;
    if (listen(fd, SOMAXCONN) < 0)
        return -1;
    return fd_take(&fd);
}

int loopback_open_resolver(void)
{
    return open_bound(RESOLVER_ADDRESS, DNS_PORT, SOCK_DGRAM);
}

static int start_connecting(const char *text, uint16_t port, int type)
{
    struct socket_address address = socket_address(text, port);
    cleanup_fd int fd = socket(address.bytes.ss_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (connect(fd, (struct sockaddr *)&address.bytes, address.length) < 0 && errno != EINPROGRESS)
        return -1;
    return fd_take(&fd);
}

int loopback_start_connecting(const char *address, uint16_t port)
{
    return start_connecting(address, port, SOCK_STREAM);
}

int loopback_reach_resolver(void)
{
    return start_connecting(RESOLVER_ADDRESS, DNS_PORT, SOCK_DGRAM);
}

static int hand_over_listener(struct inside *inside, const char *address)
{
    int fd = loopback_listen(address, ANY_PORT);
    if (fd < 0)
        return -1;
    *vec_push(&inside->arena, &inside->handover) = fd;
    return 0;
}

/* With no address but 127.0.0.1, getaddrinfo(AI_ADDRCONFIG) takes IPv4 to be absent. */
static int add_second_address(int control)
{
    struct ifreq alias = {.ifr_name = "lo:sbx"};
    struct socket_address address = socket_address(RESOLVER_ADDRESS, ANY_PORT);
    memcpy(&alias.ifr_addr, &address.bytes, sizeof alias.ifr_addr);
    return ioctl(control, SIOCSIFADDR, &alias);
}

static int open_services(struct inside *inside, int control, sbx_error **err)
{
    int resolver = loopback_open_resolver();
    if (resolver < 0)
        return fail_errno(err, "cannot start the stub resolver");
    *vec_push(&inside->arena, &inside->handover) = resolver;
    inside->ready.has_resolver = true;
    if (!plan_may_get_hosts(inside->plan))
        return 0;
    if (add_second_address(control) < 0)
        return fail_errno(err, "cannot open the relay's socket");
    if (hand_over_listener(inside, RESOLVER_ADDRESS) < 0)
        return fail_errno(err, "cannot open the relay's socket");
    inside->ready.has_listener4 = true;
    /* A kernel may lack IPv6. */
    if (hand_over_listener(inside, "::1") == 0)
        inside->ready.has_listener6 = true;
    return 0;
}

static bool loopback_is_up(int control)
{
    struct ifreq lo = {.ifr_name = "lo"};
    if (ioctl(control, SIOCGIFFLAGS, &lo) < 0)
        return false;
    return lo.ifr_flags & IFF_UP;
}

/* Brings lo up, and returns a socket of its namespace. */
static int raise_with_socket(void)
{
    struct ifreq lo = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    cleanup_fd int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (control < 0)
        return -1;
    if (ioctl(control, SIOCSIFFLAGS, &lo) == 0)
        return fd_take(&control);
    int code = errno;
    /* Under gVisor it is up from the start, and cannot be set. */
    if (loopback_is_up(control))
        return fd_take(&control);
    return fail_with(code);
}

int loopback_raise(void)
{
    cleanup_fd int control = raise_with_socket();
    if (control < 0)
        return -1;
    return 0;
}

/* Moves the process into a new network namespace with lo up, and returns a socket of it. */
static int make_namespace(void)
{
    if (unshare(CLONE_NEWNET) < 0)
        return -1;
    return raise_with_socket();
}

/* It shares init's memory and descriptors. If it fails, init tries again itself, and says why. */
__attribute__((no_sanitize("address", "thread"))) static int helper_main(void *argument)
{
    struct network_maker *maker = argument;
    maker->socket = make_namespace();
    return 0;
}

static bool can_use_helper(const struct plan *plan)
{
    if (plan->host_network || plan->kernel.old_mount_api)
        return false;
    /*
     * Once a process has shared its memory, each change of its oom_score_adj visits every process
     * of the host. An init that avoids the OOM killer makes two changes for each command.
     */
    return !plan->init.avoids_oom_kill;
}

void network_begin(struct inside *inside, struct network_maker *maker)
{
    *maker = (struct network_maker){.pid = -1, .socket = -1};
    if (!can_use_helper(inside->plan))
        return;
    char *stack = malloc(HELPER_STACK_SIZE);
    if (!stack)
        return;
    maker->pid = process_clone(helper_main, stack + HELPER_STACK_SIZE,
                               CLONE_VM | CLONE_FILES | CLONE_FS, maker);
    if (maker->pid > 0)
        process_send_away(maker->pid);
}

/* Enters the namespace of the helper's socket, and returns that socket. */
static int join_helper(struct network_maker *maker)
{
    cleanup_fd int control = fd_take(&maker->socket);
    if (control < 0)
        return -1;
    cleanup_fd int network = ioctl(control, SIOCGSKNS);
    if (network < 0)
        return -1;
    if (setns(network, CLONE_NEWNET) < 0)
        return -1;
    return fd_take(&control);
}

int network_enter(struct inside *inside, struct network_maker *maker, sbx_error **err)
{
    if (inside->plan->host_network)
        return 0;
    if (maker->pid > 0 && waitpid(maker->pid, NULL, __WALL) < 0)
        return fail_errno(err, "cannot wait for the network namespace");
    cleanup_fd int control = join_helper(maker);
    if (control < 0)
        control = make_namespace();
    if (control < 0) {
        error_set_errno(err, "cannot make the network namespace");
        return userns_explain(&inside->plan->identity, err);
    }
    if (open_services(inside, control, err) < 0)
        return userns_explain(&inside->plan->identity, err);
    return 0;
}
