/* Starts libmicrohttpd, and runs it in the server's own loop. */
#include "door.h"

#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define MHD_LOAD(name) good = good && (mhd->name = (__typeof__(name) *)dlsym(library, #name));

static bool load_library(struct mhd *mhd)
{
    void *library = dlopen("libmicrohttpd.so.12", RTLD_NOW | RTLD_LOCAL);
    bool good = library != NULL;
    MHD_FUNCTIONS(MHD_LOAD)
    return good;
}

static char *listen_on(const char *where, int *fd)
{
    const char *colon = strrchr(where, ':');
    bool brackets = *where == '[' && colon && colon[-1] == ']';
    cleanup_text char *host =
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

static void note_connection(void *context, struct MHD_Connection *connection, void **own,
                            enum MHD_ConnectionNotificationCode code)
{
    struct door *door = context;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        struct visitor *visitor = must(malloc(sizeof *visitor));
        *visitor = (struct visitor){
            .next = door->visitors,
            .fd = door->mhd.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)
                      ->connect_fd,
            .deadline = now() + HEADER_PATIENCE,
            .idle_since = now()};
        getnameinfo(
            door->mhd.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
                ->client_addr,
            sizeof(struct sockaddr_in6), visitor->address, sizeof visitor->address, NULL, 0,
            NI_NUMERICHOST);
        *own = visitor;
        door->visitors = visitor;
        door->visitor_count++;
        room_make_for(door, visitor);
        return;
    }
    struct visitor **link = &door->visitors;
    while (*link != *own)
        link = &(*link)->next;
    *link = (*link)->next;
    free(*own);
    door->visitor_count--;
}

static void *begin_exchange(void *context, const char *target, struct MHD_Connection *connection)
{
    struct door *door = context;
    struct exchange *exchange = must(malloc(sizeof *exchange));
    (void)target;
    *exchange = (struct exchange){
        .next = door->exchanges,
        .door = door,
        .connection = connection,
        .visitor =
            door->mhd.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
                ->socket_context,
        .peer = {.out = {.fd = -1, .keeps = true}},
        .began = now()};
    exchange->visitor->deadline = earlier(exchange->visitor->deadline, now() + HEADER_PATIENCE);
    door->exchanges = exchange;
    return exchange;
}

static enum MHD_Result advance(void *context, struct MHD_Connection *connection, const char *path,
                               const char *verb, const char *version, const char *data,
                               size_t *size, void **exchange)
{
    (void)context, (void)connection, (void)version;
    return exchange_advance(*exchange, path, verb, data, size);
}

/* Only the stateless revision takes a dropped connection for a cancellation. */
static void drop(struct exchange *exchange)
{
    exchange->dropped = true;
    if (exchange->peer.revision == REV_2026_07_28)
        tasks_cancel(exchange->door->server, &exchange->peer, NULL);
}

static void end_exchange(void *context, struct MHD_Connection *connection, void **own,
                         enum MHD_RequestTerminationCode code)
{
    struct door *door = context;
    struct exchange *exchange = *own;
    (void)connection, (void)code;
    if (!exchange)
        return;
    drop(exchange);
    exchange->visitor->deadline = now() + IDLE_PATIENCE;
    exchange->visitor->idle_since = now();
    exchange->visitor->busy = false;
    exchange->connection = NULL;
    door->responses[exchange->status]++;
    log_exchange(exchange);
}

static void resume(struct exchange *exchange)
{
    if (exchange->suspended)
        exchange->door->mhd.MHD_resume_connection(exchange->connection);
    exchange->suspended = false;
}

/* It runs on a worker, so that the loop goes on serving. */
static void parse_body(void *argument)
{
    struct exchange *exchange = argument;
    exchange->incoming = incoming_parse(exchange->body.data, exchange->body.end);
    free(exchange->body.data);
    exchange->body = (struct bytes){0};
}

static void finish_parsing(struct door *door)
{
    worker_wait(&door->parser);
    door->parsing->stage = STAGE_PARSED;
    door->parsing = NULL;
}

/* The list has the newest first, and the oldest goes next. */
static void start_parsing(struct door *door)
{
    for (struct exchange *exchange = door->exchanges; exchange; exchange = exchange->next)
        if (exchange->stage == STAGE_PARSING && exchange->connection)
            door->parsing = exchange;
    if (door->parsing)
        server_offload(door->server, &door->parser, parse_body, door->parsing);
}

static void tend_exchanges(struct door *door, const struct waits *waits)
{
    for (struct exchange **link = &door->exchanges, *exchange; (exchange = *link);) {
        if (exchange->suspended && waits_got(waits, exchange->ticket))
            drop(exchange);
        exchange->ticket = 0;
        if (exchange_can_go_on(exchange))
            resume(exchange);
        bool needed = exchange->connection || exchange->peer.open || exchange == door->parsing;
        if (needed) {
            link = &exchange->next;
            continue;
        }
        *link = exchange->next;
        writer_close(&exchange->peer.out);
        incoming_free(&exchange->incoming);
        free(exchange->body.data);
        free(exchange->events.data);
        free(exchange);
    }
}

static void prepare(struct door *door, struct waits *waits)
{
    MHD_UNSIGNED_LONG_LONG milliseconds;
    waits_add(waits,
              door->mhd.MHD_get_daemon_info(door->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
              POLLIN);
    if (door->mhd.MHD_get_timeout(door->daemon, &milliseconds) == MHD_YES)
        waits_until(waits, now() + milliseconds * 1000);
    probe_prepare(door, waits);
    log_prepare(waits);
    for (struct visitor *visitor = door->visitors; visitor; visitor = visitor->next) {
        if (now() >= visitor->deadline)
            visitor_cut(visitor);
        waits_until(waits, visitor->deadline);
    }
    /* The library does not watch a suspended connection. */
    for (struct exchange *exchange = door->exchanges; exchange; exchange = exchange->next) {
        if (exchange->stage == STAGE_PARSING)
            continue;
        if (exchange->suspended && !exchange->dropped)
            exchange->ticket = waits_add(waits, exchange->visitor->fd, POLLRDHUP);
        if (exchange->suspended ? exchange_can_go_on(exchange)
                                : !exchange->connection && !exchange->peer.open)
            waits_until(waits, 0);
    }
}

static char *load_tokens(struct door *door)
{
    const struct options *options = &door->server->options;
    const char *secrets[] = {options->token_file, options->tls_key};
    for (size_t i = 0; i < COUNT(secrets); i++)
        if (secrets[i] && sbx_pool_shows(door->server->pool, secrets[i])) {
            tokens_revoke(door->tokens);
            return format(
                "commands could read %s (keep it outside the workspace, the volumes and /usr)",
                secrets[i]);
        }
    return tokens_load(&door->tokens, options->token_file);
}

static void reload_tokens(struct door *door)
{
    cleanup_text char *problem = load_tokens(door);
    if (!problem)
        log_event("info", "tokens read", NULL);
    else if (tokens_any(door->tokens))
        log_event("error", "tokens kept as they were", problem);
    else
        log_event("error", "no token is valid, so nobody gets in", problem);
}

static void take_signal(struct door *door, int signals)
{
    struct signalfd_siginfo signal;
    if (read(signals, &signal, sizeof signal) != sizeof signal)
        return;
    if (signal.ssi_signo == SIGHUP) {
        reload_tokens(door);
    } else if (door->closes_at == NEVER) {
        door->closes_at = now() + door->server->options.drain_delay;
        log_event("info", "draining", NULL);
    } else {
        door->closes_at = door->server->options.drain_timeout = 0;
    }
}

static void run(struct door *door)
{
    const struct options *options = &door->server->options;
    struct waits waits = {0};
    int signals = catch_signals();
    while (now() < door->closes_at ||
           (door->exchanges && now() < door->closes_at + options->drain_timeout)) {
        waits.count = 0;
        waits.deadline = door->closes_at + (now() < door->closes_at ? 0 : options->drain_timeout);
        size_t signalled = waits_add(&waits, signals, POLLIN);
        prepare(door, &waits);
        server_service.prepare(door->server, &waits);
        waits_wait(&waits);
        if (waits_got(&waits, signalled))
            take_signal(door, signals);
        probe_step(door, &waits);
        server_service.step(door->server, &waits);
        if (door->parsing && worker_idle(&door->parser))
            finish_parsing(door);
        tend_exchanges(door, &waits);
        door->round_began = now();
        door->mhd.MHD_run(door->daemon);
        if (!door->parsing)
            start_parsing(door);
    }
    if (door->parsing)
        finish_parsing(door);
    probe_stop(door);
    server_service.stop(door->server);
    for (struct exchange *exchange = door->exchanges; exchange; exchange = exchange->next) {
        exchange->dropped = true;
        resume(exchange);
    }
    door->mhd.MHD_stop_daemon(door->daemon);
    tend_exchanges(door, &waits);
    free(waits.fds);
}

static char *start(struct door *door, const char *certificate, const char *key)
{
    const struct options *options = &door->server->options;
    struct MHD_OptionItem tls[] = {
        {certificate ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, (void *)certificate},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, (void *)"NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"},
        {MHD_OPTION_END}};
    int listener = -1;
    char *problem;
    if (sbx_pool_traits(door->server->pool) & SBX_REACHES_CALLER)
        return format("commands could signal this server and each other (--runtime landlock needs "
                      "Linux 6.12 for --http)");
    if (options->tls_key && (!certificate || !key))
        return format("cannot read %s: %s", key ? options->tls_certificate : options->tls_key,
                      strerror(errno));
    if ((problem = load_tokens(door)) || (problem = listen_on(options->http, &listener)))
        return problem;
    door->connections_max = room_for_connections();
    /* The library's own limit is higher, since it counts a connection that was cut for a while. */
    door->daemon = door->mhd.MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (certificate ? MHD_USE_TLS : 0), 0, NULL, NULL,
        advance, door, MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT,
        (unsigned)(door->connections_max * 3 / 2), MHD_OPTION_CONNECTION_TIMEOUT,
        (unsigned)(IDLE_PATIENCE / SECOND), MHD_OPTION_NOTIFY_CONNECTION, note_connection, door,
        MHD_OPTION_URI_LOG_CALLBACK, begin_exchange, door, MHD_OPTION_NOTIFY_COMPLETED,
        end_exchange, door, MHD_OPTION_ARRAY, tls, MHD_OPTION_END);
    if (!door->daemon)
        return format("cannot start the HTTP server%s",
                      certificate ? " (--tls-cert and --tls-key must be a pair, in PEM)" : "");
    cleanup_text char *port =
        format("%u", door->mhd.MHD_get_daemon_info(door->daemon, MHD_DAEMON_INFO_BIND_PORT)->port);
    cleanup_text char *address =
        format("%s://%.*s:%s/mcp", certificate ? "https" : "http",
               (int)(strrchr(options->http, ':') - options->http), options->http, port);
    log_event("info", "listening", address);
    return NULL;
}

int http_serve(struct server *server)
{
    struct door door = {.server = server, .closes_at = NEVER};
    log_set_notice(log_notice);
    if (!load_library(&door.mhd)) {
        fputs("sbx-mcp: --http needs libmicrohttpd (install the libmicrohttpd12 package)\n",
              stderr);
        return SBX_STATUS_FAILED;
    }
    cleanup_text char *certificate =
        server->options.tls_certificate ? secret_read(server->options.tls_certificate) : NULL;
    cleanup_text char *key = server->options.tls_key ? secret_read(server->options.tls_key) : NULL;
    cleanup_text char *problem = start(&door, certificate, key);
    if (problem)
        fprintf(stderr, "sbx-mcp: %s\n", problem);
    else
        run(&door);
    log_finish();
    tokens_free(door.tokens);
    free(door.probe_failure);
    return problem ? SBX_STATUS_FAILED : 0;
}
