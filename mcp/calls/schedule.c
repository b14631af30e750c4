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
                             .for_sandbox = sandboxes_in_use(server, false) < server->sandboxes_max,
                             .all_held = sandboxes_in_use(server, true) >= server->sandboxes_max};
}

/* Why it can never start, or NULL. */
static const char *reason_to_refuse(const struct task *task, const struct capacity *capacity)
{
    if (task->session)
        return task->session->state == SBX_SESSION_OPEN ? NULL : NO_SUCH_SESSION;
    if (capacity->all_held)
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

static void consider(struct queue *queue, const struct capacity *capacity, struct queue **best)
{
    const struct task *task = queue->first;
    if (!task || (*best && (*best)->first->number < task->number))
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
    size_t taken = 0;
    while (server->queued.tasks && taken < STARTS_A_ROUND && take_next(server))
        taken++;
    if (taken == STARTS_A_ROUND)
        server->has_work = true;
}

/* The job that has been finished and unread for longest makes room. */
static bool reserve_job_slot(struct mcp_server *server)
{
    struct task *oldest = NULL;
    size_t count = server->queued.jobs;
    each_task (task, server) {
        if (!*task->job)
            continue;
        count++;
        if (!task_is_active(task) && (!oldest || task->used_at < oldest->used_at))
            oldest = task;
    }
    if (count < JOBS_MAX)
        return true;
    if (oldest)
        task_forget(oldest);
    return oldest != NULL;
}

void schedule_add(struct mcp_server *server, struct task *task)
{
    struct queue *queue = task->background ? &server->sessionless_jobs : &server->sessionless_calls;
    if (task->session)
        queue = &task->session->queue;
    if (task->background && !reserve_job_slot(server)) {
        task_refuse(task, "Too many jobs are running. Stop one with control_job and a signal.");
        return;
    }
    if (task->background)
        make_handle(server, task->job, "job");
    queue_add(server, queue, task);
    schedule_step(server);
}
