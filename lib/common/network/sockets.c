/* Questions about a socket, and ways to end one. */
#include "common/network/sockets.h"

int socket_option(int socket, int option)
{
    int value;
    socklen_t length = sizeof value;
    if (getsockopt(socket, SOL_SOCKET, option, &value, &length) < 0)
        return -1;
    return value;
}

bool socket_local_end(int socket, struct endpoint *endpoint)
{
    struct sockaddr_storage address;
    socklen_t length = sizeof address;
    if (getsockname(socket, (struct sockaddr *)&address, &length) < 0)
        return false;
    return endpoint_from_socket(&address, length, endpoint);
}

bool socket_peer(int socket, struct endpoint *endpoint)
{
    struct sockaddr_storage address;
    socklen_t length = sizeof address;
    if (getpeername(socket, (struct sockaddr *)&address, &length) < 0)
        return false;
    return endpoint_from_socket(&address, length, endpoint);
}

bool socket_is_connected(int socket)
{
    struct endpoint peer;
    return socket_peer(socket, &peer);
}

void socket_reset(int *socket)
{
    struct linger at_once = {.l_onoff = 1, .l_linger = 0};
    if (*socket < 0)
        return;
    (void)setsockopt(*socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    fd_close(socket);
}

int socket_listen(const struct sockaddr *address, socklen_t length)
{
    cleanup_fd int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0)
        return -1;
    if (bind(fd, address, length) < 0)
        return -1;
    if (listen(fd, SOMAXCONN) < 0)
        return -1;
    return fd_take(&fd);
}
