/* Shares connections and memory out, so that no client can use them up for the others. */
#include "../server_clients.h"
#include "http_server.h"

#include <sys/resource.h>

/* Up to this many connections without a token stay, and an idle one with a token goes first. */
enum { ANONYMOUS_KEPT = 128 };
/* An address with this many connections without a token loses one of them to its next. */
enum { ANONYMOUS_PER_ADDRESS = 32 };
/* Beyond REQUESTS_MAX, a token with only a few requests can still have some of a reserve. */
enum { FEW_REQUESTS = 8, REQUESTS_RESERVE = 128 };

#define TOKEN_BODIES_MAX (32 * MIB)
#define BODIES_MAX (64 * MIB)

size_t quota_connections_max(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return CONNECTIONS_MAX;
    /* Sandboxes need descriptors too. */
    return smaller(CONNECTIONS_MAX, files.rlim_cur / 2);
}

void connection_shut_down(struct http_connection *connection)
{
    shutdown(connection->fd, SHUT_RDWR);
    connection->deadline = NEVER;
    connection->is_shut_down = true;
}

/* Connections of one kind, and the one of them that has been idle for longest. */
struct connection_group {
    size_t count;
    struct http_connection *oldest;
};

static void join(struct connection_group *group, struct http_connection *connection)
{
    group->count++;
    if (!group->oldest || connection->idle_since <= group->oldest->idle_since)
        group->oldest = connection;
}

void quota_evict_for(struct http_server *http, const struct http_connection *newest)
{
    struct connection_group authenticated = {0};
    struct connection_group anonymous = {0};
    struct connection_group same_address = {
        0}; /* The anonymous ones from the address of `newest`. */
    size_t others = 0;
    for (struct http_connection *connection = http->connections; connection;
         connection = connection->next) {
        if (connection == newest || connection->is_shut_down)
            continue;
        others++;
        if (connection->busy)
            continue;
        if (connection->authenticated) {
            join(&authenticated, connection);
            continue;
        }
        join(&anonymous, connection);
        if (equal(connection->address, newest->address))
            join(&same_address, connection);
    }
    if (others < http->connections_max)
        return;
    if (anonymous.count <= ANONYMOUS_KEPT && authenticated.oldest)
        connection_shut_down(authenticated.oldest);
    else if (same_address.count >= ANONYMOUS_PER_ADDRESS)
        connection_shut_down(same_address.oldest);
    else if (anonymous.oldest)
        connection_shut_down(anonymous.oldest);
}

bool quota_allows_request(const struct exchange *exchange)
{
    size_t all = 0;
    size_t own = 0;
    for (const struct exchange *other = exchange->http->exchanges; other; other = other->next) {
        bool in_progress = other->token && other->handle;
        if (other == exchange || !in_progress)
            continue;
        all++;
        if (other->peer.owner == exchange->peer.owner)
            own++;
    }
    if (own >= larger(client_share(exchange->http->server, REQUESTS_MAX), FEW_REQUESTS))
        return false;
    if (own < FEW_REQUESTS)
        return all < REQUESTS_MAX + REQUESTS_RESERVE;
    return all < REQUESTS_MAX;
}

bool quota_reserve_body(struct exchange *exchange, size_t size)
{
    if (size <= SMALL_BODY || size <= exchange->reserved)
        return true;
    size_t all = size;
    size_t own = size;
    for (const struct exchange *other = exchange->http->exchanges; other; other = other->next) {
        if (other == exchange)
            continue;
        all += other->reserved;
        if (other->peer.owner == exchange->peer.owner)
            own += other->reserved;
    }
    if (all > BODIES_MAX || own > TOKEN_BODIES_MAX)
        return false;
    exchange->reserved = size;
    return true;
}
