/* Connects to published ports. It never waits, since a command need not accept. */
#include "tiers/guest/server/port_connects.h"

#include "common/network/sockets.h"
#include "init/loopback.h"

/* The keeper asks again, so a command whose queue of connections is full gets more tries. */
#define PATIENCE (200 * MILLISECOND)

static void finish(struct port_connect *attempt, struct link_sockets *sockets, uint32_t answer)
{
    link_sockets_tell(sockets, answer, attempt->id);
    attempt->id = 0;
}

static void try_next_address(struct port_connect *attempt, struct link_sockets *sockets)
{
    static const char *const addresses[] = {"127.0.0.1", "::1"};
    fd_close(&attempt->fd);
    attempt->deadline = clock_now() + PATIENCE;
    while (attempt->tried < COUNT(addresses)) {
        attempt->fd = loopback_start_connecting(addresses[attempt->tried], attempt->port);
        attempt->tried++;
        if (attempt->fd >= 0)
            return;
    }
    finish(attempt, sockets, LINK_UNHEARD);
}

static struct port_connect *find_free_slot(port_connects *connects)
{
    each (attempt, *connects)
        if (!attempt->id)
            return attempt;
    return NULL;
}

int port_connects_add(port_connects *connects, struct link_sockets *sockets,
                      const struct message *message)
{
    struct link_open wanted;
    if (message_value(message, &wanted, sizeof wanted) < 0)
        return -1;
    struct port_connect *attempt = find_free_slot(connects);
    if (!attempt)
        attempt = vec_push(&sockets->arena, connects);
    if (sockets->arena.failed)
        return -1;
    *attempt = (struct port_connect){.id = wanted.id, .port = (uint16_t)wanted.port, .fd = -1};
    try_next_address(attempt, sockets);
    return 0;
}

void port_connects_watch(const port_connects *connects, struct watch *watch)
{
    each (attempt, *connects) {
        if (!attempt->id)
            continue;
        watch_add(watch, attempt->fd, POLLOUT);
        watch_until(watch, attempt->deadline);
    }
}

static void conclude(struct port_connect *attempt, struct link_sockets *sockets)
{
    if (!socket_is_connected(attempt->fd))
        try_next_address(attempt, sockets);
    else if (link_sockets_add(sockets, attempt->id, fd_take(&attempt->fd)))
        finish(attempt, sockets, LINK_OPENED);
    else
        finish(attempt, sockets, LINK_UNHEARD);
}

void port_connects_step(port_connects *connects, struct link_sockets *sockets,
                        const struct watch *watch)
{
    each (attempt, *connects) {
        if (!attempt->id)
            continue;
        if (watch_got(watch, attempt->fd) || clock_now() >= attempt->deadline)
            conclude(attempt, sockets);
    }
}
