/*
 * Holds a command's connect while the relay judges and dials its destination. On a yes, the
 * command's own socket is connected over the sandbox's loopback, and the relay gets the other end.
 */
#include "keeper/network/waiting_connects.h"

#include "common/network/sockets.h"
#include "keeper/network/borrowed_socket.h"

/*
 * The call waits for the far end, so that a refusal has its proper errno. But the thread of a
 * non-blocking socket has other work: after a moment its call succeeds, and a failure is a reset.
 */
#define BLOCKING_WAIT (3 * SECOND)
#define NONBLOCKING_WAIT (20 * MILLISECOND)
/* Only a stuck relay takes this long. */
#define ANSWER_DEADLINE (10 * SECOND)

struct waiting_connect {
    struct waiting_connect *next;
    uint64_t id;
    struct network_call call;
    int socket; /* Borrowed. */
    struct endpoint destination;
    bool may_ask;
    uint64_t deadline;
};

static uint64_t patience_of(int socket)
{
    if (fcntl(socket, F_GETFL) & O_NONBLOCK)
        return NONBLOCKING_WAIT;
    return BLOCKING_WAIT;
}

static void send_destination(struct network *network, struct waiting_connect *waiting)
{
    /* The padding is sent too, and must not carry the keeper's stack to the relay. */
    struct relay_destination order;
    memset(&order, 0, sizeof order);
    order.id = waiting->id;
    order.patience = patience_of(waiting->socket);
    order.run = waiting->call.run;
    order.may_ask = waiting->may_ask;
    order.endpoint = waiting->destination;
    waiting->deadline = clock_now() + ANSWER_DEADLINE;
    network->has_connections = true;
    relay_process_order(
        &network->relay,
        &(struct outgoing){.type = RELAY_CONNECT, .data = &order, .size = sizeof order});
}

void connects_add(struct network *network, int *socket, const struct endpoint *destination,
                  struct network_call call)
{
    struct waiting_connect *waiting = NULL;
    if (network->connect_count < RELAY_CONNECTIONS_MAX)
        waiting = malloc(sizeof *waiting);
    if (!waiting) {
        network->hooks->answered(network->context, call, ENOBUFS);
        return;
    }
    network->last_connect_id++;
    *waiting = (struct waiting_connect){.next = network->connects,
                                        .id = network->last_connect_id,
                                        .call = call,
                                        .socket = fd_take(socket),
                                        .destination = *destination,
                                        .may_ask = network->plan->ask_timeout > 0};
    network->connects = waiting;
    network->connect_count++;
    send_destination(network, waiting);
}

/* *result is NULL if no connect has this id. */
static struct waiting_connect **find(struct network *network, uint64_t id)
{
    struct waiting_connect **place = &network->connects;
    while (*place && (*place)->id != id)
        place = &(*place)->next;
    return place;
}

void connects_take_question(struct network *network, const struct relay_question *question)
{
    struct waiting_connect *waiting = *find(network, question->id);
    if (!waiting || !waiting->may_ask)
        return;
    waiting->may_ask = false;
    waiting->deadline = NEVER;
    network->hooks->asks(network->context, waiting->id, waiting->call, question->host,
                         waiting->destination.port);
}

void connects_resume(struct network *network, uint64_t id)
{
    struct waiting_connect *waiting = *find(network, id);
    if (waiting)
        send_destination(network, waiting);
}

/* Answers the call at *place, and takes it off the list. */
static void finish(struct network *network, struct waiting_connect **place, int code)
{
    cleanup_free struct waiting_connect *waiting = *place;
    *place = waiting->next;
    network->connect_count--;
    borrowed_close(&waiting->socket);
    network->hooks->answered(network->context, waiting->call, code);
}

/* With a `stream` of -1, the relay gives the connection up. */
static void send_stream(struct network *network, uint64_t id, int stream)
{
    struct outgoing order = {.type = RELAY_STREAM, .data = &id, .size = sizeof id, .fds = &stream};
    if (stream >= 0)
        order.fd_count = 1;
    relay_process_order(&network->relay, &order);
}

static int listener_for(const struct network *network, const struct waiting_connect *waiting)
{
    bool to_ipv4 = address_is_ipv4(&waiting->destination.address);
    if (!to_ipv4 && socket_option(waiting->socket, SO_DOMAIN) == AF_INET6)
        return network->listener6;
    return network->listener4;
}

/* Returns the call's errno, or 0. */
static int let_through(struct network *network, const struct waiting_connect *waiting)
{
    int listener = listener_for(network, waiting);
    /* The relay can set SO_LINGER on its copy, which would make closing this one block. */
    cleanup_borrowed int stream = borrowed_connect(waiting->socket, listener);
    int code = 0;
    if (listener < 0)
        code = ENETUNREACH;
    else if (stream < 0)
        code = errno;
    send_stream(network, waiting->id, stream);
    return code;
}

void connects_take_answer(struct network *network, const struct relay_answer *answer)
{
    struct waiting_connect **place = find(network, answer->id);
    if (!*place)
        return;
    if (answer->code == ANSWER_NOT_LISTED)
        finish(network, place, CALL_CONTINUES);
    else if (answer->code != 0)
        finish(network, place, answer->code);
    else
        finish(network, place, let_through(network, *place));
}

void connects_watch(const struct network *network, struct watch *watch)
{
    for (const struct waiting_connect *one = network->connects; one; one = one->next)
        watch_until(watch, one->deadline);
}

void connects_expire(struct network *network)
{
    struct waiting_connect **place = &network->connects;
    while (*place) {
        if (clock_now() < (*place)->deadline) {
            place = &(*place)->next;
            continue;
        }
        send_stream(network, (*place)->id, -1);
        finish(network, place, ETIMEDOUT);
    }
}

void connects_fail_all(struct network *network)
{
    while (network->connects)
        finish(network, &network->connects, ENETUNREACH);
}
