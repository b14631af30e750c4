/* Cancels a client's requests, wherever they wait. */
#include "calls.h"

void tasks_cancel(struct mcp_server *server, const struct peer *peer, json_object *id)
{
    if (!id && !peer->open)
        return;
    each_task (task, server) {
        if (!request_matches(&task->request, peer, id))
            continue;
        answer_with(&task->request, NULL);
        if (!task->background)
            task_forget(task);
    }
    each_session (session, server) {
        queue_cancel(server, &session->queue, peer, id);
        if (request_matches(&session->request, peer, id))
            session_cancel(session);
    }
    for (size_t i = 0; i < QUEUE_COUNT && peer->owner; i++)
        queue_cancel(server, &peer->owner->queues[i], peer, id);
    server->has_work = true;
}
