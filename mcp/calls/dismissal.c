/* Ends all that belongs to a client whose last token is revoked. */
#include "calls.h"

#define REVOKED "The token was revoked, so this call was ended."

static void refuse_all(struct mcp_server *server, struct queue *queue)
{
    while (queue->first)
        task_refuse(queue_take(server, queue), REVOKED);
}

void client_dismiss(struct mcp_server *server, struct client *client)
{
    if (!client->is_admitted)
        return;
    client->is_admitted = false;
    server->admitted--;
    for (size_t i = 0; i < QUEUE_COUNT; i++)
        refuse_all(server, &client->queues[i]);
    each_task (task, server) {
        if (task->owner != client)
            continue;
        if (task->request.id)
            answer_failure(&task->request, REVOKED);
        task_forget(task);
    }
    each_session (session, server) {
        if (session->owner != client)
            continue;
        refuse_all(server, &session->queue);
        if (session->request.id)
            answer_failure(&session->request, REVOKED);
        if (session->state <= SBX_SESSION_OPEN)
            session_close(session, &(struct request){0});
    }
    server->has_work = true;
}

static bool is_at_work(const struct mcp_server *server, const struct client *client)
{
    each_task (task, server)
        if (task->owner == client)
            return true;
    each_session (session, server)
        if (session->owner == client)
            return true;
    return client->listing.worker.busy || client->reading.worker.busy || server->filler.busy;
}

void dismissal_step(struct mcp_server *server, struct client *client)
{
    if (client->pool && !client->is_admitted && !is_at_work(server, client))
        client_release(server, client);
}
