/* One round of the server that runs commands. Nothing in it waits: slow work goes to a worker. */
#include "calls.h"

#include <sys/epoll.h>
#include <unistd.h>

void server_offload(struct server *server, struct worker *worker, void (*work)(void *),
                    void *argument)
{
    if (!server->has_events) {
        server->events = epoll_create1(EPOLL_CLOEXEC);
        server->has_events = server->events >= 0;
    }
    worker_start(worker, server->events, work, argument);
    /* Without a thread the work is done already, and nothing would wake the loop. */
    if (!worker->busy)
        server->has_work = true;
}

bool request_is_meant(const struct request *request, const struct peer *peer, json_object *id)
{
    if (!request->id)
        return false;
    if (!id)
        return request->peer == peer;
    if (!json_object_equal(request->id, id))
        return false;
    bool same_conversation = *peer->conversation && request->peer->owner == peer->owner &&
                             equal(request->peer->conversation, peer->conversation);
    return request->peer == peer || same_conversation;
}

void tasks_cancel(struct server *server, const struct peer *peer, json_object *id)
{
    if (!id && !peer->open)
        return;
    each_task (task, server) {
        if (!request_is_meant(&task->request, peer, id))
            continue;
        answer_with(&task->request, NULL);
        if (!task->background)
            task_forget(task);
    }
    each_session (session, server) {
        queue_cancel(server, &session->queue, peer, id);
        if (request_is_meant(&session->request, peer, id))
            session_cancel(session);
    }
    queue_cancel(server, &server->fresh_calls, peer, id);
    queue_cancel(server, &server->fresh_jobs, peer, id);
    queue_cancel(server, &server->listing.waiting, peer, id);
    server->has_work = true;
}

/* A failure shows again, and is reported, when a call needs a sandbox. */
static void fill_pool(void *argument)
{
    const struct server *server = argument;
    (void)sbx_pool_fill(server->pool, server->options.spares, NULL);
}

static void prepare(void *state, struct waits *waits)
{
    struct server *server = state;
    if (server->has_events)
        waits_add(waits, server->events, POLLIN);
    if (server->has_work)
        waits_until(waits, 0);
    if (!server->filler.busy)
        waits_until(waits, server->fill_at);
    tasks_prepare(server, waits);
    sessions_prepare(server, waits);
}

static void step(void *state, const struct waits *waits)
{
    struct server *server = state;
    server->has_work = false;
    tasks_step(server, waits);
    sessions_step(server, waits);
    changes_step(server);
    schedule_step(server);
    if (worker_idle(&server->filler) && now() >= server->fill_at) {
        server->fill_at = NEVER;
        if (server->options.spares)
            server_offload(server, &server->filler, fill_pool, server);
    }
}

/* HTTP can tell a client to come back later. On stdio, each call past the bound gets an error. */
static bool full(void *state)
{
    const struct server *server = state;
    return server->options.http && queues_full(server);
}

static bool busy(void *state)
{
    const struct server *server = state;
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
    struct server *server = state;
    each_task (task, server)
        worker_wait(&task->worker);
    each_session (session, server)
        sbx_session_end(session->sandbox);
    queue_clear(server, &server->fresh_calls);
    queue_clear(server, &server->fresh_jobs);
    tasks_stop(server);
    sessions_stop(server);
    changes_stop(server);
    worker_wait(&server->filler);
    if (server->has_events)
        close(server->events);
    server->has_events = false;
}

static void receive(void *state, const char *line, size_t length)
{
    struct server *server = state;
    protocol_receive(server, &server->stdio, line, length);
}

const struct service server_service = {
    .receive = receive, .prepare = prepare, .step = step, .full = full, .busy = busy, .stop = stop};
