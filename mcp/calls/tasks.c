/* Follows each command from its start until nobody can ask for it any more. */
#include "calls.h"

#define PROGRESS_INTERVAL (SECOND / 4)
#define HEARTBEAT (5 * SECOND)
/* Until the client has had its answer, making the next sandbox would only take the CPU from it. */
#define FILL_DELAY MILLISECOND
/* After so long on commands' output, the loop looks at its clients again. */
#define STEPPING_A_ROUND (5 * MILLISECOND)
/* About what a waiting task, its request and its arguments take, besides their texts. */
enum { TASK_WEIGHT = 2048 };
/* A session starts a command of this size sooner than a thread could. */
enum { QUICK_WEIGHT = 128 * 1024 };

struct task *task_new(struct request *request)
{
    struct task *task = must(malloc(sizeof *task));
    *task = (struct task){.owner = request->peer->owner, .request = *request};
    task->weight = TASK_WEIGHT + (size_t)json_object_get_string_len(request->id);
    return task;
}

void task_free(struct task *task)
{
    worker_wait(&task->worker);
    answer_with(&task->request, NULL);
    command_parts_free(&task->parts);
    sbx_error_free(task->error);
    sbx_process_free(task->process);
    json_object_put(task->progress_token);
    free(task->report);
    free(task->output);
    free(task->last_line);
    free(task->label);
    free(task);
}

void task_refuse(struct task *task, const char *why)
{
    answer_failure(&task->request, why);
    task_free(task);
}

bool task_is_active(const struct task *task)
{
    return task->state == TASK_STARTING || task->state == TASK_RUNNING;
}

/* A task that is still starting is cancelled by take_start, which finds that nobody waits. */
void task_forget(struct task *task)
{
    *task->job = '\0';
    if (task->state == TASK_RUNNING)
        sbx_process_cancel(task->process);
}

static void announce_job(struct task *task)
{
    cleanup_free char *text =
        format("Started job %s. Use control_job to read its output or stop it.", task->job);
    json_object *structured = must(json_object_new_object());
    put_text(structured, "job", task->job);
    put_text(structured, "status", "running");
    answer_text(&task->request, text, structured);
}

/* Goes on after command_spawn, which has either started the task's command or failed. */
static void take_start(struct mcp_server *server, struct task *task)
{
    command_parts_free(&task->parts);
    if (task->session)
        task->session->spawning = false;
    if (!task->process) {
        if (task->request.id)
            answer_failure(&task->request, sbx_error_message(task->error));
        task->state = TASK_ENDED;
        task_forget(task);
        server->has_work = true;
        return;
    }
    task->state = TASK_RUNNING;
    task->used_at = clock_now();
    task->progress_at = task->used_at;
    if (!task->session) {
        server->fill_at = clock_now() + 10 * FILL_DELAY;
        task->owner->needs_spares = true;
    } else if (!task->background) {
        task->session->in_call = true;
    }
    if (!task->request.id)
        task_forget(task);
    else if (task->background)
        announce_job(task);
}

void task_start(struct mcp_server *server, struct task *task)
{
    task->state = TASK_STARTING;
    task->server = server;
    task->next = server->tasks;
    server->tasks = task;
    if (task->session && task->weight <= QUICK_WEIGHT) {
        command_spawn(task);
        take_start(server, task);
        return;
    }
    if (task->session)
        task->session->spawning = true;
    server_offload(server, &task->worker, command_spawn, task);
}

struct task *tasks_find_job(struct mcp_server *server, const struct client *owner,
                            const char *handle)
{
    /* An empty handle would match every task that is no job. */
    if (!*handle)
        return NULL;
    each_task (task, server) {
        if (task->owner != owner || !task->background || !equal(task->job, handle))
            continue;
        if (task->session)
            task->session->used_at = clock_now();
        return task;
    }
    return NULL;
}

/* A new line of output is sent soon, and the first at once. Otherwise only a heartbeat is. */
static uint64_t progress_interval(const struct task *task, const char *line)
{
    if (!*line || equal(line, task->last_line))
        return HEARTBEAT;
    if (task->progress == 0)
        return 0;
    return PROGRESS_INTERVAL;
}

static void send_progress(struct task *task)
{
    const char *line = sbx_process_last_line(task->process);
    if (clock_now() - task->progress_at < progress_interval(task, line))
        return;
    /* Notifications must not pile up for a client that does not read. */
    if (writer_backlog(&task->request.peer->out))
        return;
    task->progress++;
    json_object *message = must(json_object_new_object());
    put_text(message, "jsonrpc", "2.0");
    put_text(message, "method", "notifications/progress");
    json_object *params = put_object(message, "params");
    put(params, "progressToken", json_object_get(task->progress_token));
    put_number(params, "progress", task->progress);
    if (*line && task->request.revision >= REV_2025_03_26)
        put_text(params, "message", line);
    rpc_send(&task->request.peer->out, message);
    free(task->last_line);
    task->last_line = must(strdup(line));
    task->progress_at = clock_now();
}

/* A job that runs in a session lasts as long as the session. */
static uint64_t expiry(const struct mcp_server *server, const struct task *task)
{
    if (!server->options.session_idle)
        return NEVER;
    if (!*task->job || task->request.id)
        return NEVER;
    if (task->session && task_is_active(task))
        return NEVER;
    return task->used_at + server->options.session_idle;
}

/* While a task is starting, its worker may be writing `process`, so the loop must not read it. */
static bool is_watched(const struct task *task)
{
    return task->state == TASK_RUNNING || task->state == TASK_LINGERING;
}

static bool is_ready(const struct task *task, const struct watch *watch)
{
    return is_watched(task) && watch_got(watch, sbx_process_fd(task->process));
}

void tasks_prepare(struct mcp_server *server, struct watch *watch)
{
    each_task (task, server) {
        if (is_watched(task))
            watch_add(watch, sbx_process_fd(task->process), POLLIN);
        if (task->state == TASK_STARTING)
            continue;
        if (task->request.id && task->background)
            watch_until(watch, task->answer_at);
        else if (task->request.id && task->progress_token)
            watch_until(watch, clock_now() + PROGRESS_INTERVAL);
        watch_until(watch, expiry(server, task));
    }
}

static void release_process(struct task *task)
{
    sbx_process_free(task->process);
    task->process = NULL;
    task->state = TASK_ENDED;
}

/* All that an answer needs is copied, so that a finished job holds no process or descriptor. */
static void end_script(struct mcp_server *server, struct task *task, const sbx_report *report)
{
    task->report = must(sbx_report_to_json(report));
    task->output = must(sbx_process_take_output(task->process, 1, NULL));
    task->output_number = sbx_process_output_id(task->process);
    bool awaited = task->request.id != NULL;
    if (awaited)
        answer_task(server, task);
    if (task->session && !task->background)
        task->session->call_cancelled = !awaited;
}

static void take_report(struct mcp_server *server, struct task *task, const sbx_report *report)
{
    task->state = TASK_LINGERING;
    server->outcomes[sbx_report_outcome(report)]++;
    server->command_time += sbx_report_wall_time(report);
    if (server->fill_at != NEVER)
        server->fill_at = smaller(server->fill_at, clock_now() + FILL_DELAY);
    if (task->kind == KIND_SCRIPT)
        end_script(server, task, report);
    else if (task->request.id)
        answer_file_task(task, report);
    if (!task->session)
        return;
    /* Its session holds the sandbox, so this does not wait. */
    release_process(task);
    if (!task->background)
        task->session->in_call = false;
}

static void step_process(struct mcp_server *server, struct task *task)
{
    if (task->state == TASK_LINGERING) {
        release_process(task);
        return;
    }
    const sbx_report *report = sbx_process_step(task->process);
    if (report)
        take_report(server, task, report);
}

/* The tasks that get no turn in this round come first in the next. */
static void step_processes(struct mcp_server *server, const struct watch *watch)
{
    uint64_t deadline = clock_now() + STEPPING_A_ROUND;
    each_task (task, server) {
        if (task->had_turn || !is_ready(task, watch))
            continue;
        if (clock_now() >= deadline)
            return;
        step_process(server, task);
        task->had_turn = true;
    }
    each_task (task, server)
        task->had_turn = false;
}

static bool has_news(const struct task *job)
{
    if (job->report)
        return true;
    return job->awaits_text && sbx_process_saw_text(job->process);
}

/* A request waits for this task. */
static void serve_request(struct mcp_server *server, struct task *task)
{
    if (task->session)
        task->session->used_at = clock_now();
    if (task->background) {
        if (has_news(task) || clock_now() >= task->answer_at)
            answer_task(server, task);
    } else if (task->progress_token) {
        send_progress(task);
    }
}

static void step_task(struct mcp_server *server, struct task *task)
{
    if (task->request.id)
        serve_request(server, task);
    if (clock_now() >= expiry(server, task))
        task_forget(task);
}

void tasks_step(struct mcp_server *server, const struct watch *watch)
{
    each_task (task, server)
        if (task->state == TASK_STARTING && worker_idle(&task->worker))
            take_start(server, task);
    step_processes(server, watch);
    struct task **link = &server->tasks;
    while (*link) {
        struct task *task = *link;
        if (task->state != TASK_STARTING)
            step_task(server, task);
        if (task->state != TASK_ENDED || *task->job) {
            link = &task->next;
            continue;
        }
        *link = task->next;
        task_free(task);
    }
}

void tasks_stop(struct mcp_server *server)
{
    each_task (task, server)
        if (task->process)
            sbx_process_cancel(task->process);
    while (server->tasks) {
        struct task *task = server->tasks;
        server->tasks = task->next;
        task_free(task);
    }
}

static bool has_own_sandbox(const struct task *task, const struct client *client)
{
    return task_is_active(task) && !task->session && is_owned_by(task->owner, client);
}

size_t sandboxes_held(const struct mcp_server *server, const struct client *client)
{
    size_t count = 0;
    each_session (session, server)
        if (is_owned_by(session->owner, client))
            count++;
    each_task (task, server)
        if (has_own_sandbox(task, client) && task->background)
            count++;
    return count;
}

size_t sandboxes_in_use(const struct mcp_server *server, const struct client *client)
{
    size_t count = sandboxes_held(server, client);
    each_task (task, server)
        if (has_own_sandbox(task, client) && !task->background)
            count++;
    return count;
}
