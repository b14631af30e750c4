/* Sockets made in the sandbox's network namespace. */
#include "inside/loopback.h"

#include <net/if.h>
#include <sys/ioctl.h>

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

int loopback_setup(struct inside *inside, sbx_error **err)
{
    struct ifreq lo = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    cleanup_fd int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (control < 0 || ioctl(control, SIOCSIFFLAGS, &lo) < 0)
        return fail_errno(err, "cannot bring up the loopback interface");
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

int loopback_connect(uint16_t port)
{
    int fd = open_socket("127.0.0.1", port, SOCK_STREAM, connect);
    return fd >= 0 ? fd : open_socket("::1", port, SOCK_STREAM, connect);
}
