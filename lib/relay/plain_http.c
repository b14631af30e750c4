/* Moves the bytes of a request and its reply through their translators, a chunk at a time. */
#include "relay/plain_http.h"

#include "relay/connection.h"
#include "relay/tell_keeper.h"

/* A client of another protocol may be waiting for its server to speak first. */
#define FIRST_BYTE_WAIT (2 * SECOND)

enum { STEPS_IN_A_TURN = 16 };

bool plain_http_is_worth_trying(const struct target *target, unsigned status)
{
    if (target->endpoint.port == HTTPS_PORT)
        return false;
    return status == HTTP_FORBIDDEN || status == HTTP_METHOD_NOT_ALLOWED;
}

void plain_http_begin(const struct relay *relay, struct connection *connection, unsigned status)
{
    const struct target *target = &connection->target;
    connection->plain = (struct plain_http){
        .tunnel_status = status,
        .request = {.proxy = &relay->proxy, .host = target->host, .port = target->endpoint.port},
        .reply = {.has_password = relay->proxy.credentials != NULL}};
}

/* The command has sent what only a tunnel could carry. */
static enum progress fail_for_lack_of_tunnel(struct connection *connection)
{
    tell_proxy_trouble(PROXY_REFUSED_TUNNEL, &connection->target, connection->plain.tunnel_status);
    connection->failed = connection->plain.request.stage == REQUEST_HEAD;
    return PROGRESS_FAILED;
}

static enum progress progress_from_errno(void)
{
    if (errno == EAGAIN)
        return PROGRESS_WAITS;
    return PROGRESS_FAILED;
}

static enum progress send_held(int socket, struct buf *held)
{
    if (held->failed)
        return PROGRESS_FAILED;
    ssize_t sent = send(socket, held->data, held->length, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0)
        return progress_from_errno();
    buf_drop(held, (size_t)sent);
    return PROGRESS_MADE;
}

/* Takes bytes that were peeked and translated off their socket. */
static enum progress consume(struct relay *relay, int socket, struct flow *flow, ssize_t size)
{
    if (recv(socket, relay->chunk, (size_t)size, MSG_TRUNC | MSG_DONTWAIT) != size)
        return PROGRESS_FAILED;
    flow->bytes += (uint64_t)size;
    return PROGRESS_MADE;
}

/* A proxy may reply and close before it has the whole request. That reply is still delivered. */
static enum progress send_request(struct connection *connection)
{
    struct plain_http *plain = &connection->plain;
    enum progress progress = send_held(connection->outside, &plain->to_proxy);
    if (progress != PROGRESS_FAILED || plain->to_proxy.failed)
        return progress;
    buf_free(&plain->to_proxy);
    plain->request.stage = REQUEST_DONE;
    return PROGRESS_MADE;
}

static enum progress translate_request(struct relay *relay, struct connection *connection,
                                       size_t size, bool ended)
{
    struct plain_http *plain = &connection->plain;
    connection->retry_at = NEVER;
    bool names_host =
        plain->request.stage == REQUEST_HEAD && connection->target.kind == TARGET_NAME;
    if (names_host && !connection_inspect(connection, (uint8_t *)relay->chunk, size, ended))
        return PROGRESS_WAITS;
    ssize_t taken = request_translate(&plain->request, relay->chunk, size, &plain->to_proxy);
    if (taken < 0)
        return fail_for_lack_of_tunnel(connection);
    if (taken == 0)
        return ended ? PROGRESS_FAILED : PROGRESS_WAITS;
    return consume(relay, connection->inside, &connection->up, taken);
}

static enum progress step_request(struct relay *relay, struct connection *connection)
{
    const struct plain_http *plain = &connection->plain;
    if (plain->to_proxy.length > 0 || plain->to_proxy.failed)
        return send_request(connection);
    if (connection->up.ended)
        return PROGRESS_WAITS;
    /* This is asked first, since more bytes could arrive between the peek and the end. */
    bool ended = fd_ready(connection->inside, POLLRDHUP, 0);
    ssize_t got = recv(connection->inside, relay->chunk, CHUNK_SIZE, MSG_PEEK | MSG_DONTWAIT);
    if (got < 0)
        return progress_from_errno();
    if (got > 0)
        return translate_request(relay, connection, (size_t)got, ended);
    connection->up.ended = true;
    if (plain->request.stage != REQUEST_DONE)
        return PROGRESS_FAILED;
    return PROGRESS_MADE;
}

static enum progress end_reply(struct connection *connection)
{
    if (connection->plain.reply.stage == REPLY_HEAD) {
        tell_proxy_trouble(PROXY_SILENT, &connection->target, 0);
        return PROGRESS_FAILED;
    }
    connection->down.ended = true;
    shutdown(connection->inside, SHUT_WR);
    return PROGRESS_MADE;
}

static enum progress translate_reply(struct relay *relay, struct connection *connection,
                                     size_t size, bool ended)
{
    struct plain_reply *reply = &connection->plain.reply;
    bool was_in_head = reply->stage == REPLY_HEAD;
    ssize_t taken = reply_translate(reply, relay->chunk, size, &connection->plain.to_command);
    if (taken == 0 && !ended)
        return PROGRESS_WAITS;
    if (taken <= 0)
        return end_reply(connection);
    bool is_refusal = reply->status == HTTP_FORBIDDEN || reply->status == HTTP_PROXY_LOGIN_NEEDED;
    if (was_in_head && is_refusal)
        tell_proxy_trouble(PROXY_REFUSED_REQUEST, &connection->target, reply->status);
    return consume(relay, connection->outside, &connection->down, taken);
}

static enum progress step_reply(struct relay *relay, struct connection *connection)
{
    struct plain_http *plain = &connection->plain;
    if (plain->to_command.length > 0 || plain->to_command.failed)
        return send_held(connection->inside, &plain->to_command);
    if (connection->down.ended)
        return PROGRESS_WAITS;
    if (plain->reply.stage == REPLY_DONE)
        return end_reply(connection);
    bool ended = fd_ready(connection->outside, POLLRDHUP, 0);
    ssize_t got = recv(connection->outside, relay->chunk, CHUNK_SIZE, MSG_PEEK | MSG_DONTWAIT);
    if (got < 0)
        return progress_from_errno();
    if (got == 0)
        return end_reply(connection);
    return translate_reply(relay, connection, (size_t)got, ended);
}

static enum progress step_both(struct relay *relay, struct connection *connection)
{
    enum progress request = step_request(relay, connection);
    if (request == PROGRESS_FAILED || connection->state != CONNECTION_OPEN)
        return PROGRESS_FAILED;
    enum progress reply = step_reply(relay, connection);
    if (reply != PROGRESS_WAITS)
        return reply;
    if (clock_now() >= connection->retry_at)
        return fail_for_lack_of_tunnel(connection);
    return request;
}

void plain_http_pump(struct relay *relay, struct connection *connection)
{
    enum progress progress = PROGRESS_MADE;
    if (!connection->plain.has_stream && connection->target.endpoint.port != HTTP_PORT)
        connection->retry_at = clock_now() + FIRST_BYTE_WAIT;
    connection->plain.has_stream = true;
    for (int count = 0; count < STEPS_IN_A_TURN && progress == PROGRESS_MADE; count++)
        progress = step_both(relay, connection);
    bool is_over = connection->up.ended && connection->down.ended;
    connection_end_turn(relay, connection, progress, is_over);
}
