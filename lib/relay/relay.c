/* The relay's loop, and published ports. */
#include "common/base/file.h"
#include "relay/connection.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#define WIND_DOWN (2 * SECOND)
#define PUBLISH_RETRY (25 * MILLISECOND)

/* Other sandboxes may share a published socket. Only when none has taken a connection for this
 * many retries is it turned away. */
enum { PUBLISH_RETRIES = 40 };

static int take_network(struct relay *relay, struct message *network, sbx_error **err)
{
    cleanup_buf struct buf settings = {0};
    cleanup_fd int file = message_take_fd(network);
    struct rlimit files;
    if (fd_read_all(file, &settings, MIB) < 0 ||
        codec_decode(proxy_codec, &relay->proxy, buf_text(&settings), settings.length,
                     &relay->arena) < 0)
        return fail_errno(err, "cannot read the proxy's settings");
    each (port, relay->plan->published)
        *vec_push(&relay->arena, &relay->published) =
            (struct published){.listener = message_take_fd(network), .port = port->port};
    relay->events = epoll_create1(EPOLL_CLOEXEC);
    relay->lookups.signal = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (relay->events < 0 || relay->lookups.signal < 0)
        return fail_errno(err, "cannot start the relay");
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    return 0;
}

struct relay *relay_new(const struct plan *plan, const struct relay_hooks *hooks, void *context,
                        struct message *network, sbx_error **err)
{
    struct relay *relay = malloc(sizeof *relay);
    if (!relay) {
        error_set(err, ENOMEM, "out of memory");
        return NULL;
    }
    *relay = (struct relay){.plan = plan,
                            .hooks = hooks,
                            .context = context,
                            .resolver = -1,
                            .listeners = {-1, -1},
                            .events = -1,
                            .lookups.signal = -1};
    if (!network->fd_count || take_network(relay, network, err) == 0)
        return relay;
    arena_free(&relay->arena);
    free(relay);
    return NULL;
}

void relay_attach(struct relay *relay, int resolver, int listener4, int listener6)
{
    relay->resolver = resolver;
    relay->listeners[0] = listener4;
    relay->listeners[1] = listener6;
}

static uint64_t next_timer(const struct link *link)
{
    return smaller(link->answer_by, link->retry_at ? link->retry_at : NEVER);
}

void relay_watch(struct relay *relay, struct watch *watch)
{
    watch_add(watch, relay->resolver, POLLIN);
    watch_add(watch, relay->events, POLLIN);
    watch_add(watch, relay->lookups.signal, POLLIN);
    for (const struct link *link = relay->links; link; link = link->next)
        watch_until(watch, link->state == LINK_CLOSED ? 0 : next_timer(link));
    if (relay_sending(relay))
        watch_until(watch, relay->sending_until);
    each (port, relay->published) {
        if (port->retry_at)
            watch_until(watch, port->retry_at);
        else if (!port->asking && relay->resolver >= 0)
            watch_add(watch, port->listener, POLLIN);
    }
}

/* A connection is accepted only once something inside is known to listen for it. */
static void step_published(struct relay *relay, struct published *port, const struct watch *watch)
{
    bool waiting = watch_got(watch, port->listener);
    if (port->retry_at && clock_now() >= port->retry_at) {
        port->retry_at = 0;
        waiting = fd_ready(port->listener, POLLIN, 0);
        port->failures = waiting ? port->failures : 0;
    }
    if (waiting && !port->asking) {
        port->asking = true;
        relay->hooks->wants_inside(relay->context, port->port);
    }
}

void relay_connected_inside(struct relay *relay, uint16_t number, int socket)
{
    cleanup_fd int inside = socket;
    struct published *port = NULL;
    each (candidate, relay->published)
        if (!port && candidate->asking && candidate->port == number)
            port = candidate;
    if (!port)
        return;
    port->asking = false;
    if (inside < 0 && ++port->failures < PUBLISH_RETRIES) {
        port->retry_at = clock_now() + PUBLISH_RETRY;
        return;
    }
    port->failures = 0;
    cleanup_fd int outside = accept4(port->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    struct link *link = outside >= 0 ? link_new(relay) : NULL;
    if (!link)
        return;
    link->inside = fd_take(&inside);
    link->outside = fd_take(&outside);
    link->state = LINK_OPEN;
    if (link->inside < 0 || link_watch(relay, link, link->inside) < 0 ||
        link_watch(relay, link, link->outside) < 0)
        link_close(link, true);
}

static void step_links(struct relay *relay, bool lookups_changed)
{
    uint64_t now = clock_now();
    for (struct link **place = &relay->links; *place;) {
        struct link *link = *place;
        if (link->state != LINK_CLOSED &&
            (now >= next_timer(link) || (lookups_changed && link->state == LINK_RESOLVING)))
            dial_advance(relay, link);
        if (link->state != LINK_CLOSED) {
            place = &link->next;
            continue;
        }
        link_count(relay, link);
        *place = link->next;
        relay->link_count--;
        free(link);
    }
}

void relay_step(struct relay *relay, const struct watch *watch)
{
    struct epoll_event events[128];
    eventfd_t finished = 0;
    if (watch_got(watch, relay->resolver))
        relay_answer_lookups(relay);
    if (watch_got(watch, relay->lookups.signal))
        (void)eventfd_read(relay->lookups.signal, &finished);
    int count =
        watch_got(watch, relay->events) ? epoll_wait(relay->events, events, COUNT(events), 0) : 0;
    for (int i = 0; i < count; i++)
        dial_advance(relay, events[i].data.ptr);
    each (port, relay->published)
        step_published(relay, port, watch);
    step_links(relay, finished > 0);
}

void relay_wind_down(struct relay *relay)
{
    relay->sending_until = clock_now() + WIND_DOWN;
    fd_close(&relay->resolver);
    each (port, relay->published)
        fd_close(&port->listener);
    relay->published.count = 0;
    for (struct link *link = relay->links; link; link = link->next)
        if (link->borrowed >= 0)
            link_close(link, true);
}

bool relay_sending(const struct relay *relay)
{
    char byte;
    for (const struct link *link = relay->links; link && clock_now() < relay->sending_until;
         link = link->next)
        if (link->state != LINK_CLOSED && !link->up.ended &&
            recv(link->inside, &byte, 1, MSG_PEEK | MSG_DONTWAIT) != 0)
            return true;
    return false;
}

void relay_take_traffic(struct relay *relay, struct arena *arena, traffic_list *traffic)
{
    for (struct link *link = relay->links; link; link = link->next)
        if (link->state >= LINK_OPEN)
            link_count(relay, link);
    each (entry, relay->traffic) {
        entry->host = arena_copy(arena, entry->host);
        *vec_push(arena, traffic) = *entry;
    }
    arena_free(&relay->traffic_arena);
    relay->traffic = (traffic_list){0};
}
