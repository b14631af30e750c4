/* Takes a request from the command to the server, if the rules allow it. */
#include "common/base/units.h"
#include "common/network/request_words.h"
#include "relay/intercept/exchange.h"
#include "relay/intercept/push_commands.h"

/* Enough for the names of some ten thousand refs. */
#define HELD_PUSH_MAX MIB

/* Takes ":PORT" off the end of a Host field. Returns false if it is not the connection's port. */
static bool cut_port(char *host, uint16_t port)
{
    char *colon = strrchr(host, ':');
    uint64_t number = 0;
    if (!colon || strchr(colon, ']'))
        return true;
    *colon = '\0';
    return parse_count(colon + 1, UINT16_MAX, &number) && number == port;
}

/* `named` gets the host in the Host field, or "?". */
static bool names_own_host(const struct exchange *exchange, char named[HOST_NAME_SIZE])
{
    const char *field = NULL;
    char host[HOST_NAME_SIZE + sizeof ":65535"];
    struct address address;
    (void)message_field(&exchange->request.reader, "Host", &field);
    snprintf(named, HOST_NAME_SIZE, "?");
    if (strlen(field) >= sizeof host)
        return false;
    snprintf(host, sizeof host, "%s", field);
    if (!cut_port(host, exchange->far.endpoint.port))
        return false;
    char *bare = host;
    if (*host == '[' && ends_with(host, "]")) {
        bare++;
        bare[strlen(bare) - 1] = '\0';
    }
    if (address_parse(bare, &address)) {
        address_format(&address, named);
        if (exchange->target->kind == TARGET_LOCALHOST)
            return address_is_local(&address);
    } else if (!name_normalize(host, strlen(host), named)) {
        snprintf(named, HOST_NAME_SIZE, "?");
    }
    return equal(named, exchange->target->host);
}

static void let_flow(struct exchange *exchange)
{
    exchange->request.progress = REQUEST_FLOWING;
    exchange->response.reader.answers_head = exchange->request.reader.parser.method == HTTP_HEAD;
    tell_request(exchange);
}

/* The server cannot be asked whether it wants the body, since it must not see the head yet. */
static void hold_push(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    const char *value = NULL;
    size_t codings = message_field(&request->reader, "Content-Encoding", &value);
    enum coding coding = coding_named(value);
    if (codings > 1 || coding == CODING_UNKNOWN) {
        answer_with_refusal(exchange, REQUEST_PUSH_UNREADABLE);
        return;
    }
    request->push.is_packed = coding != CODING_NONE;
    request->progress = REQUEST_HELD;
    request_head_write(exchange, false, &request->push.request);
    if (message_field(&request->reader, "Expect", &value))
        buf_puts(&exchange->command.output, "HTTP/1.1 100 Continue\r\n\r\n");
}

static void take_head(struct exchange *exchange)
{
    char named[HOST_NAME_SIZE];
    int server_error = exchange->server.handshake_error;
    enum request_verdict verdict = request_head_judge(exchange);
    if (verdict != REQUEST_ALLOWED && verdict != REQUEST_NEEDS_REFS) {
        answer_with_refusal(exchange, verdict);
    } else if (!names_own_host(exchange, named)) {
        answer_other_host(exchange, named);
    } else if (server_error == GNUTLS_E_CERTIFICATE_VERIFICATION_ERROR) {
        answer_with_trouble(exchange, TROUBLE_BAD_CERTIFICATE);
    } else if (server_error) {
        answer_with_trouble(exchange, TROUBLE_NO_TLS);
    } else if (verdict == REQUEST_NEEDS_REFS) {
        hold_push(exchange);
    } else {
        request_head_write(exchange, true, &exchange->server.output);
        let_flow(exchange);
    }
}

static int add_unpacked(struct held_push *push, struct slice piece)
{
    while ((piece.size || push->unpacker.may_have_more) && push->body.length <= HELD_PUSH_MAX) {
        char *room = buf_reserve(&push->body, UNPACKED_MAX);
        if (!room)
            return -1;
        ssize_t size = unpacker_take(&push->unpacker, &piece, room);
        if (size < 0)
            return -1;
        buf_commit(&push->body, (size_t)size);
    }
    return 0;
}

static enum request_verdict judge_held(struct exchange *exchange, struct slice piece)
{
    struct request *request = &exchange->request;
    struct held_push *push = &request->push;
    cleanup_buf struct buf ref = {0};
    message_add_body(&push->request, request->reader.is_chunked, piece.data, piece.size);
    if (!push->is_packed)
        buf_add(&push->body, piece.data, piece.size);
    else if (add_unpacked(push, piece) < 0)
        return REQUEST_PUSH_UNREADABLE;
    if (push->request.failed || push->body.failed)
        return REQUEST_PUSH_UNREADABLE;
    enum request_verdict verdict = push_judge(&exchange->interceptor->settings->rules,
                                              &request->facts, &push->body, &push->checked, &ref);
    request_word_copy(request->record.ref, sizeof request->record.ref, buf_text(&ref), ref.length);
    if (verdict == REQUEST_NEEDS_REFS &&
        larger(push->body.length, push->request.length) > HELD_PUSH_MAX)
        return REQUEST_PUSH_UNREADABLE;
    return verdict;
}

static void take_body(struct exchange *exchange, struct slice piece)
{
    struct request *request = &exchange->request;
    if (request->progress == REQUEST_FLOWING) {
        message_add_body(&exchange->server.output, request->reader.is_chunked, piece.data,
                         piece.size);
        return;
    }
    enum request_verdict verdict = judge_held(exchange, piece);
    if (verdict == REQUEST_ALLOWED) {
        buf_add(&exchange->server.output, request->push.request.data, request->push.request.length);
        let_flow(exchange);
    } else if (verdict != REQUEST_NEEDS_REFS) {
        answer_with_refusal(exchange, verdict);
    }
}

static void take_end(struct exchange *exchange)
{
    if (exchange->request.progress == REQUEST_HELD) {
        answer_with_refusal(exchange, REQUEST_PUSH_UNREADABLE);
        return;
    }
    if (exchange->request.reader.is_chunked)
        buf_puts(&exchange->server.output, LAST_CHUNK);
    exchange->request.progress = REQUEST_SENT;
}

bool request_step(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    struct slice *input = &exchange->command.input;
    if (request->progress == REQUEST_SENT || !input->size)
        return false;
    if (side_is_full(&exchange->server))
        return false;
    switch (message_reader_next(&request->reader, input)) {
    case PART_HEAD:
        take_head(exchange);
        break;
    case PART_BODY:
        take_body(exchange, request->reader.body);
        break;
    case PART_END:
        take_end(exchange);
        break;
    case PART_MALFORMED:
        answer_with_refusal(exchange, REQUEST_MALFORMED);
        break;
    case PART_NONE:
        break;
    }
    return true;
}

void request_reset(struct request *request)
{
    message_reader_free(&request->reader);
    buf_free(&request->push.request);
    buf_free(&request->push.body);
    unpacker_free(&request->push.unpacker);
    *request = (struct request){0};
    message_reader_reset(&request->reader, HTTP_REQUEST);
}
