/* The relay's start, its loop, and the keeper's orders. */
#include "relay/relay.h"

#include "common/base/file.h"
#include "common/base/proc.h"
#include "relay/connection.h"
#include "relay/dial.h"
#include "relay/interceptor.h"
#include "relay/relay_rights.h"
#include "relay/resolver.h"
#include "relay/tell_keeper.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#define SETTINGS_MAX (16 * MIB)
enum { EVENTS_IN_A_TURN = 128, SPARE_DESCRIPTORS = 256 };

/* An event names its descriptor's variable, or else a connection. */
static int watch_variable(const struct relay *relay, int *fd)
{
    struct epoll_event interest = {.events = EPOLLIN, .data.ptr = fd};
    return epoll_ctl(relay->events, EPOLL_CTL_ADD, *fd, &interest);
}

static int take_rules(struct relay *relay, const struct message *order)
{
    arena_free(&relay->rules_arena);
    relay->rules = (host_rules){0};
    if (message_decode(order, host_rules_codec, &relay->rules, &relay->rules_arena) < 0)
        return -1;
    dial_enforce_rules(relay);
    return 0;
}

static int take_resolver(struct relay *relay, struct message *order)
{
    relay->resolver = message_take_fd(order);
    return watch_variable(relay, &relay->resolver);
}

static int take_destination(struct relay *relay, const struct message *order)
{
    struct relay_destination destination;
    if (message_value(order, &destination, sizeof destination) < 0)
        return -1;
    dial_begin(relay, &destination);
    return 0;
}

static int take_stream(struct relay *relay, struct message *order)
{
    uint64_t id;
    if (message_value(order, &id, sizeof id) < 0)
        return -1;
    dial_attach(relay, id, message_take_fd(order));
    return 0;
}

static int join_streams(struct relay *relay, struct message *order)
{
    struct connection *connection = connection_new(relay);
    if (!connection)
        return 0;
    connection->state = CONNECTION_OPEN;
    connection->inside = message_take_fd(order);
    connection->outside = message_take_fd(order);
    if (connection_watch(relay, connection, connection->inside) < 0 ||
        connection_watch(relay, connection, connection->outside) < 0)
        connection_reset(connection);
    return 0;
}

static void begin_drain(struct relay *relay)
{
    relay->drain_until = clock_now() + RELAY_DRAIN_TIME;
    each_connection (connection, relay)
        if (connection->inside < 0)
            connection_reset(connection);
}

static int obey(struct relay *relay, struct message *order)
{
    switch (order->type) {
    case RELAY_RULES:
        return take_rules(relay, order);
    case RELAY_RESOLVER:
        return take_resolver(relay, order);
    case RELAY_CONNECT:
        return take_destination(relay, order);
    case RELAY_STREAM:
        return take_stream(relay, order);
    case RELAY_JOIN:
        return join_streams(relay, order);
    case RELAY_ASK:
        relay->asks = true;
        return 0;
    case RELAY_SYNC:
        relay->syncs_owed++;
        return 0;
    case RELAY_DRAIN:
        begin_drain(relay);
        return 0;
    default:
        return fail_with(EBADMSG);
    }
}

/* A relay that has missed an order could be holding old rules, so it ends. */
static void hear_keeper(struct relay *relay)
{
    for (;;) {
        cleanup_message struct message order = {0};
        int received = channel_receive(&relay->orders, &order);
        if (received == 0)
            return;
        if (received < 0)
            _exit(EXIT_FAILURE);
        if (obey(relay, &order) < 0)
            _exit(EXIT_FAILURE);
    }
}

static void take_finished_lookups(struct relay *relay)
{
    eventfd_t count;
    (void)eventfd_read(relay->lookups.signal, &count);
    resolver_resume(relay);
    each_connection (connection, relay)
        if (connection->state == CONNECTION_RESOLVING)
            dial_advance(relay, connection);
}

static void handle_event(struct relay *relay, void *source)
{
    if (source == &relay->orders.fd)
        hear_keeper(relay);
    else if (source == &relay->resolver)
        resolver_answer(relay);
    else if (source == &relay->lookups.signal)
        take_finished_lookups(relay);
    else
        dial_advance(relay, source);
}

static void handle_timers(struct relay *relay)
{
    uint64_t now = clock_now();
    each_connection (connection, relay)
        if (now >= dial_next_timer(connection))
            dial_advance(relay, connection);
}

/* In milliseconds, as epoll_wait takes it. */
static int time_to_wait(const struct relay *relay)
{
    if (relay->syncs_owed > 0)
        return 0;
    uint64_t deadline = relay->drain_until;
    each_connection (connection, relay)
        deadline = smaller(deadline, dial_next_timer(connection));
    if (deadline == NEVER)
        return -1;
    uint64_t now = clock_now();
    if (deadline <= now)
        return 0;
    return (int)smaller((deadline - now + MILLISECOND - 1) / MILLISECOND, INT_MAX);
}

static void send_counts(struct relay *relay)
{
    each_connection (connection, relay)
        if (connection->state == CONNECTION_OPEN)
            connection_count(relay, connection);
    each (entry, relay->traffic)
        tell_traffic(entry);
    arena_free(&relay->traffic_arena);
    relay->traffic = (traffic_list){0};
}

static void answer_sync(struct relay *relay)
{
    send_counts(relay);
    relay->syncs_owed--;
    tell_keeper(&(struct relay_report){.type = REPORT_SYNCED,
                                       .open_connections = (uint32_t)relay->connection_count});
}

static bool is_drained(const struct relay *relay)
{
    if (relay->drain_until == NEVER)
        return false;
    if (clock_now() >= relay->drain_until)
        return true;
    each_connection (connection, relay)
        if (connection_is_sending(connection))
            return false;
    return true;
}

static void answer_drain(struct relay *relay)
{
    send_counts(relay);
    relay->drain_until = NEVER;
    tell_keeper(&(struct relay_report){.type = REPORT_DRAINED});
}

static void take_turn(struct relay *relay)
{
    struct epoll_event events[EVENTS_IN_A_TURN];
    /* Only a turn that begins after the order is sure to see all that was sent before it. */
    bool syncing = relay->syncs_owed > 0;
    int count = epoll_wait(relay->events, events, EVENTS_IN_A_TURN, time_to_wait(relay));
    if (count < 0 && errno != EINTR)
        _exit(EXIT_FAILURE);
    for (int i = 0; i < count; i++)
        handle_event(relay, events[i].data.ptr);
    handle_timers(relay);
    connections_sweep(relay, interceptor_release);
    if (syncing)
        answer_sync(relay);
    if (is_drained(relay))
        answer_drain(relay);
}

/* A connection takes two descriptors. Some must stay free, or an order's could not be received. */
static int allow_descriptors(struct relay *relay)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return -1;
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        limit.rlim_cur = limit.rlim_max;
    uint64_t spare = smaller(limit.rlim_cur / 4, SPARE_DESCRIPTORS);
    relay->connections_max = smaller((limit.rlim_cur - spare) / 2, RELAY_CONNECTIONS_MAX);
    return 0;
}

static int prepare(struct relay *relay)
{
    if (allow_descriptors(relay) < 0)
        return -1;
    relay->chunk = malloc(CHUNK_SIZE);
    if (!relay->chunk)
        return -1;
    relay->events = epoll_create1(EPOLL_CLOEXEC);
    if (relay->events < 0)
        return -1;
    relay->lookups.signal = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (relay->lookups.signal < 0)
        return -1;
    if (watch_variable(relay, &relay->lookups.signal) < 0)
        return -1;
    return watch_variable(relay, &relay->orders.fd);
}

static int read_settings(struct relay *relay, int file)
{
    cleanup_buf struct buf bytes = {0};
    struct relay_settings settings = {0};
    if (fd_read_all(file, &bytes, SETTINGS_MAX) < 0)
        return -1;
    if (codec_decode(relay_settings_codec, &settings, buf_text(&bytes), bytes.length,
                     &relay->arena) < 0)
        return -1;
    relay->proxy = settings.proxy;
    relay->interception = settings.interception;
    return 0;
}

static void start_interceptor(struct relay *relay, int trust_file)
{
    if (interceptor_start(relay, trust_file) < 0)
        tell_failure(STEP_AUTHORITY);
    tell_keeper(&(struct relay_report){.type = REPORT_READY});
}

static void start(struct relay *relay)
{
    cleanup_message struct message setup = {0};
    enum relay_step failed_step;
    if (prepare(relay) < 0)
        tell_failure(STEP_SETUP);
    if (channel_receive_blocking(&relay->orders, &setup) < 0)
        tell_failure(STEP_SETUP);
    bool connects_out = setup.fd_count > 0;
    bool reads_requests = setup.fd_count > 1;
    if (reads_requests && interceptor_load_libraries() < 0)
        tell_failure(STEP_LIBRARIES);
    if (relay_give_up_rights(connects_out, &failed_step) < 0)
        tell_failure(failed_step);
    /* The secrets are read only now that no other process can look at this one's memory. */
    if (connects_out && read_settings(relay, setup.fds[0]) < 0)
        tell_failure(STEP_SETUP);
    if (reads_requests)
        start_interceptor(relay, setup.fds[1]);
    else if (interception_is_needed(&relay->interception))
        tell_failure(STEP_AUTHORITY);
}

void relay_main(void)
{
    /* An initializer would put its 60 KiB in the executable, which each start copies. */
    static struct relay relay;
    relay.orders.fd = RELAY_ORDERS_FD;
    relay.resolver = -1;
    relay.drain_until = NEVER;
    prctl(PR_SET_NAME, RELAY_NAME, 0, 0, 0);
    signals_reset();
    signal(SIGPIPE, SIG_IGN);
    start(&relay);
    /* More orders may have been read together with the first. */
    hear_keeper(&relay);
    for (;;)
        take_turn(&relay);
}
