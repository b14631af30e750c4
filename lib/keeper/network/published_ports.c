/*
 * Accepts the clients of published ports.
 *
 * Other sandboxes may share a published socket. So a client is accepted only once something inside
 * is known to listen for it, and is turned away only when no sandbox has taken it for a second.
 */
#include "keeper/network/published_ports.h"

#include "common/network/sockets.h"

#define RETRY_INTERVAL (25 * MILLISECOND)
enum { RETRIES = 40 };

void published_watch(const struct network *network, struct watch *watch)
{
    bool sandbox_is_ready = network->resolver >= 0;
    each (listener, network->published) {
        if (listener->retry_at)
            watch_until(watch, listener->retry_at);
        else if (sandbox_is_ready && !listener->asking)
            watch_add(watch, listener->socket, POLLIN);
    }
}

static bool client_waits(struct published_listener *listener, const struct watch *watch)
{
    if (!listener->retry_at || clock_now() < listener->retry_at)
        return watch_got(watch, listener->socket) != 0;
    listener->retry_at = 0;
    if (fd_ready(listener->socket, POLLIN, 0))
        return true;
    listener->failures = 0;
    return false;
}

static int accept_client(struct published_listener *listener)
{
    listener->failures = 0;
    return accept4(listener->socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

static void retry_or_turn_away(struct published_listener *listener)
{
    listener->failures++;
    if (listener->failures < RETRIES) {
        listener->retry_at = clock_now() + RETRY_INTERVAL;
        return;
    }
    int client = accept_client(listener);
    socket_reset(&client);
}

void published_step(struct network *network, const struct watch *watch)
{
    each (listener, network->published) {
        if (!client_waits(listener, watch) || listener->asking)
            continue;
        if (network->state == NETWORK_LOST) {
            retry_or_turn_away(listener);
            continue;
        }
        listener->asking = true;
        network->hooks->wants_inside(network->context, listener->port);
    }
}

int published_accept(struct network *network, uint16_t port, bool reached_inside)
{
    each (listener, network->published) {
        if (!listener->asking || listener->port != port)
            continue;
        listener->asking = false;
        if (reached_inside)
            return accept_client(listener);
        retry_or_turn_away(listener);
        return -1;
    }
    return -1;
}

void published_close(struct network *network)
{
    each (listener, network->published)
        fd_close(&listener->socket);
    network->published.count = 0;
}
