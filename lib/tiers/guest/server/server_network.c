/* Passes the commands' lookups and connections to the host, and the host's answers back. */
#include "tiers/guest/server/server_network.h"

#include "common/network/sockets.h"
#include "init/loopback.h"
#include "tiers/guest/network/caught.h"
#include "tiers/guest/server/local_ranges.h"

/* With this much queued on the link, lookups and new connections wait in their sockets. */
#define LINK_BACKLOG MIB
enum { TAKEN_IN_A_TURN = 64 };

static int listen_on(struct server_network *network, uint16_t port, sbx_error **err)
{
    int listener = loopback_listen("::", port);
    if (listener < 0 && errno == EAFNOSUPPORT)
        listener = loopback_listen("0.0.0.0", port);
    if (listener < 0)
        return fail_errno(err, "cannot listen on port %u for --allow-host", port);
    *vec_push(&network->sockets.arena, &network->listeners) = listener;
    if (network->sockets.arena.failed)
        return fail_memory(err);
    return 0;
}

/* The rules before the one at `index` have their listeners already. */
static int listen_once(struct server_network *network, size_t index, uint16_t port, sbx_error **err)
{
    host_rules earlier = network->rules;
    earlier.count = index;
    if (port_is_caught(&earlier, port))
        return 0;
    return listen_on(network, port, err);
}

static int listen_for_rule(struct server_network *network, size_t index, sbx_error **err)
{
    uint16_t port = network->rules.items[index].port;
    if (port != 0)
        return listen_once(network, index, port, err);
    if (listen_once(network, index, HTTP_PORT, err) < 0)
        return -1;
    return listen_once(network, index, HTTPS_PORT, err);
}

int server_network_open(struct server_network *network, struct plan *plan, sbx_error **err)
{
    if (!plan->allowed.count && !plan->published.count)
        return 0;
    network->rules = plan->allowed;
    plan->allowed = (host_rules){0};
    plan->published.count = 0;
    if (loopback_raise() < 0)
        return fail_errno(err, "cannot bring the loopback up");
    network->resolver = loopback_open_resolver();
    if (network->resolver < 0)
        return fail_errno(err, "cannot start the stub resolver");
    if (!network->rules.count)
        return 0;
    if (local_ranges_add(&network->rules, err) < 0)
        return -1;
    for (size_t i = 0; i < network->rules.count; i++)
        if (listen_for_rule(network, i, err) < 0)
            return -1;
    return 0;
}

static bool link_has_room(const struct server_network *network)
{
    return network->sockets.link->out.length < LINK_BACKLOG;
}

/* One more than the host takes, so that it is the host that turns one away and says so. */
static bool may_accept(const struct server_network *network)
{
    return network->sockets.count <= LINK_SOCKETS_MAX && link_has_room(network);
}

void server_network_watch(const struct server_network *network, struct watch *watch)
{
    if (link_has_room(network))
        watch_add(watch, network->resolver, POLLIN);
    if (may_accept(network))
        each (listener, network->listeners)
            watch_add(watch, *listener, POLLIN);
    link_sockets_watch(&network->sockets, watch);
    port_connects_watch(&network->connects, watch);
}

/* All queries reach the relay from one socket, so each gets an id that no other has. */
static void pass_queries(struct server_network *network)
{
    char packet[LOOKUP_SIZE_MAX];
    for (int count = 0; count < TAKEN_IN_A_TURN; count++) {
        struct asker asker = {0};
        socklen_t length = sizeof asker.address;
        ssize_t size = recvfrom(network->resolver, packet, sizeof packet, 0,
                                (struct sockaddr *)&asker.address, &length);
        if (size < 0)
            return;
        if ((size_t)size < sizeof asker.own_id)
            continue;
        network->last_query++;
        asker.link_id = network->last_query;
        memcpy(&asker.own_id, packet, sizeof asker.own_id);
        memcpy(packet, &asker.link_id, sizeof asker.link_id);
        network->askers[asker.link_id % ASKERS_MAX] = asker;
        struct outgoing query = {.type = LINK_LOOKUP, .data = packet, .size = (size_t)size};
        (void)channel_post(network->sockets.link, &query);
    }
}

static int pass_answer(struct server_network *network, const struct message *message)
{
    char packet[LOOKUP_SIZE_MAX];
    uint16_t id;
    size_t size = message->body.length;
    if (size < sizeof id || size > sizeof packet)
        return 0;
    memcpy(packet, message->body.data, size);
    memcpy(&id, packet, sizeof id);
    const struct asker *asker = &network->askers[id % ASKERS_MAX];
    if (asker->link_id != id)
        return 0;
    memcpy(packet, &asker->own_id, sizeof asker->own_id);
    (void)sendto(network->resolver, packet, size, 0, (const struct sockaddr *)&asker->address,
                 sizeof asker->address);
    return 0;
}

/* A listener takes its port on the guest's own localhost too, which no rule need have listed. */
static bool is_for_the_host(const struct server_network *network, const struct endpoint *wanted)
{
    if (!address_is_local(&wanted->address))
        return true;
    return rules_allow_localhost(&network->rules, wanted->port);
}

static uint32_t next_id(struct server_network *network)
{
    do
        network->last_id = network->last_id % (OPENED_BY_HOST - 1) + 1;
    while (link_sockets_find(&network->sockets, network->last_id));
    return network->last_id;
}

/* Takes `fd`. Its own address is the one that the command connected to. */
static void pass_connection(struct server_network *network, int fd)
{
    struct endpoint destination;
    if (!socket_local_end(fd, &destination) || !is_for_the_host(network, &destination)) {
        socket_reset(&fd);
        return;
    }
    struct link_open wanted = {next_id(network), destination.address, destination.port};
    if (!link_sockets_add(&network->sockets, wanted.id, fd))
        return;
    (void)channel_post(
        network->sockets.link,
        &(struct outgoing){.type = LINK_OPEN, .data = &wanted, .size = sizeof wanted});
}

static void accept_from(struct server_network *network, int listener, size_t most)
{
    for (size_t count = 0; count < most && may_accept(network); count++) {
        int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0)
            return;
        pass_connection(network, fd);
    }
}

void server_network_step(struct server_network *network, const struct watch *watch)
{
    link_sockets_step(&network->sockets, watch);
    port_connects_step(&network->connects, &network->sockets, watch);
    if (watch_got(watch, network->resolver))
        pass_queries(network);
    each (listener, network->listeners)
        if (watch_got(watch, *listener))
            accept_from(network, *listener, TAKEN_IN_A_TURN);
}

void server_network_catch_up(struct server_network *network)
{
    if (network->resolver >= 0)
        pass_queries(network);
    each (listener, network->listeners)
        accept_from(network, *listener, LINK_SOCKETS_MAX);
}

int server_network_receive(struct server_network *network, const struct message *message)
{
    if (message->type == LINK_LOOKUP)
        return pass_answer(network, message);
    if (message->type == LINK_OPEN)
        return port_connects_add(&network->connects, &network->sockets, message);
    return link_sockets_receive(&network->sockets, message);
}
