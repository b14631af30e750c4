/* Decides which waiting command starts next. Only the first of each queue is ever looked at. */
#include "calls.h"

enum { JOBS_MAX = 64, STARTS_A_ROUND = 16 };

/* What is free for one client at this moment. */
struct capacity {
    bool for_call;    /* --max-concurrent allows one more. */
    bool for_sandbox; /* The memory allows one more. */
    bool all_held;    /* Sessions and jobs hold all of that memory, so waiting would not help. */
    bool for_file;    /* None of its file tools is at work outside a session. */
};

/* NULL stands for the whole server. */
static struct capacity measure_within(const struct mcp_server *server, const struct client *client,
                                      uint64_t calls_max, uint64_t sandboxes_max)
{
    size_t calls = 0;
    size_t files = 0;
    each_task (task, server) {
        if (!task_is_active(task) || task->background || !is_owned_by(task->owner, client))
            continue;
        calls++;
        if (task->kind != KIND_SCRIPT && !task->session)
            files++;
    }
    return (struct capacity){.for_call = calls < calls_max,
                             .for_sandbox = sandboxes_in_use(server, client) < sandboxes_max,
                             .all_held = sandboxes_held(server, client) >= sandboxes_max,
                             .for_file = files == 0};
}

/* The shares may add up to more than the server has, so both must have room. */
static struct capacity measure(const struct mcp_server *server, const struct client *client)
{
    uint64_t calls_max = server->options.max_concurrent;
    struct capacity all = measure_within(server, NULL, calls_max, server->sandboxes_max);
    struct capacity own = measure_within(server, client, client_share(server, calls_max),
                                         client_share(server, server->sandboxes_max));
    return (struct capacity){.for_call = all.for_call && own.for_call,
                             .for_sandbox = all.for_sandbox && own.for_sandbox,
                             .all_held = all.all_held || own.all_held,
                             .for_file = own.for_file};
}

/* Why the task can never start, or NULL. */
static const char *reason_to_refuse(const struct task *task, const struct capacity *capacity)
{
    if (task->session && task->session->state != SBX_SESSION_OPEN)
        return NO_SUCH_SESSION;
    if (!task->session && capacity->all_held)
        return "Sessions and jobs hold all the memory that sandboxes may use. Pass a session, or "
               "close a session or stop a job.";
    return NULL;
}

/* A session's calls take turns, since each starts where the last one left off. */
static bool can_start(const struct task *task, const struct capacity *capacity)
{
    if (!task->background && !capacity->for_call)
        return false;
    if (task->session)
        return !task->session->in_call && !task->session->spawning;
    if (task->kind != KIND_SCRIPT && !capacity->for_file)
        return false;
    return capacity->for_sandbox;
}

/* Makes `queue` the best if its first task is older than the best one's, and need not wait. */
static void consider(struct queue *queue, const struct capacity *capacity, struct queue **best)
{
    const struct task *task = queue->first;
    if (!task)
        return;
    if (*best && (*best)->first->number < task->number)
        return;
    if (reason_to_refuse(task, capacity) || can_start(task, capacity))
        *best = queue;
}

static void consider_client(struct mcp_server *server, struct client *client, struct queue **best)
{
    if (!client->queued.tasks)
        return;
    struct capacity capacity = measure(server, client);
    consider(&client->queues[QUEUE_CALLS], &capacity, best);
    consider(&client->queues[QUEUE_JOBS], &capacity, best);
    consider(&client->queues[QUEUE_FILES], &capacity, best);
    each_session (session, server)
        if (session->owner == client)
            consider(&session->queue, &capacity, best);
}

/* Starts or refuses the oldest task that need not wait. Returns whether there was one. */
static bool take_next(struct mcp_server *server)
{
    struct queue *best = NULL;
    each_client (client, server)
        consider_client(server, client, &best);
    if (!best)
        return false;
    struct task *task = queue_take(server, best);
    struct capacity capacity = measure(server, task->owner);
    const char *why_not = reason_to_refuse(task, &capacity);
    if (why_not)
        task_refuse(task, why_not);
    else
        task_start(server, task);
    return true;
}

void schedule_step(struct mcp_server *server)
{
    for (size_t taken = 0; taken < STARTS_A_ROUND; taken++) {
        if (!server->queued.tasks)
            return;
        if (!take_next(server))
            return;
    }
    server->has_work = true;
}

/* At a client's limit, its finished job that has gone unread for longest is forgotten. */
static bool reserve_job_slot(struct mcp_server *server, const struct client *client)
{
    struct task *oldest = NULL;
    size_t count = client->queued.jobs;
    each_task (task, server) {
        if (!*task->job || task->owner != client)
            continue;
        count++;
        if (task_is_active(task))
            continue;
        if (!oldest || task->used_at < oldest->used_at)
            oldest = task;
    }
    if (count < JOBS_MAX)
        return true;
    if (!oldest)
        return false;
    task_forget(oldest);
    return true;
}

static struct queue *queue_for(const struct task *task)
{
    if (task->session)
        return &task->session->queue;
    if (task->background)
        return &task->owner->queues[QUEUE_JOBS];
    if (task->kind != KIND_SCRIPT)
        return &task->owner->queues[QUEUE_FILES];
    return &task->owner->queues[QUEUE_CALLS];
}

void schedule_add(struct mcp_server *server, struct task *task)
{
    if (task->background) {
        if (!reserve_job_slot(server, task->owner)) {
            task_refuse(task, "Too many jobs are running. Stop one with control_job and a signal.");
            return;
        }
        make_handle(server, task->job, "job");
    }
    queue_add(server, queue_for(task), task);
    schedule_step(server);
}
