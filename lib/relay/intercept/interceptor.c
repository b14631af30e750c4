/* Takes a connection through its stages: TLS, requests, a WebSocket, and its end. */
#include "relay/intercept/exchange.h"

#include "relay/connection.h"
#include "relay/interceptor.h"
#include "relay/tell_keeper.h"

#include <sys/socket.h>

enum { STEPS_IN_A_TURN = 64, TLS_HANDSHAKE_RECORD = 0x16 };

static struct exchange *exchange_new(struct relay *relay, const struct connection *connection)
{
    const struct interception *settings = relay->interceptor->settings;
    struct exchange *exchange = calloc(1, sizeof *exchange);
    if (!exchange)
        return NULL;
    exchange->interceptor = relay->interceptor;
    exchange->target = &connection->target;
    exchange->far = target_far_end(&connection->target);
    exchange->has_rules = request_rules_name(&settings->rules, &exchange->far);
    exchange->has_secrets = secrets_are_for(&settings->secrets, &exchange->far);
    exchange->command.socket = connection->inside;
    exchange->server.socket = connection->outside;
    request_reset(&exchange->request);
    response_reset(&exchange->response);
    return exchange;
}

/* Parsing the roots takes longer than all the rest of a sandbox's start, so it waits until now. */
static int load_roots(struct interceptor *interceptor)
{
    if (interceptor->roots)
        return 0;
    const char *pem = interceptor->settings->roots;
    gnutls_datum_t text = {(unsigned char *)pem, (unsigned)strlen(pem)};
    if (tls_library.gnutls_certificate_allocate_credentials(&interceptor->roots) < 0)
        return -1;
    /* With no root, no server passes, and that is said for each. */
    (void)tls_library.gnutls_certificate_set_x509_trust_mem(interceptor->roots, &text,
                                                            GNUTLS_X509_FMT_PEM);
    return 0;
}

static int begin_tls(struct exchange *exchange)
{
    struct interceptor *interceptor = exchange->interceptor;
    exchange->certificate = authority_issue(&interceptor->authority, &exchange->far);
    if (!exchange->certificate || load_roots(interceptor) < 0)
        return -1;
    if (side_begin_as_server(&exchange->command, exchange->certificate) < 0)
        return -1;
    return side_begin_as_client(&exchange->server, interceptor->roots, exchange->target->host,
                                exchange->checks);
}

static enum progress choose_protocol(struct exchange *exchange)
{
    uint8_t first = 0;
    ssize_t got = recv(exchange->command.socket, &first, 1, MSG_PEEK | MSG_DONTWAIT);
    if (got < 0 && errno == EAGAIN)
        return PROGRESS_WAITS;
    exchange->stage = EXCHANGE_HTTP;
    if (first != TLS_HANDSHAKE_RECORD)
        return PROGRESS_MADE;
    exchange->stage = EXCHANGE_HANDSHAKE;
    return begin_tls(exchange) < 0 ? PROGRESS_FAILED : PROGRESS_MADE;
}

static bool has_named_other_host(const struct exchange *exchange, char other[HOST_NAME_SIZE])
{
    char named[HOST_NAME_SIZE + 1];
    size_t length = sizeof named;
    unsigned type = 0;
    if (tls_library.gnutls_server_name_get(exchange->command.tls, named, &length, &type, 0) < 0)
        return false;
    if (!name_normalize(named, length, other))
        snprintf(other, HOST_NAME_SIZE, "?");
    return !equal(other, exchange->target->host);
}

static enum progress shake_hands(struct exchange *exchange)
{
    char other[HOST_NAME_SIZE];
    bool has_moved = side_shake_hands(&exchange->server);
    if (side_shake_hands(&exchange->command))
        has_moved = true;
    if (exchange->command.is_shaking_hands)
        return has_moved ? PROGRESS_MADE : PROGRESS_WAITS;
    if (has_named_other_host(exchange, other)) {
        tell_refusal(REFUSED_OTHER_HOST, exchange->target, other, NULL);
        return PROGRESS_FAILED;
    }
    if (exchange->command.handshake_error) {
        tell_proxy_trouble(TROUBLE_NOT_TRUSTED, exchange->target, 0);
        return PROGRESS_FAILED;
    }
    if (exchange->server.is_shaking_hands)
        return has_moved ? PROGRESS_MADE : PROGRESS_WAITS;
    exchange->stage = EXCHANGE_HTTP;
    return PROGRESS_MADE;
}

/* A server may answer before it has the whole request, which is then still passed on. */
static bool begin_next_request(struct exchange *exchange)
{
    if (!exchange->response.is_done)
        return false;
    if (exchange->response.closes) {
        exchange->stage = EXCHANGE_CLOSING;
        return true;
    }
    if (exchange->request.progress != REQUEST_SENT)
        return false;
    request_reset(&exchange->request);
    response_reset(&exchange->response);
    return true;
}

/* Each part is taken as soon as it is there, so that a head and a short body leave together. */
static bool serve_http(struct exchange *exchange)
{
    bool has_moved = false;
    while (exchange->stage == EXCHANGE_HTTP && request_step(exchange))
        has_moved = true;
    if (side_send(&exchange->server))
        has_moved = true;
    for (int count = 0; count < STEPS_IN_A_TURN && exchange->stage == EXCHANGE_HTTP; count++) {
        if (!begin_next_request(exchange) && !response_step(exchange))
            break;
        has_moved = true;
    }
    return has_moved;
}

static bool copy_input(struct side *from, struct side *to)
{
    if (!from->input.size || side_is_full(to))
        return false;
    buf_add(&to->output, from->input.data, from->input.size);
    from->input.size = 0;
    return true;
}

static bool pass_frames_down(struct exchange *exchange)
{
    struct side *server = &exchange->server;
    if (!server->input.size && server->has_ended) {
        exchange->stage = server->was_cut ? EXCHANGE_CUTTING : EXCHANGE_CLOSING;
        return true;
    }
    if (!exchange->has_secrets)
        return copy_input(server, &exchange->command);
    if (!server->input.size || side_is_full(&exchange->command))
        return false;
    if (frames_scrub(&exchange->frames, &exchange->interceptor->scrub, &server->input,
                     &exchange->command.output) < 0)
        answer_with_trouble(exchange, TROUBLE_UNREADABLE_REPLY);
    return true;
}

static bool serve_websocket(struct exchange *exchange)
{
    bool has_moved = side_receive(&exchange->server);
    if (pass_frames_down(exchange))
        has_moved = true;
    if (copy_input(&exchange->command, &exchange->server))
        has_moved = true;
    return has_moved;
}

/* Closing with input unread would be a reset, and the command might then miss its answer. */
static bool wind_down(struct exchange *exchange)
{
    bool had_input = exchange->command.input.size > 0;
    exchange->command.input.size = 0;
    side_finish(&exchange->command);
    side_finish(&exchange->server);
    return had_input;
}

static bool serve(struct exchange *exchange)
{
    if (exchange->stage == EXCHANGE_HTTP)
        return serve_http(exchange);
    if (exchange->stage == EXCHANGE_WEBSOCKET)
        return serve_websocket(exchange);
    if (exchange->stage == EXCHANGE_CLOSING)
        return wind_down(exchange);
    return false;
}

/* A command that has ended its side may still wait for the response, as it could directly. */
static bool pass_end_of_input(struct exchange *exchange)
{
    const struct side *command = &exchange->command;
    if (!command->has_ended || command->input.size)
        return false;
    side_finish(&exchange->server);
    if (exchange->stage != EXCHANGE_HTTP || exchange->request.progress >= REQUEST_FLOWING)
        return false;
    exchange->stage = EXCHANGE_CLOSING;
    return true;
}

static enum progress step(struct exchange *exchange)
{
    struct side *command = &exchange->command;
    if (exchange->stage == EXCHANGE_NEW)
        return choose_protocol(exchange);
    if (exchange->stage == EXCHANGE_HANDSHAKE)
        return shake_hands(exchange);
    bool has_moved = side_receive(command);
    if (serve(exchange))
        has_moved = true;
    if (command->output.failed || exchange->server.output.failed)
        return PROGRESS_FAILED;
    if (side_send(&exchange->server))
        has_moved = true;
    if (side_send(command))
        has_moved = true;
    if (pass_end_of_input(exchange))
        has_moved = true;
    if (command->is_broken || command->was_cut)
        return PROGRESS_FAILED;
    if (exchange->stage == EXCHANGE_CUTTING && side_is_flushed(command))
        return PROGRESS_FAILED;
    return has_moved ? PROGRESS_MADE : PROGRESS_WAITS;
}

static void take_counts(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    connection->up.bytes += exchange->server.sent;
    connection->down.bytes += exchange->server.received;
    exchange->server.sent = 0;
    exchange->server.received = 0;
    connection->up.ended = exchange->server.is_finished || exchange->server.is_broken;
}

void interceptor_pump(struct relay *relay, struct connection *connection)
{
    enum progress progress = PROGRESS_MADE;
    if (!connection->exchange)
        connection->exchange = exchange_new(relay, connection);
    struct exchange *exchange = connection->exchange;
    if (!exchange) {
        connection_reset(connection);
        return;
    }
    for (int count = 0; count < STEPS_IN_A_TURN && progress == PROGRESS_MADE; count++)
        progress = step(exchange);
    take_counts(connection);
    bool is_over = exchange->command.is_finished && exchange->command.has_ended;
    connection_end_turn(relay, connection, progress, is_over);
}

void interceptor_release(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    if (!exchange)
        return;
    side_free(&exchange->command);
    side_free(&exchange->server);
    if (exchange->certificate)
        tls_library.gnutls_certificate_free_credentials(exchange->certificate);
    /* After a reset they hold no memory. */
    request_reset(&exchange->request);
    response_reset(&exchange->response);
    frames_free(&exchange->frames);
    free(exchange);
    connection->exchange = NULL;
}
