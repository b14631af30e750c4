/* Passes the commands' lookups and connections to the host, and connects to published ports. */
#include "tiers/guest/server/server_network.h"

#include "common/base/file.h"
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

static bool is_first_with_its_port(const host_rules *rules, size_t index, uint16_t port)
{
    host_rules earlier = *rules;
    earlier.count = index;
    return !port_is_caught(&earlier, port);
}

static int open_listeners(struct server_network *network, sbx_error **err)
{
    const host_rules *rules = &network->rules;
    for (size_t i = 0; i < rules->count; i++) {
        uint16_t ports[] = {rules->items[i].port, 0};
        if (ports[0] == 0) {
            ports[0] = HTTP_PORT;
            ports[1] = HTTPS_PORT;
        }
        for (size_t k = 0; k < COUNT(ports) && ports[k] != 0; k++)
            if (is_first_with_its_port(rules, i, ports[k]) && listen_on(network, ports[k], err) < 0)
                return -1;
    }
    return 0;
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
    return open_listeners(network, err);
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

static int connect_to_port(struct server_network *network, const struct link_open *wanted)
{
    cleanup_fd int fd = loopback_connect((uint16_t)wanted->port);
    if (fd < 0)
        return -1;
    if (fd_set_nonblocking(fd) < 0)
        return -1;
    if (!link_sockets_add(&network->sockets, wanted->id, fd_take(&fd)))
        return -1;
    return 0;
}

static int take_open(struct server_network *network, const struct message *message)
{
    struct link_open wanted;
    if (message_value(message, &wanted, sizeof wanted) < 0)
        return -1;
    if (connect_to_port(network, &wanted) == 0)
        link_sockets_tell(&network->sockets, LINK_OPENED, wanted.id);
    else
        link_sockets_tell(&network->sockets, LINK_UNHEARD, wanted.id);
    return 0;
}

int server_network_receive(struct server_network *network, const struct message *message)
{
    if (message->type == LINK_LOOKUP)
        return pass_answer(network, message);
    if (message->type == LINK_OPEN)
        return take_open(network, message);
    return link_sockets_receive(&network->sockets, message);
}
