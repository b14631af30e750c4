/* Judges a destination, makes the real connection, and answers the command's connect. */
#include "relay/dial.h"

#include "common/network/sockets.h"
#include "relay/connection.h"
#include "relay/http_fields.h"
#include "relay/interceptor.h"
#include "relay/plain_http.h"
#include "relay/resolver.h"
#include "relay/tell_keeper.h"

#define NEXT_ADDRESS_WAIT (2 * SECOND)
/* Behind a proxy, the host may be unable to resolve anything. */
#define LOOKUP_WAIT_WITH_PROXY SECOND

enum { PROXY_HEAD_MAX = 16 * 1024 };
/* Each of these has buffers, and no limit of the sandbox counts the relay's memory. */
enum { INTERCEPTED_MAX = 512 };

static void answer(struct connection *connection, int code)
{
    if (connection->owes_answer)
        tell_answer(connection->id, code);
    connection->owes_answer = false;
    connection->answer_by = NEVER;
}

static void give_up(struct connection *connection, int code)
{
    answer(connection, code);
    connection->failed = true;
    connection_reset(connection);
}

static bool is_listed(const host_rules *rules, const struct target *target)
{
    uint16_t port = target->endpoint.port;
    if (port == 0)
        return false;
    if (target->kind == TARGET_LOCALHOST)
        return rules_allow_localhost(rules, port);
    if (target->kind == TARGET_NAME)
        return rules_allow_name(rules, target->host, port);
    return rules_allow_address(rules, &target->endpoint);
}

/* Whoever owns an allowed name can point it at the host, or at a private network behind it. */
static bool may_reach(struct relay *relay, const struct address *address, uint16_t port)
{
    if (rules_list_address(&relay->rules, address))
        return true;
    if (address_is_local(address))
        return rules_allow_localhost(&relay->rules, port);
    return address_is_public(address) && !lookups_is_own(&relay->lookups, address);
}

/* Keeps those of `found` that may be reached. Returns false, having refused, if that is none. */
static bool vet(struct relay *relay, struct connection *connection,
                const struct address_list *found)
{
    const struct target *target = &connection->target;
    struct address_list *vetted = &connection->vetted;
    vetted->count = 0;
    for (size_t i = 0; i < found->count; i++)
        if (may_reach(relay, &found->items[i], target->endpoint.port))
            address_list_add(vetted, &found->items[i]);
    if (vetted->count > 0 || found->count == 0)
        return true;
    enum refusal_kind kind = REFUSED_PRIVATE_ADDRESS;
    if (target->kind == TARGET_NAME)
        kind = REFUSED_PRIVATE_NAME;
    tell_refusal(kind, target, NULL, &found->items[0]);
    give_up(connection, ENETUNREACH);
    return false;
}

/* Returns false while the target's addresses are still worth waiting for. */
static bool find_addresses(struct relay *relay, const struct connection *connection,
                           struct address_list *found)
{
    const struct target *target = &connection->target;
    if (target->kind == TARGET_ADDRESS) {
        *found = (struct address_list){{target->endpoint.address}, 1};
        return true;
    }
    if (lookups_get(&relay->lookups, target->host, found))
        return true;
    return clock_now() >= connection->retry_at;
}

static void resolve(struct relay *relay, struct connection *connection)
{
    struct address_list *addresses = &connection->addresses;
    struct address_list found;
    if (connection->target.kind == TARGET_LOCALHOST) {
        addresses->count = 2;
        address_parse("127.0.0.1", &addresses->items[0]);
        address_parse("::1", &addresses->items[1]);
        connection->state = CONNECTION_CONNECTING;
        return;
    }
    if (!find_addresses(relay, connection, &found))
        return;
    if (!vet(relay, connection, &found))
        return;
    if (!connection->proxied) {
        *addresses = connection->vetted;
    } else if (!lookups_get(&relay->lookups, relay->proxy.host, addresses)) {
        /* The target has had its time. Only the end of a lookup wakes the connection now. */
        if (clock_now() >= connection->retry_at)
            connection->retry_at = 0;
        return;
    }
    connection->state = CONNECTION_CONNECTING;
}

static int start_connecting(struct relay *relay, struct connection *connection,
                            const struct address *address)
{
    struct endpoint far = {*address, connection->target.endpoint.port};
    struct sockaddr_storage spelt;
    if (connection->proxied)
        far.port = relay->proxy.port;
    socklen_t length = endpoint_to_socket(&far, false, &spelt);
    connection->outside = socket(spelt.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connection->outside < 0)
        return -1;
    if (connect(connection->outside, (struct sockaddr *)&spelt, length) < 0 && errno != EINPROGRESS)
        return -1;
    return connection_watch(relay, connection, connection->outside);
}

/* `code` says why the last address failed. A refusal says more than any error after it. */
static void try_next_address(struct relay *relay, struct connection *connection, int code)
{
    const struct address_list *addresses = &connection->addresses;
    while (connection->tried < addresses->count) {
        const struct address *address = &addresses->items[connection->tried];
        connection->tried++;
        connection->retry_at = NEVER;
        if (connection->tried < addresses->count)
            connection->retry_at = clock_now() + NEXT_ADDRESS_WAIT;
        fd_close(&connection->outside);
        if (start_connecting(relay, connection, address) == 0)
            return;
        if (code != ECONNREFUSED)
            code = errno;
    }
    fd_close(&connection->outside);
    if (connection->proxied)
        tell_proxy_trouble(PROXY_SILENT, &connection->target, 0);
    give_up(connection, code);
}

/* A server may accept, send and reset before the relay looks. If this is false, errno says why. */
static bool was_accepted(int socket)
{
    char byte;
    if (socket_is_connected(socket))
        return true;
    if (recv(socket, &byte, 1, MSG_PEEK | MSG_DONTWAIT) > 0)
        return true;
    return errno == ECONNRESET;
}

/* `status` is 0 if the proxy gave none. */
static void give_up_on_proxy(struct connection *connection, unsigned status)
{
    if (status == 0)
        tell_proxy_trouble(PROXY_SILENT, &connection->target, 0);
    else
        tell_proxy_trouble(PROXY_REFUSED_TUNNEL, &connection->target, status);
    give_up(connection, ECONNREFUSED);
}

static void ask_proxy(const struct relay *relay, struct connection *connection)
{
    cleanup_buf struct buf request = {0};
    const struct target *target = &connection->target;
    proxy_request(&relay->proxy, target->host, target->endpoint.port, &request);
    connection->state = CONNECTION_ASKING_PROXY;
    ssize_t sent = send(connection->outside, request.data, request.length, MSG_NOSIGNAL);
    if (sent != (ssize_t)request.length)
        give_up_on_proxy(connection, 0);
}

static void check_connection(struct relay *relay, struct connection *connection)
{
    if (connection->outside < 0) {
        try_next_address(relay, connection, EHOSTUNREACH);
        return;
    }
    if (!fd_ready(connection->outside, POLLOUT, 0)) {
        if (clock_now() >= connection->retry_at)
            try_next_address(relay, connection, ETIMEDOUT);
        return;
    }
    if (!was_accepted(connection->outside)) {
        try_next_address(relay, connection, errno);
        return;
    }
    connection->retry_at = NEVER;
    connection->up.broken = !socket_is_connected(connection->outside);
    if (connection->proxied && !connection->plain.tunnel_status)
        ask_proxy(relay, connection);
    else
        connection->state = CONNECTION_OPEN;
}

/* `got` is the result of a peek that found no whole head. */
static bool proxy_may_say_more(int socket, ssize_t got)
{
    if (got < 0)
        return errno == EAGAIN;
    if (got == PROXY_HEAD_MAX)
        return false;
    return !fd_ready(socket, POLLRDHUP, 0);
}

/* Squid by default gives tunnels only to port 443, but takes HTTP requests for other ports. */
static void do_without_tunnel(struct relay *relay, struct connection *connection, unsigned status)
{
    if (connection->is_intercepted || !plain_http_is_worth_trying(&connection->target, status)) {
        give_up_on_proxy(connection, status);
        return;
    }
    plain_http_begin(relay, connection, status);
    /* The proxy's address that has answered is tried again. */
    connection->tried--;
    connection->state = CONNECTION_CONNECTING;
    try_next_address(relay, connection, ECONNREFUSED);
}

/* The proxy's answer stays outside, like the credentials that it may be about. */
static void check_proxy(struct relay *relay, struct connection *connection)
{
    static const char end_of_head[] = "\r\n\r\n";
    char *head = relay->chunk;
    const char *end = NULL;
    ssize_t got = recv(connection->outside, head, PROXY_HEAD_MAX, MSG_PEEK | MSG_DONTWAIT);
    if (got > 0)
        end = memmem(head, (size_t)got, end_of_head, strlen(end_of_head));
    if (!end) {
        if (!proxy_may_say_more(connection->outside, got))
            give_up_on_proxy(connection, 0);
        return;
    }
    size_t length = (size_t)(end - head) + strlen(end_of_head);
    unsigned status = http_status_of(head, length);
    if (status / 100 != HTTP_SUCCESS_CLASS) {
        do_without_tunnel(relay, connection, status);
        return;
    }
    if (recv(connection->outside, head, length, MSG_DONTWAIT) != (ssize_t)length) {
        give_up(connection, ECONNREFUSED);
        return;
    }
    connection->state = CONNECTION_OPEN;
}

void dial_advance(struct relay *relay, struct connection *connection)
{
    if (connection->state == CONNECTION_RESOLVING)
        resolve(relay, connection);
    if (connection->state == CONNECTION_CONNECTING)
        check_connection(relay, connection);
    if (connection->state == CONNECTION_ASKING_PROXY)
        check_proxy(relay, connection);

    bool open = connection->state == CONNECTION_OPEN;
    if (open || clock_now() >= connection->answer_by)
        answer(connection, 0);
    if (!open || connection->inside < 0)
        return;
    if (connection->is_intercepted)
        interceptor_pump(relay, connection);
    else if (connection->plain.tunnel_status)
        plain_http_pump(relay, connection);
    else
        connection_pump(relay, connection);
}

uint64_t dial_next_timer(const struct connection *connection)
{
    if (connection->retry_at == 0)
        return connection->answer_by;
    return smaller(connection->answer_by, connection->retry_at);
}

static struct target target_of(const struct relay *relay,
                               const struct relay_destination *destination)
{
    const struct address *address = &destination->endpoint.address;
    struct target target = {.endpoint = destination->endpoint, .run = destination->run};
    const char *name = resolver_name(relay, address);
    if (name) {
        target.kind = TARGET_NAME;
        snprintf(target.host, sizeof target.host, "%s", name);
    } else if (address_is_local(address)) {
        target.kind = TARGET_LOCALHOST;
        snprintf(target.host, sizeof target.host, "localhost");
    } else {
        target.kind = TARGET_ADDRESS;
        address_format(address, target.host);
    }
    return target;
}

static bool is_intercepted(const struct relay *relay, const struct target *target)
{
    struct far_end far = target_far_end(target);
    return request_rules_name(&relay->interception.rules, &far) ||
           secrets_are_for(&relay->interception.secrets, &far);
}

static size_t count_intercepted(const struct relay *relay)
{
    size_t count = 0;
    each_connection (connection, relay)
        if (connection->is_intercepted)
            count++;
    return count;
}

void dial_begin(struct relay *relay, const struct relay_destination *destination)
{
    struct target target = target_of(relay, destination);
    bool listed = is_listed(&relay->rules, &target);
    /* Libraries connect to port 0 only to learn their own address. */
    if (!listed && destination->may_ask && target.endpoint.port) {
        tell_question(destination->id, &target);
        return;
    }
    if (!listed) {
        enum refusal_kind kind = REFUSED_ADDRESS;
        if (target.kind == TARGET_NAME)
            kind = REFUSED_NAME;
        tell_refusal(kind, &target, NULL, NULL);
        tell_answer(destination->id, ANSWER_NOT_LISTED);
        return;
    }
    bool intercepts = is_intercepted(relay, &target);
    struct connection *connection = NULL;
    if (!intercepts || count_intercepted(relay) < INTERCEPTED_MAX)
        connection = connection_new(relay);
    if (!connection) {
        tell_answer(destination->id, ENOBUFS);
        return;
    }
    connection->id = destination->id;
    connection->target = target;
    connection->is_intercepted = intercepts;
    connection->owes_answer = true;
    connection->answer_by = clock_now() + destination->patience;
    if (target.kind != TARGET_LOCALHOST)
        connection->proxied = proxy_applies(&relay->proxy, target.host, target.endpoint.port);
    if (connection->proxied)
        connection->retry_at = clock_now() + LOOKUP_WAIT_WITH_PROXY;
    dial_advance(relay, connection);
}

static struct connection *find_awaiting_stream(const struct relay *relay, uint64_t id)
{
    each_connection (connection, relay) {
        if (connection->id != id)
            continue;
        if (connection->state != CONNECTION_CLOSED && connection->inside < 0)
            return connection;
    }
    return NULL;
}

void dial_attach(struct relay *relay, uint64_t id, int stream)
{
    struct connection *connection = find_awaiting_stream(relay, id);
    if (!connection) {
        /* It has failed since the answer, and the command learns that from a reset. */
        socket_reset(&stream);
        return;
    }
    connection->inside = stream;
    if (connection_watch(relay, connection, stream) < 0)
        give_up(connection, ENETUNREACH);
}

static bool is_still_allowed(struct relay *relay, const struct connection *connection)
{
    const struct target *target = &connection->target;
    if (target->kind == TARGET_PUBLISHED)
        return true;
    if (!is_listed(&relay->rules, target))
        return false;
    for (size_t i = 0; i < connection->vetted.count; i++)
        if (!may_reach(relay, &connection->vetted.items[i], target->endpoint.port))
            return false;
    return true;
}

/* The command has done nothing forbidden, so this is no violation. */
void dial_enforce_rules(struct relay *relay)
{
    each_connection (connection, relay) {
        if (is_still_allowed(relay, connection))
            continue;
        if (connection->state < CONNECTION_OPEN)
            give_up(connection, ENETUNREACH);
        else
            connection_reset(connection);
    }
}
