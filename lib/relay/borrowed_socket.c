/* Borrows a command's sockets through pidfd_getfd. */
#include "relay/borrowed_socket.h"

#include "common/base/file.h"
#include "common/base/proc.h"

#include <sys/time.h>

int borrowed_socket(pid_t tid, int fd)
{
    cleanup_fd int process = process_open(tid);
    if (process < 0) {
        char path[32], status[1024];
        snprintf(path, sizeof path, "/proc/%d/status", tid);
        (void)file_read_short(AT_FDCWD, path, status, sizeof status);
        process = process_open((pid_t)keyed_number(status, "Tgid:"));
    }
    return (int)syscall(SYS_pidfd_getfd, process, fd, 0);
}

int socket_option(int socket, int option)
{
    int value;
    return getsockopt(socket, SOL_SOCKET, option, &value, &(socklen_t){sizeof value}) < 0 ? -1
                                                                                          : value;
}

bool socket_end(int socket, bool far, struct endpoint *endpoint)
{
    struct sockaddr_storage spelt;
    socklen_t length = sizeof spelt;
    return (far ? getpeername : getsockname)(socket, (struct sockaddr *)&spelt, &length) == 0 &&
           endpoint_from_socket(&spelt, length, endpoint);
}

int borrowed_protocol(int socket)
{
    int family = socket_option(socket, SO_DOMAIN);
    return family == AF_INET || family == AF_INET6 ? socket_option(socket, SO_PROTOCOL) : -1;
}

static void interrupt(int signal)
{
    (void)signal;
}

static void set_impatient(bool impatient)
{
    int saved = errno;
    struct timeval period = {.tv_usec = impatient ? 20000 : 0};
    if (impatient)
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
    errno = saved;
}

int borrowed_connect(int socket, const struct endpoint *endpoint)
{
    struct sockaddr_storage spelt;
    struct endpoint own;
    socklen_t length =
        endpoint_to_socket(endpoint, socket_option(socket, SO_DOMAIN) == AF_INET6, &spelt);
    set_impatient(true);
    int result = connect(socket, (struct sockaddr *)&spelt, length);
    set_impatient(false);
    if (result < 0 && errno != EINPROGRESS && errno != EINTR)
        return -1;
    return socket_end(socket, false, &own) ? own.port : -1;
}

void borrowed_close(int *socket)
{
    if (*socket < 0)
        return;
    set_impatient(true);
    fd_close(socket);
    set_impatient(false);
}
