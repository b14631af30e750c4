/* Runs libmicrohttpd within the server's loop, and follows its connections and requests. */
#include "http_server.h"

#include <netdb.h>

static const union MHD_ConnectionInfo *info(const struct http_server *http,
                                            struct MHD_Connection *handle,
                                            enum MHD_ConnectionInfoType type)
{
    return http->mhd.MHD_get_connection_info(handle, type);
}

static struct http_connection *add_connection(struct http_server *http,
                                              struct MHD_Connection *handle)
{
    struct http_connection *connection = must(malloc(sizeof *connection));
    *connection = (struct http_connection){
        .next = http->connections,
        .fd = info(http, handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
        .deadline = clock_now() + HEADER_TIMEOUT,
        .idle_since = clock_now(),
    };
    const struct sockaddr *client =
        info(http, handle, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    getnameinfo(client, sizeof(struct sockaddr_in6), connection->address,
                sizeof connection->address, NULL, 0, NI_NUMERICHOST);
    http->connections = connection;
    http->connection_count++;
    quota_evict_for(http, connection);
    return connection;
}

static void remove_connection(struct http_server *http, struct http_connection *connection)
{
    struct http_connection **link = &http->connections;
    while (*link != connection)
        link = &(*link)->next;
    *link = connection->next;
    free(connection);
    http->connection_count--;
}

static void note_connection(void *context, struct MHD_Connection *handle, void **own,
                            enum MHD_ConnectionNotificationCode code)
{
    if (code == MHD_CONNECTION_NOTIFY_STARTED)
        *own = add_connection(context, handle);
    else
        remove_connection(context, *own);
}

static void *begin_exchange(void *context, const char *target, struct MHD_Connection *handle)
{
    struct http_server *http = context;
    struct exchange *exchange = must(malloc(sizeof *exchange));
    (void)target;
    *exchange = (struct exchange){
        .next = http->exchanges,
        .http = http,
        .handle = handle,
        .connection = info(http, handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context,
        .peer = {.out = {.fd = -1, .memory_only = true}},
        .events = {.fd = -1, .memory_only = true},
        .began = clock_now()};
    exchange->connection->deadline =
        smaller(exchange->connection->deadline, clock_now() + HEADER_TIMEOUT);
    http->exchanges = exchange;
    return exchange;
}

static enum MHD_Result advance(void *context, struct MHD_Connection *handle, const char *path,
                               const char *verb, const char *version, const char *data,
                               size_t *size, void **exchange)
{
    (void)context;
    (void)handle;
    (void)version;
    return exchange_advance(*exchange, path, verb, data, size);
}

/* Only the stateless revision takes a dropped connection for a cancellation. */
static void drop(struct exchange *exchange)
{
    exchange->dropped = true;
    if (exchange->peer.revision == REV_2026_07_28)
        tasks_cancel(exchange->http->server, &exchange->peer, NULL);
}

static void end_exchange(void *context, struct MHD_Connection *handle, void **own,
                         enum MHD_RequestTerminationCode code)
{
    struct http_server *http = context;
    struct exchange *exchange = *own;
    (void)handle;
    (void)code;
    if (!exchange)
        return;
    drop(exchange);
    exchange->connection->deadline = clock_now() + IDLE_TIMEOUT;
    exchange->connection->idle_since = clock_now();
    exchange->connection->busy = false;
    exchange->handle = NULL;
    http->responses[exchange->status]++;
    log_exchange(exchange);
}

static void resume(struct exchange *exchange)
{
    if (exchange->suspended)
        exchange->http->mhd.MHD_resume_connection(exchange->handle);
    exchange->suspended = false;
}

/* This runs on a worker, so that the loop goes on serving. */
static void parse_body(void *argument)
{
    struct exchange *exchange = argument;
    exchange->incoming = incoming_parse(buf_text(&exchange->body), exchange->body.length);
    buf_free(&exchange->body);
}

void daemon_finish_parsing(struct http_server *http)
{
    if (!http->parsing)
        return;
    worker_wait(&http->parser);
    http->parsing->stage = STAGE_PARSED;
    http->parsing = NULL;
}

/* The list has the newest first, and the oldest goes next. */
static void start_parsing(struct http_server *http)
{
    for (struct exchange *exchange = http->exchanges; exchange; exchange = exchange->next)
        if (exchange->stage == STAGE_PARSING && exchange->handle)
            http->parsing = exchange;
    if (http->parsing)
        server_offload(http->server, &http->parser, parse_body, http->parsing);
}

/* Whether both libmicrohttpd and the server are done with the exchange. */
static bool is_finished(const struct exchange *exchange)
{
    return !exchange->handle && !exchange->peer.open;
}

static void free_finished_exchanges(struct http_server *http)
{
    struct exchange **link = &http->exchanges;
    while (*link) {
        struct exchange *exchange = *link;
        if (!is_finished(exchange) || exchange == http->parsing) {
            link = &exchange->next;
            continue;
        }
        *link = exchange->next;
        writer_close(&exchange->peer.out);
        writer_close(&exchange->events);
        incoming_free(&exchange->incoming);
        buf_free(&exchange->body);
        free(exchange);
    }
}

static void prepare_exchange(const struct exchange *exchange, struct watch *watch)
{
    if (exchange->stage == STAGE_PARSING)
        return;
    if (!exchange->suspended) {
        if (is_finished(exchange))
            watch_until(watch, 0);
        return;
    }
    /* libmicrohttpd does not watch a suspended connection, so it would miss a hang-up. */
    if (!exchange->dropped)
        watch_add(watch, exchange->connection->fd, POLLRDHUP);
    if (exchange_can_go_on(exchange))
        watch_until(watch, 0);
}

void daemon_prepare(struct http_server *http, struct watch *watch)
{
    int events = http->mhd.MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    watch_add(watch, events, POLLIN);
    MHD_UNSIGNED_LONG_LONG milliseconds;
    if (http->mhd.MHD_get_timeout(http->daemon, &milliseconds) == MHD_YES)
        watch_until(watch, clock_now() + milliseconds * MILLISECOND);
    for (struct http_connection *connection = http->connections; connection;
         connection = connection->next) {
        if (clock_now() >= connection->deadline)
            connection_shut_down(connection);
        watch_until(watch, connection->deadline);
    }
    for (const struct exchange *exchange = http->exchanges; exchange; exchange = exchange->next)
        prepare_exchange(exchange, watch);
}

void daemon_step(struct http_server *http, const struct watch *watch)
{
    if (worker_idle(&http->parser))
        daemon_finish_parsing(http);
    for (struct exchange *exchange = http->exchanges; exchange; exchange = exchange->next) {
        if (exchange->suspended && watch_got(watch, exchange->connection->fd))
            drop(exchange);
        if (exchange_can_go_on(exchange))
            resume(exchange);
    }
    free_finished_exchanges(http);
    http->round_began = clock_now();
    http->mhd.MHD_run(http->daemon);
    if (!http->parsing)
        start_parsing(http);
}

bool daemon_start(struct http_server *http, int listener, const char *certificate, const char *key)
{
    unsigned flags = MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME;
    struct MHD_OptionItem tls[] = {
        {MHD_OPTION_HTTPS_MEM_CERT, 0, (void *)certificate},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, (void *)"NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"},
        {MHD_OPTION_END},
    };
    if (certificate)
        flags |= MHD_USE_TLS;
    else
        tls[0] = (struct MHD_OptionItem){MHD_OPTION_END};
    http->connections_max = quota_connections_max();
    /* libmicrohttpd's limit is higher, since it counts a connection that was just shut down. */
    unsigned library_limit = (unsigned)(http->connections_max * 3 / 2);
    /* clang-format off */
    http->daemon = http->mhd.MHD_start_daemon(
        flags, 0, NULL, NULL, advance, http,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, library_limit,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)(IDLE_TIMEOUT / SECOND),
        MHD_OPTION_NOTIFY_CONNECTION, note_connection, http,
        MHD_OPTION_URI_LOG_CALLBACK, begin_exchange, http,
        MHD_OPTION_NOTIFY_COMPLETED, end_exchange, http,
        MHD_OPTION_ARRAY, tls,
        MHD_OPTION_END);
    /* clang-format on */
    return http->daemon != NULL;
}

void daemon_stop(struct http_server *http)
{
    /* libmicrohttpd cannot stop while a connection is suspended. */
    for (struct exchange *exchange = http->exchanges; exchange; exchange = exchange->next) {
        exchange->dropped = true;
        resume(exchange);
    }
    http->mhd.MHD_stop_daemon(http->daemon);
    free_finished_exchanges(http);
}
