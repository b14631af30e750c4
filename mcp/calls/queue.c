/* Tasks that wait, in the order of their arrival and within one bound on their memory. */
#include "calls.h"

#define QUEUED_BYTES_MAX (64 * MIB)

bool queues_full(const struct mcp_server *server)
{
    return server->queued.bytes > QUEUED_BYTES_MAX;
}

static bool holds_task_of(const struct queue *queue, const void *owner)
{
    for (const struct task *task = queue->first; task; task = task->next)
        if (task->owner == owner)
            return true;
    return false;
}

bool owner_is_waiting(const struct mcp_server *server, const void *owner)
{
    each_session (session, server)
        if (session->owner == owner && session->queue.first)
            return true;
    if (holds_task_of(&server->sessionless_calls, owner))
        return true;
    if (holds_task_of(&server->sessionless_jobs, owner))
        return true;
    return holds_task_of(&server->listing.waiting, owner);
}

/* To stop reading input would bound the memory too, but would hold up pings and cancellations. */
void queue_add(struct mcp_server *server, struct queue *queue, struct task *task)
{
    if (queues_full(server) && owner_is_waiting(server, task->owner)) {
        task_refuse(task, "Too many calls are waiting: they hold the limit of 64 MiB. Nothing was "
                          "run. Wait for some answers, and send this call again.");
        return;
    }
    task->number = server->queued.arrivals++;
    task->next = NULL;
    if (queue->first)
        queue->last->next = task;
    else
        queue->first = task;
    queue->last = task;
    server->queued.tasks++;
    server->queued.bytes += task->weight;
    if (task->background)
        server->queued.jobs++;
}

static void subtract_from_totals(struct mcp_server *server, const struct task *task)
{
    server->queued.tasks--;
    server->queued.bytes -= task->weight;
    if (task->background)
        server->queued.jobs--;
}

struct task *queue_take(struct mcp_server *server, struct queue *queue)
{
    struct task *task = queue->first;
    if (task) {
        queue->first = task->next;
        subtract_from_totals(server, task);
    }
    return task;
}

void queue_cancel(struct mcp_server *server, struct queue *queue, const struct peer *peer,
                  json_object *id)
{
    struct task **link = &queue->first;
    while (*link) {
        struct task *task = *link;
        if (!request_matches(&task->request, peer, id)) {
            queue->last = task;
            link = &task->next;
            continue;
        }
        *link = task->next;
        subtract_from_totals(server, task);
        task_free(task);
    }
}

void queue_clear(struct mcp_server *server, struct queue *queue)
{
    while (queue->first)
        task_free(queue_take(server, queue));
}
