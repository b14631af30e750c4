/* Opens, finds and closes sessions. */
#include "calls.h"

/* Finding a session counts as using it, and so puts off its expiry. */
static struct session *find(struct mcp_server *server, const struct client *owner,
                            const char *handle)
{
    each_session (session, server) {
        if (session->owner != owner || !equal(session->handle, handle))
            continue;
        if (session->state != SBX_SESSION_OPEN)
            return NULL;
        if (!session->spawning && !sbx_session_alive(session->sandbox))
            return NULL;
        session->used_at = clock_now();
        return session;
    }
    return NULL;
}

bool sessions_choose(struct mcp_server *server, struct request *request, const char *handle,
                     struct session **session)
{
    *session = NULL;
    if (!handle || !*handle)
        return true;
    *session = find(server, request->peer->owner, handle);
    if (!*session)
        answer_failure(request, handle_missing(server, handle, NO_SUCH_SESSION));
    return *session != NULL;
}

/* A closing session no longer counts, so a client may close one and open another at once. */
static const char *limit_reached(const struct mcp_server *server, const struct client *client,
                                 uint64_t sessions_max, uint64_t sandboxes_max)
{
    size_t open = 0;
    size_t closing = 0;
    each_session (session, server) {
        if (!is_owned_by(session->owner, client))
            continue;
        if (session->state <= SBX_SESSION_OPEN)
            open++;
        else
            closing++;
    }
    if (open >= sessions_max || closing > sessions_max)
        return "Too many sessions are open. Close one with close_session (the operator's limit is "
               "--max-sessions).";
    if (sandboxes_in_use(server, client) - closing >= sandboxes_max)
        return "The sandboxes in use hold all the memory that they may. Wait for a call to end, or "
               "use close_session.";
    return NULL;
}

static const char *reason_to_refuse(const struct mcp_server *server, const struct client *client)
{
    uint64_t sessions_max = server->options.max_sessions;
    const char *reason = limit_reached(server, client, client_share(server, sessions_max),
                                       client_share(server, server->sandboxes_max));
    if (reason)
        return reason;
    return limit_reached(server, NULL, sessions_max, server->sandboxes_max);
}

void sessions_open(struct mcp_server *server, struct request *request)
{
    cleanup_api_error sbx_error *error = NULL;
    const char *refusal = reason_to_refuse(server, request->peer->owner);
    if (refusal) {
        answer_failure(request, refusal);
        return;
    }
    sbx_session *sandbox = sbx_session_start(request->peer->owner->pool, &error);
    if (!sandbox) {
        answer_failure(request, sbx_error_message(error));
        return;
    }
    struct session *session = must(malloc(sizeof *session));
    *session = (struct session){.next = server->sessions,
                                .owner = request->peer->owner,
                                .sandbox = sandbox,
                                .state = SBX_SESSION_OPENING,
                                .needs_step = true,
                                .request = *request};
    make_handle(server, session->handle, "ses");
    server->sessions = session;
}

static void begin_closing(struct session *session)
{
    session->state = SBX_SESSION_CLOSING;
    session->needs_step = true;
}

void session_close(struct session *session, struct request *request)
{
    session->request = *request;
    begin_closing(session);
}

/* Nobody would ever learn the handle of a session that is still opening. */
void session_cancel(struct session *session)
{
    answer_with(&session->request, NULL);
    if (session->state == SBX_SESSION_OPENING)
        begin_closing(session);
}

static bool is_in_use(const struct mcp_server *server, const struct session *session)
{
    bool has_command = session->in_call || session->spawning;
    if (has_command || session->queue.first)
        return true;
    each_task (task, server)
        if (task->session == session && task->request.id)
            return true;
    return false;
}

static uint64_t expiry(const struct mcp_server *server, const struct session *session)
{
    if (session->state != SBX_SESSION_OPEN || !server->options.session_idle)
        return NEVER;
    if (is_in_use(server, session))
        return NEVER;
    return session->used_at + server->options.session_idle;
}

void sessions_prepare(struct mcp_server *server, struct watch *watch)
{
    each_session (session, server) {
        if (session->spawning)
            continue;
        watch_add(watch, sbx_session_fd(session->sandbox), POLLIN);
        if (session->needs_step)
            watch_until(watch, 0);
        else
            watch_until(watch, expiry(server, session));
    }
}

static void announce(struct session *session)
{
    cleanup_free char *text = format(
        "Opened session %s. Pass it as 'session' to run_sandboxed_command.", session->handle);
    json_object *structured = must(json_object_new_object());
    put_text(structured, "session", session->handle);
    answer_text(&session->request, text, structured);
    session->was_open = true;
    session->used_at = clock_now();
}

/* The closed session's commands get their answers before the call that closed it. */
static bool is_over(struct mcp_server *server, const struct session *session)
{
    if (session->state != SBX_SESSION_CLOSED)
        return false;
    each_task (task, server)
        if (task->session == session && task_is_active(task))
            return false;
    if (!session->queue.first)
        return true;
    /* The scheduler has yet to refuse the calls that wait. */
    server->has_work = true;
    return false;
}

static void answer_closed(struct session *session)
{
    const char *failure = sbx_session_failure(session->sandbox);
    if (!session->request.id)
        return;
    if (!session->was_open) {
        answer_failure(&session->request, text_or(failure, "The session ended as it opened."));
    } else if (failure) {
        cleanup_free char *text = format("The session is closed, but: %s", failure);
        answer_failure(&session->request, text);
    } else {
        answer_text(&session->request, "The session is closed.", NULL);
    }
}

static void free_session(struct mcp_server *server, struct session *session)
{
    each_task (task, server) {
        if (task->session != session)
            continue;
        task->session = NULL;
        task_forget(task);
        server->has_work = true;
    }
    queue_clear(server, &session->queue);
    answer_with(&session->request, NULL);
    sbx_session_close(session->sandbox);
    free(session);
}

static void step(struct mcp_server *server, struct session *session, const struct watch *watch)
{
    if (clock_now() >= expiry(server, session))
        begin_closing(session);
    if (session->spawning)
        return;
    if (!session->needs_step && !watch_got(watch, sbx_session_fd(session->sandbox)))
        return;
    session->needs_step = false;
    if (session->state == SBX_SESSION_CLOSING)
        sbx_session_end(session->sandbox);
    session->state = sbx_session_step(session->sandbox);
    if (session->port_uses != sbx_session_port_uses(session->sandbox))
        session->used_at = clock_now();
    session->port_uses = sbx_session_port_uses(session->sandbox);
    if (session->state == SBX_SESSION_OPEN && !session->was_open)
        announce(session);
}

void sessions_step(struct mcp_server *server, const struct watch *watch)
{
    struct session **link = &server->sessions;
    while (*link) {
        struct session *session = *link;
        step(server, session, watch);
        if (!is_over(server, session)) {
            link = &session->next;
            continue;
        }
        *link = session->next;
        answer_closed(session);
        free_session(server, session);
    }
}

void sessions_stop(struct mcp_server *server)
{
    while (server->sessions) {
        struct session *session = server->sessions;
        server->sessions = session->next;
        free_session(server, session);
    }
}
