/* Judges a request's head, and writes it anew for the server. */
#include "common/network/request_words.h"
#include "relay/intercept/exchange.h"
#include "relay/intercept/fill.h"
#include "relay/tell_keeper.h"

/* Frameworks obey these in place of the request's line, and some read "_" as "-". */
static bool overrides(const struct http_field *field)
{
    static const char *const names[] = {"X-HTTP-Method-Override", "X-HTTP-Method",
                                        "X-Method-Override",      "X-Original-URL",
                                        "X-Rewrite-URL",          "X-Forwarded-Host"};
    char dashed[32];
    snprintf(dashed, sizeof dashed, "%s", field->name);
    for (char *at = strchr(dashed, '_'); at; at = strchr(at, '_'))
        *at = '-';
    for (size_t i = 0; i < COUNT(names); i++)
        if (strcasecmp(dashed, names[i]) == 0)
            return true;
    return field_is(field, "Transfer_Encoding") || field_is(field, "Content_Length");
}

static bool has_override(const struct http_fields *head)
{
    each (field, head->fields)
        if (overrides(field))
            return true;
    const char *query = strchr(head->first_line, '?');
    return query && (strcasestr(query, "?_method=") || strcasestr(query, "&_method="));
}

static bool asks_for_websocket(const struct message_reader *reader)
{
    const char *protocol = NULL;
    if (!reader->parser.upgrade || reader->parser.method != HTTP_GET || reader->has_body)
        return false;
    return message_field(reader, "Upgrade", &protocol) == 1 &&
           strcasecmp(protocol, "websocket") == 0;
}

static void gather_facts(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    const struct message_reader *reader = &request->reader;
    struct request_facts *facts = &request->facts;
    struct relay_request *record = &request->record;
    *facts = (struct request_facts){.far = exchange->far,
                                    .method = http_library.http_method_str(reader->parser.method),
                                    .target = reader->head.first_line,
                                    .over_tls = exchange->command.tls != NULL,
                                    .has_body = reader->has_body,
                                    .is_upgrade = asks_for_websocket(reader)};
    if (message_field(reader, "Content-Type", &facts->content_type) > 1)
        facts->content_type = NULL;
    record->id = ++exchange->interceptor->last_request_id;
    request_word_copy(record->method, sizeof record->method, facts->method, strlen(facts->method));
    request_word_copy(record->path, sizeof record->path, facts->target,
                      strcspn(facts->target, "?"));
}

enum request_verdict request_head_judge(struct exchange *exchange)
{
    const struct request *request = &exchange->request;
    const char *host = NULL;
    gather_facts(exchange);
    /* A whole URL as the target would name a host a second time. */
    if (*request->facts.target != '/' || request->reader.parser.method == HTTP_CONNECT)
        return REQUEST_MALFORMED;
    if (message_field(&request->reader, "Host", &host) != 1)
        return REQUEST_MALFORMED;
    if (!exchange->has_rules)
        return REQUEST_ALLOWED;
    if (has_override(&request->reader.head))
        return REQUEST_OVERRIDES;
    return request_rules_judge(&exchange->interceptor->settings->rules, &request->facts);
}

static void fill_in_secrets(struct exchange *exchange, strings *names)
{
    struct message_reader *reader = &exchange->request.reader;
    bool is_private = exchange->server.tls || exchange->target->kind == TARGET_LOCALHOST;
    bool has_left_one = false;
    each (secret, exchange->interceptor->settings->secrets) {
        each (field, reader->head.fields) {
            if (is_private && secret_is_for(secret, &exchange->far))
                fill_field(&reader->arena, secret, field, names);
            if (strstr(field->value, secret->placeholder))
                has_left_one = true;
        }
        if (strstr(reader->head.first_line, secret->placeholder))
            has_left_one = true;
    }
    if (has_left_one)
        tell_proxy_trouble(TROUBLE_NOT_FILLED, exchange->target, 0);
}

static void record_secrets(struct request *request, const strings *names)
{
    const char *list = "";
    each (name, *names)
        list = arena_printf(&request->reader.arena, "%s%s%s", list, *list ? "," : "", *name);
    request_word_copy(request->record.secrets, sizeof request->record.secrets, list, strlen(list));
}

/* The response must come in a form that can be searched, and an echo must not come in pieces. */
static bool would_hide_an_echo(const struct http_field *field)
{
    for (const char *const *name =
             WORDS("Accept-Encoding", "Sec-WebSocket-Extensions", "Range", "Request-Range");
         *name; name++)
        if (field_is(field, *name))
            return true;
    return false;
}

/* A part of a compressed body cannot be unpacked. */
static void ask_for_searchable_response(struct exchange *exchange, struct buf *out)
{
    struct request *request = &exchange->request;
    const char *value = NULL;
    (void)message_field(&request->reader, "Range", &value);
    request->range = range_parse_field(value);
    if (request->range.is_set)
        range_write_wider(&request->range, exchange->interceptor->scrub.longest, out);
    (void)message_field(&request->reader, "Accept-Encoding", &value);
    bool takes_gzip = value && strcasestr(value, "gzip") && !strcasestr(value, "gzip;");
    buf_printf(out, "Accept-Encoding: %s\r\n",
               takes_gzip && !request->range.is_set ? "gzip" : "identity");
}

static const char *connection_fields(const struct request *request)
{
    if (request->facts.is_upgrade)
        return "Connection: Upgrade\r\nUpgrade: websocket\r\n";
    if (request->reader.keeps_alive)
        return "Connection: keep-alive\r\n";
    return "Connection: close\r\n";
}

void request_head_write(struct exchange *exchange, bool keeps_expect, struct buf *out)
{
    struct request *request = &exchange->request;
    struct message_reader *reader = &request->reader;
    strings used = {0};
    fill_in_secrets(exchange, &used);
    record_secrets(request, &used);
    buf_printf(out, "%s %s HTTP/1.%u\r\n", request->facts.method, request->facts.target,
               reader->parser.http_minor);
    each (field, reader->head.fields) {
        if (field_is_for_one_hop(field) || (!keeps_expect && field_is(field, "Expect")))
            continue;
        if (!exchange->has_secrets || !would_hide_an_echo(field))
            field_write(field, out);
    }
    if (exchange->has_secrets)
        ask_for_searchable_response(exchange, out);
    buf_printf(out, "%s\r\n", connection_fields(request));
    if (reader->arena.failed)
        out->failed = true;
}
