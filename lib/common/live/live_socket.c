/* Names, finds and guards the sockets of live sandboxes. */
#include "common/live/live_socket.h"

#include "common/base/file.h"
#include "common/base/quote.h"
#include "common/base/watch.h"
#include "common/network/sockets.h"

#include <ctype.h>
#include <sys/socket.h>
#include <sys/un.h>

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77
#endif

#define ADDRESS_PREFIX "libsandbox/%u/"
#define SOCKET_TABLE "/proc/self/net/unix"
/* A stranger who keeps connecting must not hold up the caller's loop. */
enum { STRANGERS_IN_A_TURN = 16 };

bool live_name_is_valid(const char *name)
{
    static const char plain[] = "-.0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz";
    size_t length = strspn(name, plain);
    if (name[length] || length > LIVE_NAME_MAX)
        return false;
    return isalnum((unsigned char)*name);
}

int live_name_check(const char *name, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    if (live_name_is_valid(name))
        return 0;
    return fail(err, EINVAL,
                "%s cannot be a sandbox's name (start with a letter or digit, and use at most %d "
                "of those, _, . and -)",
                quote_word(&arena, name), LIVE_NAME_MAX);
}

static socklen_t address_of(const char *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1,
                          ADDRESS_PREFIX "%.*s", geteuid(), LIVE_NAME_MAX, name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

/* The line lists a process's id in each namespace, from that of /proc inwards. */
static bool shares_pid_namespace(pid_t pid)
{
    cleanup_buf struct buf status = {0};
    char path[32];
    char line[32];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    snprintf(line, sizeof line, "\nNSpid:\t%d\n", pid);
    if (file_read(AT_FDCWD, path, &status, MIB) < 0)
        return false;
    return strstr(buf_text(&status), line) != NULL;
}

/*
 * A command may have the user's own uid, even 0. But every tier that lets it make a socket also
 * puts it in a pid namespace, which it can never leave.
 */
static bool peer_is_trusted(int socket, pid_t *pid)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return false;
    if (peer.uid != geteuid() || !shares_pid_namespace(peer.pid))
        return false;
    *pid = peer.pid;

    /* If the peer has ended, its id may be another's by now. Before Linux 6.5 that cannot be told.
     */
    cleanup_fd int process = -1;
    size = sizeof process;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERPIDFD, &process, &size) < 0)
        return errno == ENOPROTOOPT;
    return !fd_ready(process, POLLIN, 0);
}

int live_listen(const char *name)
{
    struct sockaddr_un address;
    socklen_t length = address_of(name, &address);
    return socket_listen((struct sockaddr *)&address, length);
}

int live_accept(int listener)
{
    for (int count = 0; count < STRANGERS_IN_A_TURN; count++) {
        pid_t pid;
        cleanup_fd int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (fd < 0)
            return -1;
        if (peer_is_trusted(fd, &pid))
            return fd_take(&fd);
    }
    return fail_with(EAGAIN);
}

int live_connect(const char *name, pid_t *pid, sbx_error **err)
{
    struct sockaddr_un address;
    pid_t peer;
    if (live_name_check(name, err) < 0)
        return -1;
    socklen_t length = address_of(name, &address);
    cleanup_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return fail_errno(err, "cannot make a socket to reach the sandbox %s", name);
    if (connect(fd, (struct sockaddr *)&address, length) < 0) {
        if (errno == ECONNREFUSED)
            return fail(err, ESRCH, "no live sandbox is named %s (see sbx-ctl ps)", name);
        return fail_errno(err, "cannot reach the sandbox %s", name);
    }
    if (!peer_is_trusted(fd, &peer))
        return fail(err, EPERM,
                    "the name %s is held by another user, or on the other side of a sandbox's or a "
                    "container's wall (use another name)",
                    name);
    if (pid)
        *pid = peer;
    return fd_take(&fd);
}

int live_names(struct arena *arena, strings *names, sbx_error **err)
{
    cleanup_buf struct buf table = {0};
    if (file_read(AT_FDCWD, SOCKET_TABLE, &table, 256 * MIB) < 0)
        return fail_errno(err, "cannot read " SOCKET_TABLE);
    const char *prefix = arena_printf(arena, " @" ADDRESS_PREFIX, geteuid());
    if (arena->failed)
        return fail_memory(err);
    for (const char *at = strstr(buf_text(&table), prefix); at; at = strstr(at, prefix)) {
        at += strlen(prefix);
        const char *name = arena_slice(arena, at, strcspn(at, "\n"));
        if (live_name_is_valid(name))
            strings_add_once(arena, names, name);
    }
    if (arena->failed)
        return fail_memory(err);
    strings_sort(names);
    return 0;
}
