/* Tasks that wait, in the order of their arrival and within one bound on their memory. */
#include "calls.h"

#define QUEUED_BYTES_MAX (64 * MIB)

bool queues_full(const struct mcp_server *server, const struct client *client)
{
    return client->queued.bytes > client_share(server, QUEUED_BYTES_MAX);
}

static void add_to_totals(struct queue_totals *totals, const struct task *task)
{
    totals->tasks++;
    totals->bytes += task->weight;
    if (task->background)
        totals->jobs++;
}

static void subtract(struct queue_totals *totals, const struct task *task)
{
    totals->tasks--;
    totals->bytes -= task->weight;
    if (task->background)
        totals->jobs--;
}

/* To stop reading input would bound the memory too, but would hold up pings and cancellations. */
void queue_add(struct mcp_server *server, struct queue *queue, struct task *task)
{
    if (queues_full(server, task->owner)) {
        task_refuse(task, "Too many calls are waiting: they hold your share of 64 MiB. Nothing was "
                          "run. Wait for some answers, and send this call again.");
        return;
    }
    task->number = server->arrivals++;
    task->next = NULL;
    if (queue->first)
        queue->last->next = task;
    else
        queue->first = task;
    queue->last = task;
    add_to_totals(&server->queued, task);
    add_to_totals(&task->owner->queued, task);
}

static void subtract_from_totals(struct mcp_server *server, const struct task *task)
{
    subtract(&server->queued, task);
    subtract(&task->owner->queued, task);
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
