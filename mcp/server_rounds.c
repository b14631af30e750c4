/* One round of the server that runs commands. Nothing in it waits: slow work goes to a worker. */
#include "calls/calls.h"
#include "calls/elicitation.h"
#include "protocol.h"

/* A failure shows again, and is reported, when a call needs a sandbox. */
static void fill_pool(void *argument)
{
    const struct mcp_server *server = argument;
    (void)sbx_pool_fill(server->filling, server->options.spares, NULL);
}

/* Only a client that makes calls has spares in a pool of its own. */
static sbx_pool *take_pool_to_fill(struct mcp_server *server)
{
    sbx_pool *pool = NULL;
    each_client (client, server) {
        if (!client->needs_spares)
            continue;
        if (pool && pool != client->pool) {
            server->fill_at = clock_now();
            continue;
        }
        pool = client->pool;
        client->needs_spares = false;
    }
    return pool ? pool : server->pool;
}

static void fill_pool_when_due(struct mcp_server *server)
{
    if (!worker_idle(&server->filler))
        return;
    if (clock_now() < server->fill_at)
        return;
    server->fill_at = NEVER;
    server->filling = take_pool_to_fill(server);
    if (server->options.spares)
        server_offload(server, &server->filler, fill_pool, server);
}

static void prepare(void *state, struct watch *watch)
{
    struct mcp_server *server = state;
    if (server->has_events)
        watch_add(watch, server->events, POLLIN);
    if (server->has_work)
        watch_until(watch, 0);
    if (!server->filler.busy)
        watch_until(watch, server->fill_at);
    name_prepare(&server->name, watch);
    tasks_prepare(server, watch);
    sessions_prepare(server, watch);
}

/* A grant may have raised the timeout, which is also that of a call which gives none. */
static void follow_policy(struct mcp_server *server)
{
    const char *timeout = sbx_policy_get(sbx_live_policy(server->name.live), "timeout");
    if (timeout)
        sbx_parse_duration(timeout, &server->options.timeout, NULL);
}

static void step(void *state, const struct watch *watch)
{
    struct mcp_server *server = state;
    server->has_work = false;
    if (name_step(&server->name, watch))
        follow_policy(server);
    tasks_step(server, watch);
    elicitations_step(server);
    sessions_step(server, watch);
    schedule_step(server);
    fill_pool_when_due(server);
    each_client (client, server) {
        changes_step(server, client);
        reading_step(server, client);
        dismissal_step(server, client);
    }
}

/* Each call past the bound on the queues gets an error, so that pings are still answered. */
static bool full(void *state)
{
    (void)state;
    return false;
}

static bool busy(void *state)
{
    const struct mcp_server *server = state;
    each_task (task, server)
        if (task->request.id)
            return true;
    each_session (session, server)
        if (session->request.id)
            return true;
    return server->queued.tasks > 0;
}

static void stop(void *state)
{
    struct mcp_server *server = state;
    each_task (task, server)
        worker_wait(&task->worker);
    each_session (session, server)
        sbx_session_end(session->sandbox);
    each_client (client, server) {
        for (size_t i = 0; i < QUEUE_COUNT; i++)
            queue_clear(server, &client->queues[i]);
        changes_stop(client);
        reading_stop(client);
    }
    tasks_stop(server);
    elicitations_stop(server);
    sessions_stop(server);
    worker_wait(&server->filler);
    if (server->has_events)
        close(server->events);
    server->has_events = false;
}

static void receive(void *state, const char *line, size_t length)
{
    struct mcp_server *server = state;
    protocol_receive(server, &server->stdio, line, length);
}

const struct service server_service = {
    .receive = receive, .prepare = prepare, .step = step, .full = full, .busy = busy, .stop = stop};
