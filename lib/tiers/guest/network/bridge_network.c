/* Passes a guest's lookups and connections on to the keeper's relay. The guest may be hostile. */
#include "tiers/guest/network/bridge_network.h"

#include "common/base/file.h"
#include "common/network/sockets.h"
#include "init/loopback.h"
#include "keeper/network/borrowed_socket.h"
#include "tiers/guest/network/caught.h"

#include <sys/resource.h>

enum { LOOKUPS_IN_A_TURN = 64 };

static int open_stream_socket(void)
{
    return socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

int bridge_network_open(struct bridge_network *network, const struct plan *plan, sbx_error **err)
{
    struct rlimit limit;
    if (!plan->keeper.serves_network)
        return 0;
    /* The monitor has started already, and keeps the caller's limit. */
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    network->resolver = loopback_reach_resolver();
    if (network->resolver < 0)
        return fail_errno(err, "cannot reach the stub resolver");
    network->listener = loopback_listen("127.0.0.1", 0);
    if (network->listener < 0)
        return fail_errno(err, "cannot open a socket for the guest's connections");
    network->plan = plan;
    return 0;
}

void bridge_network_watch(const struct bridge_network *network, struct watch *watch)
{
    if (!network->plan)
        return;
    watch_add(watch, network->resolver, POLLIN);
    link_sockets_watch(&network->sockets, watch);
}

static void pass_answers(struct bridge_network *network)
{
    char packet[LOOKUP_SIZE_MAX];
    for (int count = 0; count < LOOKUPS_IN_A_TURN; count++) {
        ssize_t size = read(network->resolver, packet, sizeof packet);
        if (size < 0)
            return;
        struct outgoing answer = {.type = LINK_LOOKUP, .data = packet, .size = (size_t)size};
        (void)channel_post(network->sockets.link, &answer);
    }
}

void bridge_network_step(struct bridge_network *network, const struct watch *watch)
{
    if (!network->plan)
        return;
    if (watch_got(watch, network->resolver))
        pass_answers(network);
    link_sockets_step(&network->sockets, watch);
}

/* Only the relay reads the packet. One that finds no room is lost, as on any network. */
static int pass_lookup(struct bridge_network *network, const struct message *message)
{
    if (message->body.length > LOOKUP_SIZE_MAX)
        return -1;
    (void)send(network->resolver, buf_text(&message->body), message->body.length, MSG_DONTWAIT);
    return 0;
}

/* Returns a socket that the keeper connects if the relay agrees, or -1. */
static int dial(struct bridge_network *network, uint32_t id, const struct endpoint *destination)
{
    struct dial request;
    if (network->dials >= LINK_SOCKETS_MAX)
        return -1;
    cleanup_fd int fd = open_stream_socket();
    if (fd < 0)
        return -1;
    memset(&request, 0, sizeof request);
    request.id = id;
    request.destination = *destination;
    struct outgoing message = {
        .type = MSG_DIAL, .data = &request, .size = sizeof request, .fds = &fd, .fd_count = 1};
    if (channel_send_blocking(network->keeper, &message) < 0)
        return -1;
    network->dials++;
    return fd_take(&fd);
}

static int connect_out(struct bridge_network *network, const struct link_open *wanted)
{
    if (network->sockets.count >= LINK_SOCKETS_MAX)
        return -1;
    int fd = dial(network, wanted->id, &(struct endpoint){wanted->address, (uint16_t)wanted->port});
    if (fd < 0)
        return -1;
    struct link_socket *socket = link_sockets_add(&network->sockets, wanted->id, fd);
    if (!socket)
        return -1;
    socket->waits = true;
    return 0;
}

static int take_open(struct bridge_network *network, const struct message *message)
{
    struct link_open wanted;
    if (!network->plan->allowed.count)
        return -1;
    if (message_value(message, &wanted, sizeof wanted) < 0)
        return -1;
    if (wanted.id == 0 || (wanted.id & OPENED_BY_HOST))
        return -1;
    if (wanted.port > UINT16_MAX || link_sockets_find(&network->sockets, wanted.id))
        return -1;
    if (connect_out(network, &wanted) < 0) {
        network->was_full = true;
        link_sockets_reset(&network->sockets, wanted.id);
    }
    return 0;
}

/* Returns the relay's end of a connection that the guest has made to a published port, or -1. */
static int make_pair(struct bridge_network *network, uint32_t id)
{
    if (network->sockets.count >= LINK_SOCKETS_MAX)
        return -1;
    cleanup_fd int own = open_stream_socket();
    if (own < 0)
        return -1;
    cleanup_fd int relays = borrowed_connect(own, network->listener);
    if (relays < 0)
        return -1;
    if (!link_sockets_add(&network->sockets, id, fd_take(&own)))
        return -1;
    return fd_take(&relays);
}

/* The id 0 finds a free slot. */
static struct awaited_port *find_awaited(struct bridge_network *network, uint32_t id)
{
    each (awaited, network->awaited)
        if (awaited->id == id)
            return awaited;
    return NULL;
}

/* LINK_OPENED or LINK_UNHEARD. */
static int take_port_answer(struct bridge_network *network, const struct message *message)
{
    cleanup_fd int stream = -1;
    uint32_t id = link_sockets_id_in(message);
    struct awaited_port *awaited = find_awaited(network, id);
    if (id == 0 || !awaited)
        return -1;
    awaited->id = 0;
    struct outgoing answer = {
        .type = MSG_CONNECT, .data = &awaited->port, .size = sizeof awaited->port, .fds = &stream};
    if (message->type == LINK_UNHEARD)
        return channel_send_blocking(network->keeper, &answer);
    stream = make_pair(network, id);
    if (stream >= 0) {
        answer.fd_count = 1;
    } else {
        network->was_full = true;
        link_sockets_reset(&network->sockets, id);
    }
    return channel_send_blocking(network->keeper, &answer);
}

int bridge_network_from_guest(struct bridge_network *network, const struct message *message)
{
    if (!network->plan)
        return -1;
    switch (message->type) {
    case LINK_LOOKUP:
        return pass_lookup(network, message);
    case LINK_OPEN:
        return take_open(network, message);
    case LINK_OPENED:
    case LINK_UNHEARD:
        return take_port_answer(network, message);
    default:
        return link_sockets_receive(&network->sockets, message);
    }
}

static int take_dial_answer(struct bridge_network *network, const struct message *message)
{
    struct dial answer;
    if (message_value(message, &answer, sizeof answer) < 0)
        return -1;
    network->dials--;
    struct link_socket *socket = link_sockets_find(&network->sockets, answer.id);
    if (!socket)
        return 0;
    if (answer.code == 0)
        link_sockets_resume(&network->sockets, socket);
    else
        link_sockets_reset(&network->sockets, answer.id);
    return 0;
}

/* The keeper asks once at a time for each published socket, which bounds the list. */
static int ask_for_port(struct bridge_network *network, const struct message *message)
{
    uint16_t port;
    if (message_value(message, &port, sizeof port) < 0)
        return -1;
    struct awaited_port *awaited = find_awaited(network, 0);
    if (!awaited)
        awaited = vec_push(&network->sockets.arena, &network->awaited);
    if (network->sockets.arena.failed)
        return fail_with(ENOMEM);
    network->last_id++;
    *awaited = (struct awaited_port){.id = network->last_id | OPENED_BY_HOST, .port = port};
    struct link_open wanted = {.id = awaited->id, .port = port};
    return channel_post(
        network->sockets.link,
        &(struct outgoing){.type = LINK_OPEN, .data = &wanted, .size = sizeof wanted});
}

int bridge_network_from_keeper(struct bridge_network *network, const struct message *message)
{
    if (message->type == MSG_DIAL)
        return take_dial_answer(network, message);
    return ask_for_port(network, message);
}

/* Libraries connect a datagram socket to these ports only to sort the addresses of a name. */
static bool only_sorts_addresses(uint16_t port)
{
    return port == 0 || port == UINT16_MAX;
}

bool bridge_network_takes_attempt(struct bridge_network *network, const struct violation *attempt)
{
    struct endpoint destination = {.port = attempt->port};
    if (!network->plan || !network->plan->allowed.count)
        return false;
    if (!equal(attempt->syscall, "connect") || !attempt->ip)
        return false;
    if (!address_parse(attempt->ip, &destination.address))
        return false;
    const host_rules *rules = &network->plan->allowed;
    if (address_is_caught(rules, &destination.address)) {
        if (port_is_caught(rules, destination.port) || only_sorts_addresses(destination.port))
            return true;
    }
    /* It has failed in the guest. The relay refuses it too, and knows the name behind an address.
     */
    cleanup_fd int unused = dial(network, 0, &destination);
    return unused >= 0;
}

void bridge_network_close(struct bridge_network *network)
{
    if (!network->plan)
        return;
    link_sockets_close(&network->sockets);
    fd_close(&network->resolver);
    fd_close(&network->listener);
    network->plan = NULL;
}
