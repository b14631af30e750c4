/* Queues, starts and follows commands. */
#include "server.h"

#define PROGRESS_INTERVAL (SECOND / 4)
#define HEARTBEAT (5 * SECOND)
#define QUEUE_BYTES_MAX (64 * MIB)
/* Until the client has had its answer, making the next sandbox would only take the CPU from it. */
#define FILL_DELAY (SECOND / 1000)
enum { JOBS_MAX = 64 };

#define each_task(item, server) for (struct task *item = (server)->tasks; item; item = item->next)

static bool is_running(const struct task *task)
{
    return task->process && !task->report;
}

size_t sandboxes_in_use(const struct server *server, bool lasting)
{
    size_t count = 0;
    for (const struct session *session = server->sessions; session; session = session->next)
        count++;
    each_task (task, server)
        count += is_running(task) && !*task->session && (!lasting || *task->job);
    return count;
}

static void give_up(struct task *task, const char *why)
{
    answer_failure(&task->request, why);
    sbx_command_free(task->command);
    task->command = NULL;
}

static void start(struct server *server, struct task *task)
{
    cleanup_error sbx_error *error = NULL;
    struct session *session =
        *task->session ? sessions_find(server, task->owner, task->session) : NULL;
    if (*task->session && !session) {
        give_up(task, NO_SUCH_SESSION);
        return;
    }
    task->process = session ? sbx_session_spawn(session->sandbox, task->command, &error)
                            : sbx_pool_spawn(server->pool, task->command, &error);
    if (!task->process) {
        give_up(task, sbx_error_message(error));
        return;
    }
    sbx_command_free(task->command);
    task->command = NULL;
    task->progress_at = task->used_at = now();
    if (!session)
        server->fill_at = now() + 10 * FILL_DELAY;
    if (*task->job) {
        cleanup_text char *text =
            format("Started job %s. Use control_job to read its output or stop it.", task->job);
        json_object *structured = must(json_object_new_object());
        put_text(structured, "job", task->job);
        put_text(structured, "status", "running");
        answer_text(&task->request, text, structured);
    }
}

/* A session's calls take turns, since each starts where the last one left off. */
static bool session_is_busy(const struct server *server, const struct task *waiting)
{
    for (const struct task *task = server->tasks; task != waiting; task = task->next)
        if (equal(task->session, waiting->session) &&
            (task->command || (is_running(task) && !*task->job)))
            return true;
    return false;
}

static void start_queued(struct server *server)
{
    size_t calls = 0, sandboxes = sandboxes_in_use(server, false);
    each_task (task, server)
        calls += is_running(task) && !*task->job;
    each_task (task, server) {
        if (!task->command || (calls >= server->options.max_concurrent && !*task->job))
            continue;
        if (*task->session ? !session_is_busy(server, task) : sandboxes < server->room) {
            start(server, task);
            calls += task->process && !*task->job;
            sandboxes += task->process && !*task->session;
        } else if (!*task->session && sandboxes_in_use(server, true) >= server->room) {
            give_up(task,
                    "Sessions and jobs hold all the memory that sandboxes may use. Pass a session, "
                    "or close a session or stop a job.");
        }
    }
}

/* The job that has been finished and unread for longest makes room. */
static bool make_room_for_job(struct server *server)
{
    struct task *oldest = NULL;
    size_t count = 0;
    each_task (task, server) {
        count += *task->job != '\0';
        if (*task->job && task->report && (!oldest || task->used_at < oldest->used_at))
            oldest = task;
    }
    if (count >= JOBS_MAX && oldest)
        *oldest->job = '\0';
    return count < JOBS_MAX || oldest;
}

void tasks_add(struct server *server, const struct task *model, bool background)
{
    struct task *task = must(malloc(sizeof *task)), **end = &server->tasks;
    *task = *model;
    if (background && !make_room_for_job(server))
        give_up(task, "Too many jobs are running. Stop one with control_job and a signal.");
    else if (background)
        make_handle(server, task->job, "job");
    while (*end)
        end = &(*end)->next;
    *end = task;
    start_queued(server);
}

size_t tasks_queued(const struct server *server)
{
    size_t count = 0;
    each_task (task, server)
        count += task->command != NULL;
    return count;
}

struct task *tasks_find_job(struct server *server, const void *owner, const char *handle)
{
    each_task (task, server)
        if (task->owner == owner && *handle && task->process && equal(task->job, handle)) {
            sessions_find(server, task->owner, task->session);
            return task;
        }
    return NULL;
}

static bool is_meant(const struct request *request, const struct peer *peer, json_object *id)
{
    bool same_conversation = *peer->conversation && request->peer->owner == peer->owner &&
                             equal(request->peer->conversation, peer->conversation);
    return id ? json_object_equal(request->id, id) && (request->peer == peer || same_conversation)
              : request->peer == peer;
}

void tasks_cancel(struct server *server, const struct peer *peer, json_object *id)
{
    each_task (task, server) {
        if (!task->request.id || !is_meant(&task->request, peer, id))
            continue;
        answer_with(&task->request, NULL);
        sbx_command_free(task->command);
        task->command = NULL;
        if (task->process && !*task->job)
            sbx_process_cancel(task->process);
    }
}

static void send_progress(struct task *task)
{
    const char *line = sbx_process_last_line(task->process);
    bool news = *line && !equal(line, task->last_line);
    uint64_t silence = now() - task->progress_at;
    if ((news ? task->progress && silence < PROGRESS_INTERVAL : silence < HEARTBEAT) ||
        writer_backlog(&task->request.peer->out))
        return;
    json_object *message = must(json_object_new_object());
    put_text(message, "jsonrpc", "2.0");
    put_text(message, "method", "notifications/progress");
    json_object *params = put_object(message, "params");
    put(params, "progressToken", json_object_get(task->progress_token));
    put_number(params, "progress", ++task->progress);
    if (*line && task->request.revision >= REV_2025_03_26)
        put_text(params, "message", line);
    rpc_send(&task->request.peer->out, message);
    free(task->last_line);
    task->last_line = must(strdup(line));
    task->progress_at = now();
}

static uint64_t expiry(const struct server *server, const struct task *task)
{
    bool expires =
        *task->job && task->process && !task->request.id && (!*task->session || task->report);
    return expires && server->options.session_idle ? task->used_at + server->options.session_idle
                                                   : NEVER;
}

static void prepare(void *state, struct waits *waits)
{
    struct server *server = state;
    each_task (task, server) {
        bool watched = is_running(task) || (task->process && task->lingers_until);
        task->ticket = watched ? waits_add(waits, sbx_process_fd(task->process), POLLIN) : 0;
        waits_until(waits, watched && task->report ? task->lingers_until : NEVER);
        if (task->process && task->request.id)
            waits_until(waits, *task->job             ? task->answer_at
                               : task->progress_token ? now() + PROGRESS_INTERVAL
                                                      : NEVER);
        waits_until(waits, expiry(server, task));
    }
    waits_until(waits, server->fill_at);
    sessions_prepare(server, waits);
}

static void follow(struct server *server, struct task *task, const struct waits *waits)
{
    if (task->report && (waits_got(waits, task->ticket) || now() >= task->lingers_until)) {
        task->lingers_until = 0;
    } else if (waits_got(waits, task->ticket) && (task->report = sbx_process_step(task->process))) {
        task->lingers_until = now() + SECOND;
        server->outcomes[sbx_report_outcome(task->report)]++;
        server->command_time += sbx_report_wall_time(task->report);
        if (server->fill_at != NEVER)
            server->fill_at = earlier(server->fill_at, now() + FILL_DELAY);
    }
    if (*task->session && !*task->job)
        sessions_find(server, task->owner, task->session);
    if (task->request.id && (task->report || (*task->job && now() >= task->answer_at)))
        answer_task(server, task);
    else if (task->request.id && task->progress_token)
        send_progress(task);
    if (now() >= expiry(server, task)) {
        *task->job = '\0';
        sbx_process_cancel(task->process);
    }
}

static void free_task(struct task *task)
{
    answer_with(&task->request, NULL);
    sbx_command_free(task->command);
    sbx_process_free(task->process);
    json_object_put(task->progress_token);
    free(task->last_line);
    free(task);
}

static void step(void *state, const struct waits *waits)
{
    struct server *server = state;
    for (struct task **link = &server->tasks; *link;) {
        struct task *task = *link;
        if (task->process)
            follow(server, task, waits);
        if (task->command || is_running(task) ||
            (task->process && (*task->job || task->lingers_until))) {
            link = &task->next;
        } else {
            *link = task->next;
            free_task(task);
        }
    }
    sessions_expire(server);
    start_queued(server);
    if (now() >= server->fill_at) {
        server->fill_at = NEVER;
        /* A failure shows again, and is reported, when a call needs a sandbox. */
        (void)sbx_pool_fill(server->pool, server->options.spares, NULL);
    }
}

static bool full(void *state)
{
    size_t bytes = 0;
    each_task (task, (struct server *)state)
        bytes += task->command ? task->weight : 0;
    return bytes > QUEUE_BYTES_MAX;
}

static bool busy(void *state)
{
    each_task (task, (struct server *)state)
        if (task->request.id)
            return true;
    return false;
}

static void stop(void *state)
{
    struct server *server = state;
    each_task (task, server)
        if (task->process)
            sbx_process_cancel(task->process);
    while (server->sessions)
        sessions_close(server, server->sessions);
    for (struct task *task; (task = server->tasks); free_task(task))
        server->tasks = task->next;
}

static void receive(void *state, const char *line, size_t length)
{
    struct server *server = state;
    protocol_receive(server, &server->stdio, line, length);
}

const struct service server_service = {receive, prepare, step, full, busy, stop};
