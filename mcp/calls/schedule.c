/* Decides which waiting command starts next. Only the first of each queue is ever looked at. */
#include "calls.h"

enum { JOBS_MAX = 64, STARTS_A_ROUND = 16 };

/* What is free at this moment. */
struct capacity {
    bool for_call;    /* --max-concurrent allows one more. */
    bool for_sandbox; /* The memory allows one more. */
    bool all_held;    /* Sessions and jobs hold all of that memory, so waiting would not help. */
};

static struct capacity measure(const struct mcp_server *server)
{
    size_t calls = 0;
    each_task (task, server)
        if (task_is_active(task) && !task->background)
            calls++;
    return (struct capacity){.for_call = calls < server->options.max_concurrent,
                             .for_sandbox = sandboxes_in_use(server) < server->sandboxes_max,
                             .all_held = sandboxes_held(server) >= server->sandboxes_max};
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

/* Starts or refuses the oldest task that need not wait. Returns whether there was one. */
static bool take_next(struct mcp_server *server)
{
    struct capacity capacity = measure(server);
    struct queue *best = NULL;
    consider(&server->sessionless_calls, &capacity, &best);
    consider(&server->sessionless_jobs, &capacity, &best);
    each_session (session, server)
        consider(&session->queue, &capacity, &best);
    if (!best)
        return false;
    struct task *task = queue_take(server, best);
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

/* At the limit, the finished job that has gone unread for longest is forgotten. */
static bool reserve_job_slot(struct mcp_server *server)
{
    struct task *oldest = NULL;
    size_t count = server->queued.jobs;
    each_task (task, server) {
        if (!*task->job)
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

static struct queue *queue_for(struct mcp_server *server, const struct task *task)
{
    if (task->session)
        return &task->session->queue;
    if (task->background)
        return &server->sessionless_jobs;
    return &server->sessionless_calls;
}

void schedule_add(struct mcp_server *server, struct task *task)
{
    if (task->background) {
        if (!reserve_job_slot(server)) {
            task_refuse(task, "Too many jobs are running. Stop one with control_job and a signal.");
            return;
        }
        make_handle(server, task->job, "job");
    }
    queue_add(server, queue_for(server, task), task);
    schedule_step(server);
}
