/*
 * Copies an open connection both ways.
 *
 * Bytes are peeked, sent, and only then taken off the source. So a slow peer holds the other back
 * as it would directly, and a connection needs no buffer of its own.
 */
#include "relay/connection.h"

#include "relay/borrowed_socket.h"

#include <netinet/tcp.h>
#include <sys/epoll.h>

enum { ROUNDS = 8, DESTINATIONS_MAX = 256 };

struct link *link_new(struct relay *relay)
{
    if (!relay->chunk)
        relay->chunk = malloc(LINK_CHUNK);
    struct link *link = relay->chunk && relay->link_count < LINKS_MAX ? malloc(sizeof *link) : NULL;
    if (!link)
        return NULL;
    *link = (struct link){.next = relay->links,
                          .inside = -1,
                          .outside = -1,
                          .borrowed = -1,
                          .answer_by = NEVER,
                          .retry_at = NEVER};
    relay->links = link;
    relay->link_count++;
    return link;
}

static int arm(const struct relay *relay, struct link *link, int fd, int operation)
{
    struct epoll_event interest = {.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET,
                                   .data.ptr = link};
    return epoll_ctl(relay->events, operation, fd, &interest);
}

int link_watch(struct relay *relay, struct link *link, int fd)
{
    /* The command's own socket decides whether small writes wait. */
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return arm(relay, link, fd, EPOLL_CTL_ADD);
}

void link_close(struct link *link, bool reset)
{
    int *sockets[] = {&link->inside, &link->outside};
    for (size_t i = 0; i < COUNT(sockets); i++) {
        if (reset && *sockets[i] >= 0)
            (void)setsockopt(*sockets[i], SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                             sizeof(struct linger));
        fd_close(sockets[i]);
    }
    borrowed_close(&link->borrowed);
    buf_free(&link->hello.passed);
    link->state = LINK_CLOSED;
}

void link_refuse(struct relay *relay, const struct link *link, const char *host, const char *reason)
{
    relay->hooks->refused(relay->context, link->call.run,
                          &(struct violation){.host = host,
                                              .ip = link->named ? NULL : link->host,
                                              .port = link->destination.port,
                                              .reason = reason});
}

void link_count(struct relay *relay, struct link *link)
{
    if (!*link->host || (link->counted && !link->up.bytes && !link->down.bytes))
        return;
    bool listed = relay->traffic.count < DESTINATIONS_MAX;
    struct traffic *entry = NULL;
    each (known, relay->traffic)
        if ((equal(known->host, link->host) && known->port == link->destination.port) ||
            (!entry && equal(known->host, "*")))
            entry = known;
    if (!entry) {
        const char *host = listed ? arena_copy(&relay->traffic_arena, link->host) : "*";
        entry = vec_push(&relay->traffic_arena, &relay->traffic);
        *entry = (struct traffic){.host = host, .port = listed ? link->destination.port : 0};
    }
    entry->connections += !link->counted;
    entry->sent += link->up.bytes;
    entry->received += link->down.bytes;
    link->counted = true;
    link->up.bytes = link->down.bytes = 0;
}

/* Returns whether the command's bytes may pass. */
static bool inspect(struct relay *relay, struct link *link, size_t size, bool ended)
{
    char other[HOST_NAME_SIZE], reason[HOST_NAME_SIZE + 96];
    enum hello verdict =
        hello_judge(&link->hello, (const uint8_t *)relay->chunk, size, ended, link->host, other);
    if (verdict == HELLO_OTHER_HOST) {
        snprintf(reason, sizeof reason,
                 *other ? "it was named on a connection to %s, which may serve only that name"
                        : "the first TLS hello or HTTP request to %s could not be read",
                 link->host);
        link_refuse(relay, link, *other ? other : link->host, reason);
        link_close(link, true);
    }
    link->inspected = verdict == HELLO_FINE;
    return verdict == HELLO_FINE || verdict == HELLO_UNDECIDED;
}

static void copy(struct relay *relay, struct link *link, struct flow *flow, int from, int to)
{
    for (int round = 0; !flow->ended && link->state == LINK_OPEN; round++) {
        if (round == ROUNDS) {
            /* Others get their turn; this makes the event come again. */
            arm(relay, link, from, EPOLL_CTL_MOD);
            return;
        }
        bool inspecting = flow == &link->up && link->named && !link->inspected;
        /* This is asked first, since more bytes could arrive between the peek and the end. */
        bool ended = inspecting && fd_ready(from, POLLRDHUP, 0);
        ssize_t got = recv(from, relay->chunk, LINK_CHUNK, MSG_PEEK | MSG_DONTWAIT);
        if (got < 0 && errno == EAGAIN)
            return;
        if (got <= 0) {
            flow->ended = true;
            if (got < 0 || (flow == &link->up ? link->down.broken : link->up.broken))
                link_close(link, true);
            else
                shutdown(to, SHUT_WR);
            return;
        }
        if (inspecting && !inspect(relay, link, (size_t)got, ended))
            return;
        ssize_t sent = send(to, relay->chunk, (size_t)got, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0) {
            /* What the broken side had already sent is still delivered, by the other flow. */
            flow->ended = flow->broken = errno != EAGAIN;
            return;
        }
        if (inspecting && !link->inspected)
            hello_pass(&link->hello, (const uint8_t *)relay->chunk, (size_t)sent);
        flow->bytes += (uint64_t)sent;
        if (recv(from, relay->chunk, (size_t)sent, MSG_TRUNC | MSG_DONTWAIT) != sent)
            link_close(link, true);
    }
}

void link_pump(struct relay *relay, struct link *link)
{
    copy(relay, link, &link->up, link->inside, link->outside);
    copy(relay, link, &link->down, link->outside, link->inside);
    if (link->down.broken)
        copy(relay, link, &link->up, link->inside, link->outside);
    if (link->state == LINK_OPEN && link->up.ended && link->down.ended)
        link_close(link, link->up.broken || link->down.broken);
}
