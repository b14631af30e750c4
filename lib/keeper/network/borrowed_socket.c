/* Borrows a command's sockets through pidfd_getfd, and connects them. */
#include "keeper/network/borrowed_socket.h"

#include "common/base/file.h"
#include "common/base/proc.h"
#include "common/base/watch.h"
#include "common/network/sockets.h"

#include <sys/time.h>

#define PATIENCE (20 * MILLISECOND)

/* pidfd_open takes only the first thread of a process. */
static int open_process_of(pid_t tid)
{
    char path[32];
    char status[1024];
    int process = process_open(tid);
    if (process >= 0)
        return process;
    snprintf(path, sizeof path, "/proc/%d/status", tid);
    if (file_read_short(AT_FDCWD, path, status, sizeof status) < 0)
        return -1;
    return process_open((pid_t)keyed_number(status, "Tgid:"));
}

int borrowed_socket(pid_t tid, int fd)
{
    cleanup_fd int process = open_process_of(tid);
    if (process < 0)
        return -1;
    return (int)syscall(SYS_pidfd_getfd, process, fd, 0);
}

int borrowed_protocol(int socket)
{
    int family = socket_option(socket, SO_DOMAIN);
    if (family != AF_INET && family != AF_INET6)
        return -1;
    return socket_option(socket, SO_PROTOCOL);
}

static void interrupt(int signal)
{
    (void)signal;
}

static void set_timer(suseconds_t period)
{
    int saved = errno;
    setitimer(ITIMER_REAL, &(struct itimerval){{.tv_usec = period}, {.tv_usec = period}}, NULL);
    errno = saved;
}

static void start_interrupting(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL);
    set_timer(PATIENCE);
}

static void stop_interrupting(void)
{
    set_timer(0);
}

static int start_connecting(int socket, const struct endpoint *endpoint)
{
    struct sockaddr_storage address;
    bool ipv6 = socket_option(socket, SO_DOMAIN) == AF_INET6;
    socklen_t length = endpoint_to_socket(endpoint, ipv6, &address);
    start_interrupting();
    int result = connect(socket, (struct sockaddr *)&address, length);
    stop_interrupting();
    if (result == 0 || errno == EINPROGRESS || errno == EINTR)
        return 0;
    return -1;
}

static bool comes_from(int socket, uint16_t port)
{
    struct endpoint peer;
    return socket_peer(socket, &peer) && peer.port == port;
}

/* Commands can reach the listener too. A connection that is not the expected one is dropped. */
static int accept_from(int listener, uint16_t port)
{
    uint64_t deadline = clock_now() + PATIENCE;
    while (clock_now() < deadline) {
        cleanup_fd int accepted = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (accepted >= 0) {
            if (comes_from(accepted, port))
                return fd_take(&accepted);
            continue;
        }
        if (errno != EAGAIN)
            return -1;
        if (!fd_ready(listener, POLLIN, PATIENCE))
            return -1;
    }
    return fail_with(ETIMEDOUT);
}

int borrowed_connect(int socket, int listener)
{
    struct endpoint listening, connecting;
    if (!socket_local_end(listener, &listening))
        return -1;
    if (start_connecting(socket, &listening) < 0)
        return -1;
    if (!socket_local_end(socket, &connecting))
        return -1;
    return accept_from(listener, connecting.port);
}

void borrowed_close(int *socket)
{
    if (*socket < 0)
        return;
    start_interrupting();
    fd_close(socket);
    stop_interrupting();
}
