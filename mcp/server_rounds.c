/* One round of the server that runs commands. Nothing in it waits: slow work goes to a worker. */
#include "calls/calls.h"
#include "calls/elicitation.h"
#include "protocol.h"

/* A failure shows again, and is reported, when a call needs a sandbox. */
static void fill_pool(void *argument)
{
    const struct mcp_server *server = argument;
    (void)sbx_pool_fill(server->pool, server->options.spares, NULL);
}

static void fill_pool_when_due(struct mcp_server *server)
{
    if (!worker_idle(&server->filler))
        return;
    if (clock_now() < server->fill_at)
        return;
    server->fill_at = NEVER;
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
    changes_step(server);
    schedule_step(server);
    fill_pool_when_due(server);
}

/* HTTP can tell a client to come back later. On stdio, each call past the bound gets an error. */
static bool full(void *state)
{
    const struct mcp_server *server = state;
    return server->options.http && queues_full(server);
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
    queue_clear(server, &server->sessionless_calls);
    queue_clear(server, &server->sessionless_jobs);
    tasks_stop(server);
    elicitations_stop(server);
    sessions_stop(server);
    changes_stop(server);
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
