/* Starts libmicrohttpd, and runs it in the server's own loop. */
#include "http_server.h"

#include <netdb.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

static int load_library(struct mhd *mhd)
{
    static const char *const names[] = {MHD_FUNCTIONS(DYNAMIC_NAME) NULL};
    return dynamic_load("libmicrohttpd.so.12", names, mhd, NULL);
}

static char *listen_on(const char *where, int *fd)
{
    const char *colon = strrchr(where, ':');
    bool brackets = *where == '[' && colon && colon[-1] == ']';
    cleanup_free char *host =
        must(strndup(where + brackets, colon ? (size_t)(colon - where) - 2U * brackets : 0));
    struct addrinfo *found, wanted = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    if (!colon || !*host || !colon[1] || strtoul(colon + 1, NULL, 10) > UINT16_MAX ||
        getaddrinfo(host, colon + 1, &wanted, &found) != 0)
        return format("bad --http '%s': expected ADDR:PORT, such as 127.0.0.1:8080", where);
    *fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool good = *fd >= 0 &&
                setsockopt(*fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
                bind(*fd, found->ai_addr, found->ai_addrlen) == 0 && listen(*fd, SOMAXCONN) == 0;
    char *problem =
        good ? NULL : format("cannot listen on %s: %s (check --http)", where, strerror(errno));
    freeaddrinfo(found);
    return problem;
}

static void note_connection(void *context, struct MHD_Connection *handle, void **own,
                            enum MHD_ConnectionNotificationCode code)
{
    struct http_server *http = context;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        struct http_connection *connection = must(malloc(sizeof *connection));
        *connection = (struct http_connection){
            .next = http->connections,
            .fd = http->mhd.MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)
                      ->connect_fd,
            .deadline = clock_now() + HEADER_TIMEOUT,
            .idle_since = clock_now()};
        getnameinfo(http->mhd.MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
                        ->client_addr,
                    sizeof(struct sockaddr_in6), connection->address, sizeof connection->address,
                    NULL, 0, NI_NUMERICHOST);
        *own = connection;
        http->connections = connection;
        http->connection_count++;
        quota_evict_for(http, connection);
        return;
    }
    struct http_connection **link = &http->connections;
    while (*link != *own)
        link = &(*link)->next;
    *link = (*link)->next;
    free(*own);
    http->connection_count--;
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
        .connection = http->mhd.MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
                          ->socket_context,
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
    (void)context, (void)handle, (void)version;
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
    (void)handle, (void)code;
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

/* It runs on a worker, so that the loop goes on serving. */
static void parse_body(void *argument)
{
    struct exchange *exchange = argument;
    exchange->incoming = incoming_parse(buf_text(&exchange->body), exchange->body.length);
    buf_free(&exchange->body);
}

static void finish_parsing(struct http_server *http)
{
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

static void step_exchanges(struct http_server *http, const struct watch *watch)
{
    for (struct exchange **link = &http->exchanges, *exchange; (exchange = *link);) {
        if (exchange->suspended && watch_got(watch, exchange->connection->fd))
            drop(exchange);
        if (exchange_can_go_on(exchange))
            resume(exchange);
        bool needed = exchange->handle || exchange->peer.open || exchange == http->parsing;
        if (needed) {
            link = &exchange->next;
            continue;
        }
        *link = exchange->next;
        writer_close(&exchange->peer.out);
        incoming_free(&exchange->incoming);
        buf_free(&exchange->body);
        writer_close(&exchange->events);
        free(exchange);
    }
}

static void prepare(struct http_server *http, struct watch *watch)
{
    MHD_UNSIGNED_LONG_LONG milliseconds;
    watch_add(watch,
              http->mhd.MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
              POLLIN);
    if (http->mhd.MHD_get_timeout(http->daemon, &milliseconds) == MHD_YES)
        watch_until(watch, clock_now() + milliseconds * 1000);
    probe_prepare(http, watch);
    log_prepare(watch);
    for (struct http_connection *connection = http->connections; connection;
         connection = connection->next) {
        if (clock_now() >= connection->deadline)
            connection_shut_down(connection);
        watch_until(watch, connection->deadline);
    }
    /* The library does not watch a suspended connection. */
    for (struct exchange *exchange = http->exchanges; exchange; exchange = exchange->next) {
        if (exchange->stage == STAGE_PARSING)
            continue;
        if (exchange->suspended && !exchange->dropped)
            watch_add(watch, exchange->connection->fd, POLLRDHUP);
        if (exchange->suspended ? exchange_can_go_on(exchange)
                                : !exchange->handle && !exchange->peer.open)
            watch_until(watch, 0);
    }
}

static char *load_tokens(struct http_server *http)
{
    const struct mcp_options *options = &http->server->options;
    const char *secrets[] = {options->token_file, options->tls_key};
    for (size_t i = 0; i < COUNT(secrets); i++)
        if (secrets[i] && sbx_pool_shows(http->server->pool, secrets[i])) {
            tokens_revoke(http->tokens);
            return format(
                "commands could read %s (keep it outside the workspace, the volumes and /usr)",
                secrets[i]);
        }
    return tokens_load(&http->tokens, options->token_file);
}

static void reload_tokens(struct http_server *http)
{
    cleanup_free char *problem = load_tokens(http);
    if (!problem)
        log_event("info", "tokens read", NULL);
    else if (tokens_any(http->tokens))
        log_event("error", "tokens kept as they were", problem);
    else
        log_event("error", "no token is valid, so nobody gets in", problem);
}

static void take_signal(struct http_server *http, int signals)
{
    struct signalfd_siginfo signal;
    if (read(signals, &signal, sizeof signal) != sizeof signal)
        return;
    if (signal.ssi_signo == SIGHUP) {
        reload_tokens(http);
    } else if (http->closes_at == NEVER) {
        http->closes_at = clock_now() + http->server->options.drain_delay;
        log_event("info", "draining", NULL);
    } else {
        http->closes_at = http->server->options.drain_timeout = 0;
    }
}

static void run(struct http_server *http)
{
    const struct mcp_options *options = &http->server->options;
    struct watch watch = {0};
    int signals = loop_catch_signals();
    while (clock_now() < http->closes_at ||
           (http->exchanges && clock_now() < http->closes_at + options->drain_timeout)) {
        watch_reset(&watch);
        watch.deadline =
            http->closes_at + (clock_now() < http->closes_at ? 0 : options->drain_timeout);
        watch_add(&watch, signals, POLLIN);
        prepare(http, &watch);
        server_service.prepare(http->server, &watch);
        loop_wait(&watch);
        if (watch_got(&watch, signals))
            take_signal(http, signals);
        probe_step(http, &watch);
        server_service.step(http->server, &watch);
        if (http->parsing && worker_idle(&http->parser))
            finish_parsing(http);
        step_exchanges(http, &watch);
        http->round_began = clock_now();
        http->mhd.MHD_run(http->daemon);
        if (!http->parsing)
            start_parsing(http);
    }
    if (http->parsing)
        finish_parsing(http);
    probe_stop(http);
    server_service.stop(http->server);
    for (struct exchange *exchange = http->exchanges; exchange; exchange = exchange->next) {
        exchange->dropped = true;
        resume(exchange);
    }
    http->mhd.MHD_stop_daemon(http->daemon);
    step_exchanges(http, &watch);
    buf_free(&watch.entries);
}

static char *start(struct http_server *http, const char *certificate, const char *key)
{
    const struct mcp_options *options = &http->server->options;
    struct MHD_OptionItem tls[] = {
        {certificate ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, (void *)certificate},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, (void *)"NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"},
        {MHD_OPTION_END}};
    int listener = -1;
    char *problem;
    if (sbx_pool_traits(http->server->pool) & SBX_REACHES_CALLER)
        return format("commands could signal this server and each other (--runtime landlock needs "
                      "Linux 6.12 for --http)");
    if (options->tls_key && (!certificate || !key))
        return format("cannot read %s: %s", key ? options->tls_certificate : options->tls_key,
                      strerror(errno));
    if ((problem = load_tokens(http)) || (problem = listen_on(options->http, &listener)))
        return problem;
    http->connections_max = quota_connections_max();
    /* The library's own limit is higher, since it counts a connection that was cut for a while. */
    http->daemon = http->mhd.MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (certificate ? MHD_USE_TLS : 0), 0, NULL, NULL,
        advance, http, MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT,
        (unsigned)(http->connections_max * 3 / 2), MHD_OPTION_CONNECTION_TIMEOUT,
        (unsigned)(IDLE_TIMEOUT / SECOND), MHD_OPTION_NOTIFY_CONNECTION, note_connection, http,
        MHD_OPTION_URI_LOG_CALLBACK, begin_exchange, http, MHD_OPTION_NOTIFY_COMPLETED,
        end_exchange, http, MHD_OPTION_ARRAY, tls, MHD_OPTION_END);
    if (!http->daemon)
        return format("cannot start the HTTP server%s",
                      certificate ? " (--tls-cert and --tls-key must be a pair, in PEM)" : "");
    cleanup_free char *port =
        format("%u", http->mhd.MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_BIND_PORT)->port);
    cleanup_free char *address =
        format("%s://%.*s:%s/mcp", certificate ? "https" : "http",
               (int)(strrchr(options->http, ':') - options->http), options->http, port);
    log_event("info", "listening", address);
    return NULL;
}

int http_serve(struct mcp_server *server)
{
    struct http_server http = {.server = server, .closes_at = NEVER};
    log_set_notice(log_notice);
    if (load_library(&http.mhd) < 0) {
        fputs("sbx-mcp: --http needs libmicrohttpd (install the libmicrohttpd12 package)\n",
              stderr);
        return SBX_STATUS_FAILED;
    }
    cleanup_free char *certificate =
        server->options.tls_certificate ? secret_read(server->options.tls_certificate) : NULL;
    cleanup_free char *key = server->options.tls_key ? secret_read(server->options.tls_key) : NULL;
    cleanup_free char *problem = start(&http, certificate, key);
    if (problem)
        fprintf(stderr, "sbx-mcp: %s\n", problem);
    else
        run(&http);
    log_finish();
    tokens_free(http.tokens);
    free(http.probe_failure);
    return problem ? SBX_STATUS_FAILED : 0;
}
