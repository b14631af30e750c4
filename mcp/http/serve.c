/* Sets up the HTTP transport, and runs its loop until it has drained. */
#include "http_server.h"

#include <netdb.h>
#include <signal.h>
#include <sys/signalfd.h>

static int load_library(struct mhd *mhd)
{
    static const char *const names[] = {MHD_FUNCTIONS(DYNAMIC_NAME) NULL};
    return dynamic_load("libmicrohttpd.so.12", names, mhd, NULL);
}

/* Resolves ADDR:PORT, where an IPv6 address stands in brackets. Returns NULL if it cannot. */
static struct addrinfo *resolve(const char *where)
{
    const char *colon = strrchr(where, ':');
    if (!colon)
        return NULL;
    const char *port = colon + 1;
    if (!*port || strtoul(port, NULL, 10) > UINT16_MAX)
        return NULL;
    const char *start = where;
    const char *end = colon;
    if (*start == '[' && end[-1] == ']') {
        start++;
        end--;
    }
    if (start == end)
        return NULL;
    cleanup_free char *host = must(strndup(start, (size_t)(end - start)));
    struct addrinfo wanted = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    if (getaddrinfo(host, port, &wanted, &found) != 0)
        return NULL;
    return found;
}

static int open_listener(const struct addrinfo *address)
{
    cleanup_fd int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    int on = 1;
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0)
        return -1;
    if (bind(fd, address->ai_addr, address->ai_addrlen) < 0)
        return -1;
    if (listen(fd, SOMAXCONN) < 0)
        return -1;
    return fd_take(&fd);
}

/* Like the other steps of the set-up, it returns NULL, or what is wrong, to free. */
static char *listen_on(const char *where, int *fd)
{
    struct addrinfo *address = resolve(where);
    if (!address)
        return format("bad --http '%s': expected ADDR:PORT, such as 127.0.0.1:8080", where);
    char *problem = NULL;
    *fd = open_listener(address);
    if (*fd < 0)
        problem = format("cannot listen on %s: %s (check --http)", where, strerror(errno));
    freeaddrinfo(address);
    return problem;
}

/* A command that could read the tokens or the TLS key could act as any client, or as the server. */
static char *load_tokens(struct http_server *http)
{
    const struct mcp_options *options = &http->server->options;
    const char *secrets[] = {options->token_file, options->tls_key};
    for (size_t i = 0; i < COUNT(secrets); i++) {
        if (!secrets[i] || !sbx_pool_shows(http->server->pool, secrets[i]))
            continue;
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
    cleanup_free char *refusal = admission_update(http);
    admission_log(http);
    if (refusal)
        log_event("error", "a token is left out", refusal);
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
        /* A second signal ends the server at once. */
        http->closes_at = 0;
        http->server->options.drain_timeout = 0;
    }
}

/* Until when the loop goes on. Requests in progress get --drain-timeout after the server closes. */
static uint64_t serves_until(const struct http_server *http, uint64_t now)
{
    if (now < http->closes_at || !http->exchanges)
        return http->closes_at;
    return http->closes_at + http->server->options.drain_timeout;
}

static void run_round(struct http_server *http, struct watch *watch, int signals)
{
    watch_reset(watch);
    watch_until(watch, serves_until(http, clock_now()));
    watch_add(watch, signals, POLLIN);
    daemon_prepare(http, watch);
    probe_prepare(http, watch);
    log_prepare(watch);
    server_service.prepare(http->server, watch);
    loop_wait(watch);
    if (watch_got(watch, signals))
        take_signal(http, signals);
    probe_step(http, watch);
    server_service.step(http->server, watch);
    daemon_step(http, watch);
}

static bool should_go_on(const struct http_server *http)
{
    uint64_t now = clock_now();
    return now < serves_until(http, now);
}

static void run(struct http_server *http)
{
    struct watch watch = {0};
    int signals = loop_catch_signals();
    while (should_go_on(http))
        run_round(http, &watch, signals);
    daemon_finish_parsing(http);
    probe_stop(http);
    server_service.stop(http->server);
    daemon_stop(http);
    buf_free(&watch.entries);
}

/* The texts of --tls-cert and --tls-key. Both are NULL without TLS. */
struct tls_files {
    char *certificate;
    char *key;
};

static char *read_tls_files(const struct mcp_options *options, struct tls_files *tls)
{
    if (!options->tls_key)
        return NULL;
    tls->key = secret_read(options->tls_key);
    if (!tls->key)
        return format("cannot read %s: %s", options->tls_key, strerror(errno));
    tls->certificate = secret_read(options->tls_certificate);
    if (!tls->certificate)
        return format("cannot read %s: %s", options->tls_certificate, strerror(errno));
    return NULL;
}

/* The port comes from the socket, since the kernel chooses it for a port of 0. */
static void log_address(const struct http_server *http)
{
    const struct mcp_options *options = &http->server->options;
    const char *scheme = options->tls_key ? "https" : "http";
    int host_length = (int)(strrchr(options->http, ':') - options->http);
    unsigned port = http->mhd.MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_BIND_PORT)->port;
    cleanup_free char *address =
        format("%s://%.*s:%u/mcp", scheme, host_length, options->http, port);
    log_event("info", "listening", address);
}

static char *start(struct http_server *http, struct tls_files *tls)
{
    const struct mcp_options *options = &http->server->options;
    if (load_library(&http->mhd) < 0)
        return format("--http needs libmicrohttpd (install the libmicrohttpd12 package)");
    if (sbx_pool_traits(http->server->pool) & SBX_REACHES_CALLER)
        return format("commands could signal this server and each other (--runtime landlock needs "
                      "Linux 6.12 for --http)");
    int listener = -1;
    char *problem = read_tls_files(options, tls);
    if (!problem)
        problem = load_tokens(http);
    if (!problem)
        problem = admission_update(http);
    if (!problem)
        problem = listen_on(options->http, &listener);
    if (problem)
        return problem;
    if (daemon_start(http, listener, tls->certificate, tls->key))
        return NULL;
    if (tls->key)
        return format(
            "cannot start the HTTP server (--tls-cert and --tls-key must be a pair, in PEM)");
    return format("cannot start the HTTP server");
}

int http_serve(struct mcp_server *server)
{
    struct http_server http = {.server = server, .closes_at = NEVER};
    struct tls_files tls = {0};
    int status = 0;
    log_set_notice(log_notice);
    cleanup_free char *problem = start(&http, &tls);
    if (problem) {
        fprintf(stderr, "sbx-mcp: %s\n", problem);
        status = SBX_STATUS_FAILED;
    } else {
        log_address(&http);
        admission_log(&http);
        if (server->caches_problem)
            log_event("warning", "each sandbox has caches of its own",
                      sbx_error_message(server->caches_problem));
        run(&http);
    }
    log_finish();
    tokens_free(http.tokens);
    free(http.probe.failure);
    free(tls.certificate);
    free(tls.key);
    return status;
}
