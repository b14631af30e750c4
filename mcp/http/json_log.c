/* Writes the HTTP server's log as lines of JSON. No line holds a command, output or a token. */
#include "http_server.h"

#include "common/base/quote.h"

static json_object *entry(const char *level, const char *event)
{
    json_object *line = must(json_object_new_object());
    char moment[32];
    struct tm parts;
    time_t now = time(NULL);
    gmtime_r(&now, &parts);
    strftime(moment, sizeof moment, "%Y-%m-%dT%H:%M:%SZ", &parts);
    put_text(line, "time", moment);
    put_text(line, "level", level);
    put_text(line, "event", event);
    return line;
}

static char *finish_entry(json_object *line)
{
    char *text = must(json_print(line, false));
    json_object_put(line);
    return text;
}

static void emit(json_object *line)
{
    cleanup_free char *text = finish_entry(line);
    log_line(text);
}

char *log_notice(const char *text)
{
    json_object *line = entry("error", "log lines dropped");
    put_text(line, "detail", text);
    return finish_entry(line);
}

void log_event(const char *level, const char *event, const char *detail)
{
    json_object *line = entry(level, event);
    if (detail)
        put_text(line, "detail", detail);
    emit(line);
}

/* Other paths are not logged, since a client may have put a token into one by mistake. */
void log_exchange(const struct exchange *exchange)
{
    if (!equal(exchange->path, "/mcp"))
        return;
    json_object *line = entry("info", "request");
    put_text(line, "client", exchange->connection->address);
    struct buf quoted = {0};
    quote_text(&quoted, exchange->method, strlen(exchange->method));
    cleanup_free char *method = must(buf_take(&quoted));
    put_text(line, "method", method);
    put_number(line, "status", exchange->status);
    put_number(line, "ms", (int64_t)((clock_now() - exchange->began) / MILLISECOND));
    if (exchange->token) {
        put_number(line, "token_line", (int64_t)exchange->token->line);
        put_text(line, "token_name", exchange->token->name);
    }
    emit(line);
}
