/* Takes a response from the server to the command, without the secrets that it may echo. */
#include "relay/intercept/exchange.h"

enum { HTTP_SWITCHING = 101, HTTP_PARTIAL = 206 };

static void give_up(struct exchange *exchange)
{
    answer_with_trouble(exchange, TROUBLE_UNREADABLE_REPLY);
}

/* Nothing of the head has been passed on, so the relay's own answer can take its place. */
static void refuse_head(struct exchange *exchange)
{
    exchange->response.reader.has_head = false;
    give_up(exchange);
}

static enum coding coding_to_unpack(const struct exchange *exchange)
{
    const struct message_reader *reader = &exchange->response.reader;
    const char *name = NULL;
    if (!exchange->has_secrets || !reader->has_body)
        return CODING_NONE;
    if (message_field(reader, "Content-Encoding", &name) > 1)
        return CODING_UNKNOWN;
    return coding_named(name);
}

/* Alt-Svc would lead to HTTP/3, which cannot pass. */
static bool is_dropped(const struct response *response, const struct http_field *field)
{
    bool has_new_length = response->coding != CODING_NONE || response->cut.is_set;
    if (field_is(field, "Content-Length") || field_is(field, "Transfer-Encoding"))
        return has_new_length;
    if (field_is(field, "Content-Range"))
        return response->cut.is_set;
    return field_is(field, "Alt-Svc");
}

static void write_head(struct exchange *exchange, const char *own_fields)
{
    struct response *response = &exchange->response;
    const struct message_reader *reader = &response->reader;
    struct buf *out = &exchange->command.output;
    size_t start = out->length;
    buf_printf(out, "HTTP/1.%u ", reader->parser.http_minor);
    if (response->cut.is_set && !response->cut.to_keep)
        buf_puts(out, "416 Range Not Satisfiable\r\n");
    else
        buf_printf(out, "%03u %s\r\n", reader->parser.status_code, reader->head.first_line);
    each (field, reader->head.fields)
        if (!is_dropped(response, field))
            field_write(field, out);
    buf_printf(out, "%s\r\n", own_fields);
    if (exchange->has_secrets && !out->failed)
        scrub_in_place(&exchange->interceptor->scrub, out->data + start, out->length - start);
}

/* Decides how the body reaches the command. One that is packed anew or cut has another length. */
static int choose_framing(struct exchange *exchange, struct buf *fields)
{
    struct response *response = &exchange->response;
    const struct message_reader *reader = &response->reader;
    const struct request *request = &exchange->request;
    const char *content_range = NULL;
    response->coding = coding_to_unpack(exchange);
    response->closes = !request->reader.keeps_alive || (reader->has_body && !reader->keeps_alive);
    if (request->range.is_set && reader->parser.status_code == HTTP_PARTIAL) {
        if (response->coding != CODING_NONE ||
            message_field(reader, "Content-Range", &content_range) != 1)
            return -1;
        return range_plan_cut(&request->range, exchange->interceptor->scrub.longest, content_range,
                              &response->cut, fields);
    }
    if (response->coding == CODING_UNKNOWN)
        return -1;
    response->is_chunked = reader->is_chunked && reader->has_body;
    if (response->coding == CODING_NONE)
        return 0;
    response->is_chunked = reader->parser.http_minor == 1 && request->reader.parser.http_minor == 1;
    response->closes = response->closes || !response->is_chunked;
    buf_puts(fields,
             response->is_chunked ? "Transfer-Encoding: chunked\r\n" : "Connection: close\r\n");
    return 0;
}

static void take_head(struct exchange *exchange)
{
    cleanup_buf struct buf fields = {0};
    struct request *request = &exchange->request;
    unsigned status = exchange->response.reader.parser.status_code;
    bool switches_unasked = status == HTTP_SWITCHING && !request->facts.is_upgrade;
    if (switches_unasked || choose_framing(exchange, &fields) < 0 || fields.failed) {
        refuse_head(exchange);
        return;
    }
    write_head(exchange, buf_text(&fields));
    if (status >= HTTP_FIRST_FINAL || status == HTTP_SWITCHING) {
        request->record.status = status;
        tell_request(exchange);
    }
}

static int write_body(struct exchange *exchange, struct slice data, bool is_last)
{
    struct response *response = &exchange->response;
    cleanup_buf struct buf packed = {0};
    if (response->cut.is_set)
        data = range_cut_apply(&response->cut, data);
    if (response->coding != CODING_NONE && (data.size || is_last)) {
        if (packer_add(&response->packer, response->coding, data, is_last, &packed) < 0)
            return -1;
        data = (struct slice){packed.data, packed.length};
    }
    message_add_body(&exchange->command.output, response->is_chunked, data.data, data.size);
    return 0;
}

static int pass_plain(struct exchange *exchange, struct slice data)
{
    struct buf *held = &exchange->response.held;
    if (!exchange->has_secrets)
        return write_body(exchange, data, false);
    size_t ready = scrub_add(&exchange->interceptor->scrub, held, data.data, data.size);
    if (held->failed || write_body(exchange, (struct slice){held->data, ready}, false) < 0)
        return -1;
    buf_drop(held, ready);
    return 0;
}

/* One step unpacks a bounded piece, however well the body is compressed. */
static int pass_body(struct exchange *exchange)
{
    struct response *response = &exchange->response;
    struct slice *body = &response->reader.body;
    char unpacked[UNPACKED_MAX];
    if (response->coding == CODING_NONE) {
        struct slice all = *body;
        body->size = 0;
        return pass_plain(exchange, all);
    }
    ssize_t size = unpacker_take(&response->unpacker, body, unpacked);
    if (size < 0)
        return -1;
    return pass_plain(exchange, (struct slice){unpacked, (size_t)size});
}

static int end_body(struct exchange *exchange)
{
    struct response *response = &exchange->response;
    if (response->unpacker.is_open && !response->unpacker.is_whole)
        return -1;
    if (write_body(exchange, (struct slice){buf_text(&response->held), response->held.length},
                   true) < 0)
        return -1;
    if (response->cut.to_keep && !response->reader.answers_head)
        return -1;
    if (response->is_chunked)
        buf_puts(&exchange->command.output, LAST_CHUNK);
    return 0;
}

static void take_end(struct exchange *exchange)
{
    struct response *response = &exchange->response;
    unsigned status = response->reader.parser.status_code;
    bool answers_head = response->reader.answers_head;
    if (status == HTTP_SWITCHING) {
        exchange->stage = EXCHANGE_WEBSOCKET;
    } else if (status < HTTP_FIRST_FINAL) {
        response_reset(response);
        response->reader.answers_head = answers_head;
    } else if (end_body(exchange) < 0) {
        give_up(exchange);
    } else {
        response->is_done = true;
    }
}

/* The command learns of it as it would directly: an idle connection ends, half a response is cut.
 */
static void take_end_of_stream(struct exchange *exchange)
{
    struct response *response = &exchange->response;
    bool is_orderly = !exchange->server.was_cut;
    if (is_orderly && message_reader_end(&response->reader) == PART_END) {
        response->closes = true;
        take_end(exchange);
    } else if (is_orderly && !response->reader.has_begun) {
        exchange->stage = EXCHANGE_CLOSING;
    } else {
        exchange->stage = EXCHANGE_CUTTING;
    }
}

static void take_input(struct exchange *exchange)
{
    struct message_reader *reader = &exchange->response.reader;
    bool had_head = reader->has_head;
    switch (message_reader_next(reader, &exchange->server.input)) {
    case PART_HEAD:
        take_head(exchange);
        break;
    case PART_END:
        take_end(exchange);
        break;
    case PART_MALFORMED:
        reader->has_head = had_head;
        give_up(exchange);
        break;
    case PART_BODY:
    case PART_NONE:
        break;
    }
}

/* The reader's body lies in the server's input, so that is not received anew until it has passed.
 */
bool response_step(struct exchange *exchange)
{
    struct response *response = &exchange->response;
    struct side *server = &exchange->server;
    bool is_expected = exchange->request.progress >= REQUEST_FLOWING && !response->is_done;
    if (side_is_full(&exchange->command) || server->handshake_error)
        return false;
    if (response->reader.body.size || response->unpacker.may_have_more) {
        if (pass_body(exchange) < 0)
            give_up(exchange);
        return true;
    }
    if (!server->input.size && !server->has_ended)
        return side_receive(server);
    /* A server that speaks unasked, as with a 408, is about to close. */
    if (!is_expected)
        exchange->stage = EXCHANGE_CLOSING;
    else if (server->input.size)
        take_input(exchange);
    else
        take_end_of_stream(exchange);
    return true;
}

void response_reset(struct response *response)
{
    message_reader_free(&response->reader);
    unpacker_free(&response->unpacker);
    packer_free(&response->packer);
    buf_free(&response->held);
    *response = (struct response){0};
    message_reader_reset(&response->reader, HTTP_RESPONSE);
}
