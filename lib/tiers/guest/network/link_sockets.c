/* Copies between sockets and the link. A sender spends credit, which the receiver gives back. */
#include "tiers/guest/network/link_sockets.h"

#include "common/base/file.h"
#include "common/network/sockets.h"

#include <netinet/tcp.h>

/* The backlog is below the tunnel's, so that the commands' own streams go first. */
enum { CHUNK = 32 * 1024, WINDOW = 2 * CHUNK, LINK_BACKLOG = 4 * CHUNK };

/* What follows it in LINK_BYTES is the data. */
struct socket_header {
    uint32_t id;
    uint32_t credit;
};

static struct link_socket *find_slot(const struct link_sockets *sockets, uint32_t id)
{
    each (socket, sockets->slots)
        if (socket->id == id)
            return socket;
    return NULL;
}

struct link_socket *link_sockets_find(const struct link_sockets *sockets, uint32_t id)
{
    if (id == 0)
        return NULL;
    return find_slot(sockets, id);
}

struct link_socket *link_sockets_add(struct link_sockets *sockets, uint32_t id, int fd)
{
    struct link_socket *socket = find_slot(sockets, 0);
    if (!socket)
        socket = vec_push(&sockets->arena, &sockets->slots);
    if (sockets->arena.failed) {
        socket_reset(&fd);
        return NULL;
    }
    /* The sockets at the two far ends decide whether small writes wait. */
    int on = 1;
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    *socket = (struct link_socket){.id = id, .fd = fd, .credit = WINDOW};
    sockets->count++;
    return socket;
}

static void post_header(struct link_sockets *sockets, uint32_t type, struct socket_header header)
{
    (void)channel_post(sockets->link,
                       &(struct outgoing){.type = type, .data = &header, .size = sizeof header});
}

void link_sockets_tell(struct link_sockets *sockets, uint32_t type, uint32_t id)
{
    post_header(sockets, type, (struct socket_header){.id = id});
}

uint32_t link_sockets_id_in(const struct message *message)
{
    struct socket_header header = {0};
    if (message->body.length >= sizeof header)
        memcpy(&header, message->body.data, sizeof header);
    return header.id;
}

static void release(struct link_sockets *sockets, struct link_socket *socket)
{
    fd_close(&socket->fd);
    buf_free(&socket->held);
    socket->id = 0;
    sockets->count--;
}

static void reset_here(struct link_sockets *sockets, struct link_socket *socket)
{
    socket_reset(&socket->fd);
    release(sockets, socket);
}

void link_sockets_reset(struct link_sockets *sockets, uint32_t id)
{
    struct link_socket *socket = link_sockets_find(sockets, id);
    link_sockets_tell(sockets, LINK_RESET, id);
    if (socket)
        reset_here(sockets, socket);
}

static void release_if_over(struct link_sockets *sockets, struct link_socket *socket)
{
    if (!socket->read_all)
        return;
    if (socket->is_broken)
        link_sockets_reset(sockets, socket->id);
    else if (socket->wrote_all)
        release(sockets, socket);
}

static void send_some(struct link_sockets *sockets, struct link_socket *socket)
{
    struct {
        struct socket_header header;
        char data[CHUNK];
    } packet;
    ssize_t got = read(socket->fd, packet.data, smaller(sizeof packet.data, socket->credit));
    if (got < 0 && fd_error_is_temporary(errno))
        return;
    if (got <= 0) {
        socket->read_all = true;
        if (got < 0)
            socket->is_broken = true;
        if (!socket->is_broken)
            link_sockets_tell(sockets, LINK_SHUT, socket->id);
        release_if_over(sockets, socket);
        return;
    }
    packet.header = (struct socket_header){.id = socket->id};
    socket->credit -= (uint32_t)got;
    (void)channel_post(sockets->link,
                       &(struct outgoing){.type = LINK_BYTES,
                                          .data = &packet,
                                          .size = sizeof packet.header + (size_t)got});
}

/* Returns how much of what is held is gone. A broken socket drops it all. */
static size_t write_held(struct link_socket *socket)
{
    if (socket->is_broken || !socket->held.length)
        return socket->held.length;
    ssize_t wrote = write(socket->fd, socket->held.data, socket->held.length);
    if (wrote >= 0)
        return (size_t)wrote;
    if (fd_error_is_temporary(errno))
        return 0;
    socket->is_broken = true;
    /* After any other failure, the end of what can be read might never come. */
    if (errno != EPIPE && errno != ECONNRESET)
        socket->read_all = true;
    return socket->held.length;
}

static void deliver(struct link_sockets *sockets, struct link_socket *socket)
{
    if (socket->waits)
        return;
    size_t done = write_held(socket);
    if (done) {
        buf_drop(&socket->held, done);
        post_header(sockets, LINK_WINDOW, (struct socket_header){socket->id, (uint32_t)done});
    }
    bool is_last = socket->peer_done && !socket->held.length;
    if (is_last && !socket->wrote_all) {
        (void)shutdown(socket->fd, SHUT_WR);
        socket->wrote_all = true;
    }
    release_if_over(sockets, socket);
}

void link_sockets_resume(struct link_sockets *sockets, struct link_socket *socket)
{
    socket->waits = false;
    deliver(sockets, socket);
}

static bool may_send(const struct link_sockets *sockets, const struct link_socket *socket)
{
    if (socket->read_all || socket->credit == 0)
        return false;
    return sockets->link->out.length < LINK_BACKLOG;
}

void link_sockets_watch(const struct link_sockets *sockets, struct watch *watch)
{
    each (socket, sockets->slots) {
        short events = 0;
        if (!socket->id || socket->waits)
            continue;
        if (may_send(sockets, socket))
            events |= POLLIN;
        if (socket->held.length)
            events |= POLLOUT;
        /* Even with no events asked for, poll tells of a reset that follows a half-close. */
        if (events || socket->read_all)
            watch_add(watch, socket->fd, events);
    }
}

/* Returns whether it had its turn to send. */
static bool step_socket(struct link_sockets *sockets, struct link_socket *socket, short events)
{
    if (socket->read_all && (events & (POLLERR | POLLHUP)))
        socket->is_broken = true;
    deliver(sockets, socket);
    if (!socket->id || !may_send(sockets, socket))
        return false;
    send_some(sockets, socket);
    return true;
}

void link_sockets_step(struct link_sockets *sockets, const struct watch *watch)
{
    size_t first = sockets->first;
    for (size_t i = 0; i < sockets->slots.count; i++) {
        size_t index = (first + i) % sockets->slots.count;
        struct link_socket *socket = &sockets->slots.items[index];
        if (!socket->id || socket->waits)
            continue;
        short events = watch_got(watch, socket->fd);
        if (events && step_socket(sockets, socket, events))
            sockets->first = index + 1;
    }
}

/* A peer cannot give back more credit than was spent. */
static int take_credit(struct link_socket *socket, uint32_t credit)
{
    if (credit > WINDOW - socket->credit)
        return -1;
    socket->credit += credit;
    return 0;
}

/* A peer that ignores the window must not make this end hold more and more. */
static int take_bytes(struct link_socket *socket, const char *data, size_t size)
{
    if (socket->peer_done || socket->held.length + size > WINDOW)
        return -1;
    buf_add(&socket->held, data, size);
    if (socket->held.failed)
        return -1;
    return 0;
}

int link_sockets_receive(struct link_sockets *sockets, const struct message *message)
{
    struct socket_header header;
    if (message->body.length < sizeof header)
        return -1;
    memcpy(&header, message->body.data, sizeof header);
    size_t size = message->body.length - sizeof header;
    /* What was on its way when a connection ended is dropped. */
    struct link_socket *socket = link_sockets_find(sockets, header.id);
    if (!socket)
        return 0;
    if (message->type == LINK_WINDOW)
        return take_credit(socket, header.credit);
    if (message->type == LINK_RESET) {
        reset_here(sockets, socket);
        return 0;
    }
    if (message->type == LINK_SHUT)
        socket->peer_done = true;
    else if (take_bytes(socket, message->body.data + sizeof header, size) < 0)
        return -1;
    deliver(sockets, socket);
    return 0;
}

bool link_sockets_delivered(const struct link_sockets *sockets)
{
    each (socket, sockets->slots)
        if (socket->id && !socket->wrote_all)
            return false;
    return true;
}

void link_sockets_close(struct link_sockets *sockets)
{
    each (socket, sockets->slots)
        if (socket->id)
            reset_here(sockets, socket);
    arena_free(&sockets->arena);
    *sockets = (struct link_sockets){.link = sockets->link};
}
