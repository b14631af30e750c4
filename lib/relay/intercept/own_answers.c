/* Answers in the server's place, and tells the keeper. */
#include "common/network/request_words.h"
#include "relay/intercept/exchange.h"
#include "relay/tell_keeper.h"

enum { HTTP_BAD_GATEWAY = 502 };

/* A response that has begun cannot be followed by another, so then the command gets a reset. */
static void answer(struct exchange *exchange, const char *status, const char *words)
{
    struct buf *out = &exchange->command.output;
    if (exchange->response.reader.has_head || exchange->response.is_done) {
        exchange->stage = EXCHANGE_CUTTING;
        return;
    }
    buf_printf(out,
               "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
               "Connection: close\r\n\r\n",
               status, strlen("sbx: \n") + strlen(words));
    if (!equal(exchange->request.record.method, "HEAD"))
        buf_printf(out, "sbx: %s\n", words);
    exchange->stage = EXCHANGE_CLOSING;
}

static struct relay_request whole_record(const struct exchange *exchange)
{
    struct relay_request record = exchange->request.record;
    record.run = exchange->target->run;
    record.port = exchange->far.endpoint.port;
    record.over_tls = exchange->command.tls != NULL;
    snprintf(record.host, sizeof record.host, "%s", exchange->target->host);
    return record;
}

void tell_request(const struct exchange *exchange)
{
    tell_keeper(&(struct relay_report){.type = REPORT_REQUEST, .request = whole_record(exchange)});
}

void answer_with_refusal(struct exchange *exchange, enum request_verdict verdict)
{
    cleanup_arena struct arena arena = {0};
    struct relay_request record = whole_record(exchange);
    record.verdict = verdict;
    record.status = HTTP_FORBIDDEN;
    if (exchange->request.progress < REQUEST_FLOWING)
        record.secrets[0] = '\0';
    tell_and_wait(&(struct relay_report){.type = REPORT_REFUSED_REQUEST, .request = record});
    answer(exchange, "403 Forbidden", request_refusal_words(&arena, &record));
}

void answer_other_host(struct exchange *exchange, const char *other)
{
    tell_refusal(REFUSED_OTHER_HOST, exchange->target, other, NULL);
    answer(exchange, "403 Forbidden",
           "this connection may serve only the host that it was made to (connect to the other "
           "one, which needs its own --allow-host)");
}

void answer_with_trouble(struct exchange *exchange, enum proxy_trouble kind)
{
    cleanup_arena struct arena arena = {0};
    tell_proxy_trouble(kind, exchange->target, HTTP_BAD_GATEWAY);
    answer(exchange, "502 Bad Gateway",
           arena_printf(&arena, "%s %s", exchange->target->host, trouble_words(kind)));
}
