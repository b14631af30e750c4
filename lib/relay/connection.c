/*
 * Keeps the list of connections, and copies each open one both ways.
 *
 * Bytes are peeked, sent, and only then taken off the source. So a slow peer holds the other back
 * as it would directly, and a connection needs no buffer of its own.
 */
#include "relay/connection.h"

#include "common/network/sockets.h"
#include "relay/tell_keeper.h"

#include <netinet/tcp.h>
#include <sys/epoll.h>

enum { CHUNKS_IN_A_TURN = 8 };

struct connection *connection_new(struct relay *relay)
{
    if (relay->connection_count >= relay->connections_max)
        return NULL;
    struct connection *connection = malloc(sizeof *connection);
    if (!connection)
        return NULL;
    *connection = (struct connection){.next = relay->connections,
                                      .inside = -1,
                                      .outside = -1,
                                      .answer_by = NEVER,
                                      .retry_at = NEVER};
    relay->connections = connection;
    relay->connection_count++;
    return connection;
}

static int arm(const struct relay *relay, struct connection *connection, int socket, int operation)
{
    struct epoll_event interest = {.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET,
                                   .data.ptr = connection};
    return epoll_ctl(relay->events, operation, socket, &interest);
}

/* Other connections get their turn. Arming the socket again makes its event come again. */
static void yield(const struct relay *relay, struct connection *connection, int socket)
{
    (void)arm(relay, connection, socket, EPOLL_CTL_MOD);
}

static void set_reset_on_close(int socket, bool resets)
{
    struct linger at_once = {.l_onoff = resets, .l_linger = 0};
    if (socket >= 0)
        (void)setsockopt(socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

int connection_watch(struct relay *relay, struct connection *connection, int socket)
{
    /* The command's own socket decides whether small writes wait. */
    int on = 1;
    (void)setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    /* If the relay dies, the command must not take half an answer for a whole one. */
    if (socket == connection->inside)
        set_reset_on_close(socket, true);
    return arm(relay, connection, socket, EPOLL_CTL_ADD);
}

void connection_close(struct connection *connection)
{
    set_reset_on_close(connection->inside, false);
    fd_close(&connection->inside);
    fd_close(&connection->outside);
    buf_free(&connection->hello.passed);
    buf_free(&connection->plain.to_proxy);
    buf_free(&connection->plain.to_command);
    connection->state = CONNECTION_CLOSED;
}

void connection_reset(struct connection *connection)
{
    socket_reset(&connection->inside);
    socket_reset(&connection->outside);
    connection_close(connection);
}

void connection_end_turn(const struct relay *relay, struct connection *connection,
                         enum progress progress, bool is_over)
{
    if (progress == PROGRESS_FAILED) {
        connection_reset(connection);
    } else if (is_over) {
        connection_close(connection);
    } else if (progress == PROGRESS_MADE) {
        yield(relay, connection, connection->inside);
        yield(relay, connection, connection->outside);
    }
}

static bool has_news_to_count(const struct connection *connection)
{
    if (connection->target.kind == TARGET_PUBLISHED || connection->failed)
        return false;
    if (!connection->counted)
        return true;
    return connection->up.bytes > 0 || connection->down.bytes > 0;
}

void connection_count(struct relay *relay, struct connection *connection)
{
    if (!has_news_to_count(connection))
        return;
    struct traffic counts = {.host = connection->target.host,
                             .port = connection->target.endpoint.port,
                             .sent = connection->up.bytes,
                             .received = connection->down.bytes};
    if (!connection->counted)
        counts.connections = 1;
    traffic_add(&relay->traffic_arena, &relay->traffic, &counts);
    connection->counted = true;
    connection->up.bytes = 0;
    connection->down.bytes = 0;
}

void connections_sweep(struct relay *relay, void (*release)(struct connection *connection))
{
    struct connection **place = &relay->connections;
    while (*place) {
        struct connection *connection = *place;
        if (connection->state != CONNECTION_CLOSED) {
            place = &connection->next;
            continue;
        }
        connection_count(relay, connection);
        *place = connection->next;
        relay->connection_count--;
        release(connection);
        free(connection);
    }
}

bool connection_is_sending(const struct connection *connection)
{
    char byte;
    if (connection->state == CONNECTION_CLOSED || connection->up.ended)
        return false;
    if (connection->plain.to_proxy.length > 0 || connection->exchange)
        return true;
    return recv(connection->inside, &byte, 1, MSG_PEEK | MSG_DONTWAIT) != 0;
}

/* One direction of a connection, with its two sockets. */
struct direction {
    struct flow *flow;
    const struct flow *opposite;
    int from, to;
};

/* A command could ask a shared server for another site, over a connection to an allowed name. */
static bool needs_inspection(const struct connection *connection, const struct direction *direction)
{
    if (direction->flow != &connection->up)
        return false;
    return connection->target.kind == TARGET_NAME && !connection->inspected;
}

bool connection_inspect(struct connection *connection, const uint8_t *data, size_t size, bool ended)
{
    char other[HOST_NAME_SIZE];
    const struct target *target = &connection->target;
    enum hello verdict = hello_judge(&connection->hello, data, size, ended, target->host, other);
    if (verdict == HELLO_OTHER_HOST) {
        tell_refusal(*other ? REFUSED_OTHER_HOST : REFUSED_UNREADABLE, target, other, NULL);
        connection_reset(connection);
        return false;
    }
    connection->inspected = verdict == HELLO_FINE;
    return verdict != HELLO_INCOMPLETE;
}

static void end_flow(struct connection *connection, const struct direction *direction, bool reset)
{
    direction->flow->ended = true;
    if (reset || direction->opposite->broken)
        connection_reset(connection);
    else
        shutdown(direction->to, SHUT_WR);
}

/* The keeper only needs to know that the session is not idle. */
static void tell_port_use(struct relay *relay)
{
    if (clock_now() - relay->port_use_told_at < SECOND / 4)
        return;
    relay->port_use_told_at = clock_now();
    tell_keeper(&(struct relay_report){.type = REPORT_PORT_USED});
}

/* Returns whether there may be more to copy at once. */
static bool copy_chunk(struct relay *relay, struct connection *connection,
                       const struct direction *direction)
{
    struct flow *flow = direction->flow;
    uint8_t *chunk = (uint8_t *)relay->chunk;
    bool inspecting = needs_inspection(connection, direction);
    /* This is asked first, since more bytes could arrive between the peek and the end. */
    bool ended = inspecting && fd_ready(direction->from, POLLRDHUP, 0);
    ssize_t got = recv(direction->from, chunk, CHUNK_SIZE, MSG_PEEK | MSG_DONTWAIT);
    if (got < 0 && errno == EAGAIN)
        return false;
    if (got <= 0) {
        end_flow(connection, direction, got < 0);
        return false;
    }
    if (inspecting && !connection_inspect(connection, chunk, (size_t)got, ended))
        return false;

    ssize_t sent = send(direction->to, chunk, (size_t)got, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0) {
        /* What the broken side had already sent is still delivered, by the other flow. */
        flow->broken = errno != EAGAIN;
        flow->ended = flow->broken;
        return false;
    }
    if (needs_inspection(connection, direction))
        hello_pass(&connection->hello, chunk, (size_t)sent);
    flow->bytes += (uint64_t)sent;
    if (connection->target.kind == TARGET_PUBLISHED)
        tell_port_use(relay);
    if (recv(direction->from, chunk, (size_t)sent, MSG_TRUNC | MSG_DONTWAIT) != sent) {
        connection_reset(connection);
        return false;
    }
    return true;
}

static void copy(struct relay *relay, struct connection *connection,
                 const struct direction *direction)
{
    if (direction->flow->ended || connection->state != CONNECTION_OPEN)
        return;
    for (int count = 0; count < CHUNKS_IN_A_TURN; count++)
        if (!copy_chunk(relay, connection, direction))
            return;
    yield(relay, connection, direction->from);
}

void connection_pump(struct relay *relay, struct connection *connection)
{
    struct flow *up = &connection->up;
    struct flow *down = &connection->down;
    struct direction outward = {up, down, connection->inside, connection->outside};
    struct direction inward = {down, up, connection->outside, connection->inside};
    copy(relay, connection, &outward);
    copy(relay, connection, &inward);
    if (down->broken)
        copy(relay, connection, &outward);

    bool both_ended = up->ended && down->ended;
    if (connection->state != CONNECTION_OPEN || !both_ended)
        return;
    if (up->broken || down->broken)
        connection_reset(connection);
    else
        connection_close(connection);
}
