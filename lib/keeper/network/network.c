/* Starts the relay when it is needed, acts on its reports, and closes the network if it is lost. */
#include "keeper/network/network.h"

#include "common/network/request_words.h"
#include "common/network/sockets.h"
#include "common/network/traffic.h"
#include "keeper/network/borrowed_socket.h"
#include "keeper/network/published_ports.h"
#include "keeper/network/relay_reports.h"
#include "keeper/network/waiting_connects.h"

#include <arpa/nameser.h>
#include <sys/mman.h>

#define OWN_PROGRAM "/proc/self/exe"
/* How long a result waits for a relay that does not answer. */
#define SYNC_PATIENCE (2 * SECOND)
/* A relay that floods the keeper must not hold up its other work. */
enum { REPORTS_IN_A_TURN = 64, PROXY_NOTES_MAX = 4 };

static bool relay_runs(const struct network *network)
{
    return network->state == NETWORK_RUNNING || network->state == NETWORK_DRAINING;
}

static void send_resolver(struct network *network)
{
    if (network->resolver < 0)
        return;
    relay_process_order(
        &network->relay,
        &(struct outgoing){.type = RELAY_RESOLVER, .fds = &network->resolver, .fd_count = 1});
}

static void put_relay_to_work(struct network *network)
{
    network->state = NETWORK_RUNNING;
    if (network->plan->ask_timeout)
        relay_process_order(&network->relay, &(struct outgoing){.type = RELAY_ASK});
    relay_process_set_rules(&network->relay, &network->plan->allowed);
    send_resolver(network);
}

static void start_relay(struct network *network, int settings_file)
{
    relay_process_start(&network->relay, OWN_PROGRAM, settings_file, network->trust_file);
    put_relay_to_work(network);
}

static void start_relay_if_idle(struct network *network)
{
    if (network->state == NETWORK_IDLE)
        start_relay(network, -1);
}

void network_preload_relay(struct relay_process *relay)
{
    relay_process_spawn(relay, OWN_PROGRAM);
}

struct network *network_new(const struct plan *plan, const struct network_hooks *hooks,
                            void *context, struct message *message, struct relay_process *preloaded,
                            sbx_error **err)
{
    struct network *network = malloc(sizeof *network);
    if (!network) {
        error_set(err, ENOMEM, "out of memory");
        return NULL;
    }
    *network = (struct network){.plan = plan,
                                .hooks = hooks,
                                .context = context,
                                .relay = RELAY_PROCESS_NONE,
                                .standby = RELAY_PROCESS_NONE,
                                .trust_file = -1,
                                .resolver = -1,
                                .listener4 = -1,
                                .listener6 = -1};
    /* The keeper passes the proxy's password and the secrets on without reading them. */
    cleanup_fd int settings_file = message_take_fd(message);
    each (port, plan->published)
        *vec_push(&network->arena, &network->published) =
            (struct published_listener){.socket = message_take_fd(message), .port = port->port};
    /* If this fails, so does the relay, and it says why. */
    if (plan->reads_requests)
        network->trust_file = memfd_create("sbx-trust", MFD_CLOEXEC);
    if (plan_has_hosts(plan)) {
        network->relay = *preloaded;
        *preloaded = RELAY_PROCESS_NONE;
        start_relay(network, settings_file);
    } else if (plan->takes_hosts) {
        relay_process_start(&network->standby, OWN_PROGRAM, settings_file, -1);
    }
    return network;
}

void network_attach(struct network *network, int resolver, int listener4, int listener6)
{
    if (!network)
        return;
    network->resolver = resolver;
    network->listener4 = listener4;
    network->listener6 = listener6;
    send_resolver(network);
}

static void end_relay(struct network *network, enum network_state next)
{
    network->state = next;
    relay_process_kill(&network->relay);
    connects_fail_all(network);
    fd_close(&network->listener4);
    fd_close(&network->listener6);
}

static void take_violation(struct network *network, uint32_t run, const struct violation *violation)
{
    /* A kill takes a moment to reach every process. Until then, none may hear the refusal. */
    network->owes_receipt = network->hooks->refused(network->context, run, violation);
    if (!network->owes_receipt)
        relay_process_send_receipt(&network->relay);
}

static void take_refusal(struct network *network, const struct relay_refusal *refusal)
{
    cleanup_arena struct arena arena = {0};
    struct violation violation = refusal_as_violation(&arena, refusal);
    take_violation(network, refusal->run, &violation);
}

static void take_refused_request(struct network *network, const struct relay_request *request)
{
    cleanup_arena struct arena arena = {0};
    struct violation violation = {.host = request->host,
                                  .port = request->port,
                                  .reason = request_refusal_words(&arena, request)};
    request_log_add(&network->requests, request);
    take_violation(network, request->run, &violation);
}

static void take_traffic(struct network *network, const struct relay_traffic *told)
{
    struct traffic counts = {told->host, told->port, told->connections, told->sent, told->received};
    traffic_add(&network->traffic_arena, &network->traffic, &counts);
}

static void take_proxy_trouble(struct network *network, const struct relay_proxy_trouble *trouble)
{
    cleanup_arena struct arena arena = {0};
    const char *note = proxy_trouble_as_note(&arena, trouble);
    if (strings_have(&network->proxy_notes, note) || network->proxy_notes.count > PROXY_NOTES_MAX)
        return;
    if (network->proxy_notes.count == PROXY_NOTES_MAX)
        note = "more connections failed than those named";
    strings_add(&network->traffic_arena, &network->proxy_notes, note);
}

static void take_sync(struct network *network, uint32_t open_connections)
{
    if (network->syncs_done == network->syncs_asked)
        return;
    network->syncs_done++;
    network->sync_deadline = clock_now() + SYNC_PATIENCE;
    if (open_connections > 0)
        network->has_connections = true;
}

static void take_failure(struct network *network, const struct relay_failure *failure)
{
    network->failure = failure_as_note(&network->arena, failure);
    end_relay(network, NETWORK_LOST);
}

static void take_report(struct network *network, const struct relay_report *report)
{
    switch (report->type) {
    case REPORT_ANSWER:
        connects_take_answer(network, &report->answer);
        break;
    case REPORT_QUESTION:
        connects_take_question(network, &report->question);
        break;
    case REPORT_REFUSAL:
        take_refusal(network, &report->refusal);
        break;
    case REPORT_REFUSED_REQUEST:
        take_refused_request(network, &report->request);
        break;
    case REPORT_REQUEST:
        request_log_add(&network->requests, &report->request);
        break;
    case REPORT_READY:
        break;
    case REPORT_PORT_USED:
        network->port_was_used = true;
        break;
    case REPORT_TRAFFIC:
        take_traffic(network, &report->traffic);
        break;
    case REPORT_PROXY:
        take_proxy_trouble(network, &report->proxy);
        break;
    case REPORT_SYNCED:
        take_sync(network, report->open_connections);
        break;
    case REPORT_DRAINED:
        if (network->state == NETWORK_DRAINING)
            end_relay(network, NETWORK_ENDED);
        break;
    default:
        take_failure(network, &report->failure);
        break;
    }
}

static void hear_relay(struct network *network)
{
    for (int count = 0; count < REPORTS_IN_A_TURN && relay_runs(network); count++) {
        struct relay_report report;
        int received = relay_process_receive(&network->relay, &report);
        if (received == 0)
            return;
        if (received < 0)
            end_relay(network, NETWORK_LOST);
        else
            take_report(network, &report);
    }
}

/* If the relay has failed by itself, its last report says why. */
static void lose_relay(struct network *network)
{
    if (!network->relay.pid) {
        take_failure(network, &(struct relay_failure){STEP_SETUP, network->relay.error});
        return;
    }
    hear_relay(network);
    if (relay_runs(network))
        end_relay(network, NETWORK_LOST);
}

static void step_relay(struct network *network, const struct watch *watch)
{
    relay_process_flush(&network->relay);
    if (network->relay.error)
        lose_relay(network);
    else if (watch_got(watch, network->relay.reports))
        hear_relay(network);
    connects_expire(network);
    if (network->state == NETWORK_DRAINING && clock_now() >= network->drain_deadline)
        end_relay(network, NETWORK_LOST);
}

/*
 * Without a relay, a lookup would wait for its timeout. So the packet goes back unread, with the
 * two bytes of flags that say "no such name".
 */
static void refuse_lookup(int resolver)
{
    enum { FLAGS = 2, IS_RESPONSE = 0x80, HAS_RECURSION = 0x80 };
    uint8_t packet[NS_PACKETSZ] = {0};
    struct sockaddr_storage sender;
    socklen_t length = sizeof sender;
    ssize_t size = recvfrom(resolver, packet, sizeof packet, MSG_DONTWAIT,
                            (struct sockaddr *)&sender, &length);
    if (size < 0 || (packet[FLAGS] & IS_RESPONSE))
        return;
    packet[FLAGS] |= IS_RESPONSE;
    packet[FLAGS + 1] = HAS_RECURSION | ns_r_nxdomain;
    (void)sendto(resolver, packet, (size_t)size, MSG_DONTWAIT, (struct sockaddr *)&sender, length);
}

static bool sync_is_pending(const struct network *network)
{
    return relay_runs(network) && network->syncs_done < network->syncs_asked;
}

void network_watch(const struct network *network, struct watch *watch)
{
    if (!network)
        return;
    published_watch(network, watch);
    if (!relay_runs(network)) {
        watch_add(watch, network->resolver, POLLIN);
        return;
    }
    relay_process_watch(&network->relay, watch);
    connects_watch(network, watch);
    if (network->relay.error)
        watch_until(watch, 0);
    if (sync_is_pending(network) && !network->relay_is_late)
        watch_until(watch, network->sync_deadline);
    if (network->state == NETWORK_DRAINING)
        watch_until(watch, network->drain_deadline);
}

void network_step(struct network *network, const struct watch *watch)
{
    if (!network)
        return;
    if (watch_got(watch, network->resolver)) {
        start_relay_if_idle(network);
        if (network->state == NETWORK_LOST)
            refuse_lookup(network->resolver);
    }
    if (relay_runs(network))
        step_relay(network, watch);
    if (!relay_runs(network))
        relay_process_reap(&network->relay, false);
    network->relay_is_late = sync_is_pending(network) && clock_now() >= network->sync_deadline;
    published_step(network, watch);
}

void network_connect(struct network *network, int *socket, const struct endpoint *destination,
                     struct network_call call)
{
    /* A second connect on the same socket only asks how the first went. */
    if (socket_is_connected(*socket))
        network->hooks->answered(network->context, call, EISCONN);
    else if (network->state != NETWORK_RUNNING)
        network->hooks->answered(network->context, call, ENETUNREACH);
    else
        connects_add(network, socket, destination, call);
}

void network_resume_connect(struct network *network, uint64_t id)
{
    connects_resume(network, id);
}

static void promote_standby(struct network *network)
{
    relay_process_kill(&network->relay);
    relay_process_reap(&network->relay, true);
    network->relay = network->standby;
    network->standby = RELAY_PROCESS_NONE;
    network->syncs_done = network->syncs_asked;
    put_relay_to_work(network);
}

void network_renew_rules(struct network *network)
{
    if (!network || network->state > NETWORK_RUNNING)
        return;
    if (network->standby.pid || network->standby.error)
        promote_standby(network);
    else
        relay_process_set_rules(&network->relay, &network->plan->allowed);
}

void network_connected_inside(struct network *network, uint16_t port, int socket)
{
    cleanup_borrowed int inside = socket;
    if (!network)
        return;
    bool usable = inside >= 0 && network->state != NETWORK_LOST;
    cleanup_borrowed int client = published_accept(network, port, usable);
    if (client < 0)
        return;
    int streams[] = {inside, client};
    start_relay_if_idle(network);
    network->has_connections = true;
    relay_process_order(
        &network->relay,
        &(struct outgoing){.type = RELAY_JOIN, .fds = streams, .fd_count = COUNT(streams)});
}

bool network_take_port_use(struct network *network)
{
    if (!network || !network->port_was_used)
        return false;
    network->port_was_used = false;
    return true;
}

static bool lookup_waits(const struct network *network)
{
    return network->resolver >= 0 && fd_ready(network->resolver, POLLIN, 0);
}

static void ask_for_sync(struct network *network)
{
    start_relay_if_idle(network);
    if (!sync_is_pending(network))
        network->sync_deadline = clock_now() + SYNC_PATIENCE;
    network->syncs_asked++;
    network->has_connections = false;
    relay_process_order(&network->relay, &(struct outgoing){.type = RELAY_SYNC});
}

bool network_caught_up(struct network *network, struct network_wait *wait, struct result *result)
{
    if (!network)
        return true;
    if (!wait->begun) {
        if (network->has_connections || lookup_waits(network))
            ask_for_sync(network);
        *wait = (struct network_wait){.begun = true, .sync = network->syncs_asked};
    }
    if (!relay_runs(network) || network->syncs_done >= wait->sync)
        return true;
    if (network->relay_is_late)
        result->findings.flags |= FOUND_RELAY_LATE;
    return network->relay_is_late;
}

void network_report(struct network *network, struct arena *arena, struct result *result)
{
    if (!network)
        return;
    each (entry, network->traffic)
        traffic_add(arena, &result->traffic, entry);
    request_log_move(&network->requests, arena, result);
    each (note, network->proxy_notes)
        strings_add(arena, &result->notes, *note);
    arena_free(&network->traffic_arena);
    network->proxy_notes = (strings){0};
    network->traffic = (traffic_list){0};
    if (network->state == NETWORK_LOST)
        result->findings.flags |= FOUND_RELAY_LOST;
    if (network->failure)
        strings_add(arena, &result->notes, network->failure);
}

/* A report that waits may be the news of the relay's death, which the result must tell. */
static bool relay_has_more_to_say(const struct network *network)
{
    if (network->has_connections || network->relay.error)
        return true;
    return sync_is_pending(network) || fd_ready(network->relay.reports, POLLIN, 0);
}

bool network_may_carry_bytes(const struct network *network)
{
    if (!network || !plan_has_outside_traffic(network->plan))
        return false;
    if (network->published.count || network->owes_receipt)
        return true;
    return relay_runs(network) && relay_has_more_to_say(network);
}

void network_wind_down(struct network *network)
{
    if (!network)
        return;
    if (network->owes_receipt)
        relay_process_send_receipt(&network->relay);
    network->owes_receipt = false;
    fd_close(&network->resolver);
    published_close(network);
    connects_fail_all(network);
    if (network->state != NETWORK_RUNNING)
        return;
    if (!relay_has_more_to_say(network)) {
        end_relay(network, NETWORK_ENDED);
        return;
    }
    network->state = NETWORK_DRAINING;
    network->drain_deadline = clock_now() + RELAY_DRAIN_TIME + SYNC_PATIENCE;
    relay_process_order(&network->relay, &(struct outgoing){.type = RELAY_DRAIN});
}

bool network_is_draining(const struct network *network)
{
    if (!network)
        return false;
    return network->state == NETWORK_DRAINING && !network->relay_is_late;
}

void network_stop(struct network *network)
{
    if (!network)
        return;
    relay_process_kill(&network->relay);
    relay_process_kill(&network->standby);
    relay_process_reap(&network->relay, true);
    relay_process_reap(&network->standby, true);
}
