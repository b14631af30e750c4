/* Makes the real connection for a command's connect, and answers the call. */
#include "relay/borrowed_socket.h"
#include "relay/connection.h"

/*
 * The call waits for the far end, so that a refusal has its proper errno. But the thread of a
 * non-blocking socket has other work: after a moment its call succeeds, and a failure is a reset.
 */
#define BLOCKING_WAIT (3 * SECOND)
#define NONBLOCKING_WAIT (20 * MILLISECOND)
#define NEXT_ADDRESS_WAIT (2 * SECOND)
#define LOOKUP_WAIT_WITH_PROXY SECOND

static void give_up(struct relay *relay, struct link *link, int code)
{
    if (link->borrowed >= 0)
        relay->hooks->answered(relay->context, link->call, code);
    *link->host = '\0';
    link_close(link, true);
}

/* Commands can reach the listener too. A connection that is not the expected one is dropped. */
static int accept_from(int listener, int port)
{
    for (uint64_t deadline = clock_now() + 20 * MILLISECOND; clock_now() < deadline;) {
        struct endpoint peer;
        cleanup_fd int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0 && socket_end(fd, true, &peer) && peer.port == port)
            return fd_take(&fd);
        if (fd < 0 && (errno != EAGAIN || !fd_ready(listener, POLLIN, 20 * MILLISECOND)))
            return -1;
    }
    return errno = ETIMEDOUT, -1;
}

static void let_through(struct relay *relay, struct link *link)
{
    struct endpoint ours;
    bool ipv6 = socket_option(link->borrowed, SO_DOMAIN) == AF_INET6 &&
                !address_is_ipv4(&link->destination.address);
    int listener = relay->listeners[ipv6];
    int port = socket_end(listener, false, &ours) ? borrowed_connect(link->borrowed, &ours) : -1;
    link->inside = port < 0 ? -1 : accept_from(listener, port);
    link->answer_by = NEVER;
    if (link->inside < 0 || link_watch(relay, link, link->inside) < 0) {
        give_up(relay, link, errno == EBADF ? ENETUNREACH : errno);
        return;
    }
    borrowed_close(&link->borrowed);
    relay->hooks->answered(relay->context, link->call, 0);
}

static bool may_reach(struct relay *relay, const struct address *address)
{
    return rules_list_address(&relay->plan->allowed, address) ||
           (address_is_public(address) && !lookups_is_own(&relay->lookups, address));
}

/* Keeps the addresses that may be reached. Returns false, having refused the link, if none may. */
static bool vet(struct relay *relay, struct link *link)
{
    struct address_list *list = &link->addresses;
    char text[INET6_ADDRSTRLEN], reason[160];
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (may_reach(relay, &list->items[i]) ||
            (address_is_local(&list->items[i]) &&
             rules_allow_localhost(&relay->plan->allowed, link->destination.port)))
            list->items[kept++] = list->items[i];
    if (kept || !list->count) {
        list->count = kept;
        return true;
    }
    snprintf(reason, sizeof reason,
             "it leads to a private or local address; if you mean that, add --allow-host %s%s%s:%u",
             address_is_ipv4(list->items) ? "" : "[", address_format(list->items, text),
             address_is_ipv4(list->items) ? "" : "]", link->destination.port);
    link_refuse(relay, link, link->host, reason);
    give_up(relay, link, ENETUNREACH);
    return false;
}

static void resolve(struct relay *relay, struct link *link)
{
    if (link->local) {
        link->addresses.count = 2;
        address_parse("127.0.0.1", &link->addresses.items[0]);
        address_parse("::1", &link->addresses.items[1]);
    } else {
        /* Behind a proxy, the host may be unable to resolve anything. */
        if (!link->named)
            link->addresses = (struct address_list){{link->destination.address}, 1};
        else if (!lookups_get(&relay->lookups, link->host, &link->addresses) &&
                 clock_now() < link->retry_at)
            return;
        if (!vet(relay, link))
            return;
        if (link->proxied && !lookups_get(&relay->lookups, relay->proxy.host, &link->addresses)) {
            link->retry_at = clock_now() < link->retry_at ? link->retry_at : 0;
            return;
        }
    }
    link->state = LINK_CONNECTING;
}

static void try_next_address(struct relay *relay, struct link *link, int code)
{
    for (fd_close(&link->outside); link->tried < link->addresses.count; fd_close(&link->outside)) {
        struct endpoint far = {link->addresses.items[link->tried++],
                               link->proxied ? relay->proxy.port : link->destination.port};
        struct sockaddr_storage spelt;
        socklen_t length = endpoint_to_socket(&far, false, &spelt);
        link->retry_at =
            link->tried < link->addresses.count ? clock_now() + NEXT_ADDRESS_WAIT : NEVER;
        link->outside = socket(spelt.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (link->outside >= 0 &&
            (connect(link->outside, (struct sockaddr *)&spelt, length) == 0 ||
             errno == EINPROGRESS) &&
            link_watch(relay, link, link->outside) == 0)
            return;
        code = code == ECONNREFUSED ? code : errno;
    }
    give_up(relay, link, code);
}

static void check_connection(struct relay *relay, struct link *link)
{
    cleanup_buf struct buf request = {0};
    struct endpoint far;
    if (link->outside < 0) {
        try_next_address(relay, link, EHOSTUNREACH);
    } else if (!fd_ready(link->outside, POLLOUT, 0)) {
        if (clock_now() >= link->retry_at)
            try_next_address(relay, link, ETIMEDOUT);
    } else if (!socket_end(link->outside, true, &far) &&
               recv(link->outside, relay->chunk, 1, MSG_PEEK | MSG_DONTWAIT) <= 0 &&
               errno != ECONNRESET) {
        try_next_address(relay, link, errno);
    } else {
        link->retry_at = NEVER;
        link->state = link->proxied ? LINK_ASKING_PROXY : LINK_OPEN;
        link->up.broken = !socket_end(link->outside, true, &far);
        if (link->proxied)
            proxy_request(&relay->proxy, link->host, link->destination.port, &request);
        if (link->proxied && send(link->outside, request.data, request.length, MSG_NOSIGNAL) !=
                                 (ssize_t)request.length)
            give_up(relay, link, ECONNREFUSED);
    }
}

/* The proxy's answer stays outside, like the credentials that it may be about. */
static void check_proxy(struct relay *relay, struct link *link)
{
    enum { HEAD_MAX = 16 * 1024 };
    ssize_t got = recv(link->outside, relay->chunk, HEAD_MAX, MSG_PEEK | MSG_DONTWAIT);
    const char *end = got > 0 ? memmem(relay->chunk, (size_t)got, "\r\n\r\n", 4) : NULL;
    if (!end && got != HEAD_MAX &&
        (got < 0 ? errno == EAGAIN : !fd_ready(link->outside, POLLRDHUP, 0)))
        return;
    ssize_t length = end ? end + 4 - relay->chunk : 0;
    if (length < 12 || memcmp(relay->chunk, "HTTP/1.", 7) != 0 || relay->chunk[9] != '2' ||
        recv(link->outside, relay->chunk, (size_t)length, MSG_DONTWAIT) != length)
        give_up(relay, link, ECONNREFUSED);
    else
        link->state = LINK_OPEN;
}

void dial_advance(struct relay *relay, struct link *link)
{
    if (link->state == LINK_RESOLVING)
        resolve(relay, link);
    if (link->state == LINK_CONNECTING)
        check_connection(relay, link);
    if (link->state == LINK_ASKING_PROXY)
        check_proxy(relay, link);
    if (link->borrowed >= 0 && (link->state == LINK_OPEN || clock_now() >= link->answer_by))
        let_through(relay, link);
    if (link->state == LINK_OPEN)
        link_pump(relay, link);
}

bool relay_connect(struct relay *relay, int *socket, const struct endpoint *destination,
                   struct relay_call call)
{
    const host_rules *rules = &relay->plan->allowed;
    const char *name = resolver_name(relay, &destination->address);
    struct link wanted = {.destination = *destination,
                          .call = call,
                          .named = name != NULL,
                          .local = address_is_local(&destination->address)};
    if (name || wanted.local)
        snprintf(wanted.host, sizeof wanted.host, "%s", name ? name : "localhost");
    else
        address_format(&destination->address, wanted.host);
    /* A second connect on the same socket only asks how the first went. */
    if (socket_end(*socket, true, &(struct endpoint){0})) {
        relay->hooks->answered(relay->context, call, EISCONN);
        return true;
    }
    if (!destination->port || !(wanted.local ? rules_allow_localhost(rules, destination->port)
                                : name       ? rules_allow_name(rules, name, destination->port)
                                             : rules_allow_address(rules, destination))) {
        link_refuse(relay, &wanted, wanted.host, NULL);
        return false;
    }
    struct link *link = link_new(relay);
    if (!link) {
        relay->hooks->answered(relay->context, call, ENOBUFS);
        return true;
    }
    wanted.next = link->next;
    wanted.inside = wanted.outside = -1;
    wanted.proxied = !wanted.local && proxy_applies(&relay->proxy, wanted.host, destination->port);
    wanted.answer_by =
        clock_now() + (fcntl(*socket, F_GETFL) & O_NONBLOCK ? NONBLOCKING_WAIT : BLOCKING_WAIT);
    wanted.retry_at = wanted.proxied ? clock_now() + LOOKUP_WAIT_WITH_PROXY : NEVER;
    wanted.borrowed = fd_take(socket);
    *link = wanted;
    dial_advance(relay, link);
    return true;
}
