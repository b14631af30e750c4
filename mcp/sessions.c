/* Sessions by handle. */
#include "server.h"

#include <sys/random.h>

void make_handle(struct server *server, char handle[HANDLE_SIZE], const char *kind)
{
    unsigned long long bits[3];
    if (getrandom(bits, sizeof bits, 0) != sizeof bits)
        abort();
    if (!*server->replica)
        snprintf(server->replica, sizeof server->replica, "%08x", (unsigned)bits[2]);
    snprintf(handle, HANDLE_SIZE, "%.3s-%s-%016llx%016llx", kind, server->replica, bits[0],
             bits[1]);
}

const char *handle_missing(const struct server *server, const char *handle, const char *usual)
{
    char replica[sizeof server->replica];
    if (!server->options.http || sscanf(handle, "%*3[a-z]-%8[0-9a-f]", replica) != 1 ||
        strlen(replica) != sizeof replica - 1 || equal(replica, server->replica))
        return usual;
    return "That handle belongs to another replica of this server, or to one that has restarted. "
           "Call open_session, "
           "or start the job again; if this repeats, the operator must route each client to one "
           "replica.";
}

/* Being looked for counts as being used. */
struct session *sessions_find(struct server *server, const void *owner, const char *handle)
{
    for (struct session *session = server->sessions; session; session = session->next)
        if (session->owner == owner && equal(session->handle, handle) &&
            sbx_session_alive(session->sandbox)) {
            session->used_at = now();
            return session;
        }
    return NULL;
}

void sessions_open(struct server *server, struct request *request)
{
    cleanup_error sbx_error *error = NULL;
    size_t count = 0;
    sessions_expire(server);
    for (const struct session *session = server->sessions; session; session = session->next)
        count++;
    if (count >= server->options.max_sessions || sandboxes_in_use(server, false) >= server->room) {
        answer_failure(request,
                       count >= server->options.max_sessions
                           ? "Too many sessions are open. Close one with close_session (the "
                             "operator's limit is --max-sessions)."
                           : "The sandboxes in use hold all the memory that they may. Wait for a "
                             "call to end, or use close_session.");
        return;
    }
    sbx_session *sandbox = sbx_session_open(server->pool, &error);
    if (!sandbox) {
        answer_failure(request, sbx_error_message(error));
        return;
    }
    struct session *session = must(malloc(sizeof *session));
    *session = (struct session){.next = server->sessions,
                                .owner = request->peer->owner,
                                .sandbox = sandbox,
                                .used_at = now()};
    server->sessions = session;
    make_handle(server, session->handle, "ses");
    cleanup_text char *text = format(
        "Opened session %s. Pass it as 'session' to run_sandboxed_command.", session->handle);
    json_object *structured = must(json_object_new_object());
    put_text(structured, "session", session->handle);
    answer_text(request, text, structured);
}

void sessions_close(struct server *server, struct session *session)
{
    struct session **link = &server->sessions;
    while (*link != session)
        link = &(*link)->next;
    *link = session->next;
    sbx_session_close(session->sandbox);
    /* Its jobs go too, and with the last of them the sandbox has ended. */
    for (struct task *task = server->tasks; task; task = task->next) {
        if (!task->process || !equal(task->session, session->handle))
            continue;
        task->report = sbx_process_wait(task->process);
        if (task->request.id)
            answer_task(server, task);
        *task->job = '\0';
        sbx_process_free(task->process);
        task->process = NULL;
    }
    free(session);
}

static uint64_t expiry(const struct server *server, const struct session *session)
{
    for (const struct task *task = server->tasks; task; task = task->next)
        if (task->request.id && equal(task->session, session->handle))
            return NEVER;
    if (!sbx_session_alive(session->sandbox))
        return 0;
    return server->options.session_idle ? session->used_at + server->options.session_idle : NEVER;
}

void sessions_prepare(const struct server *server, struct waits *waits)
{
    for (const struct session *session = server->sessions; session; session = session->next)
        waits_until(waits, expiry(server, session));
}

void sessions_expire(struct server *server)
{
    for (struct session *session = server->sessions, *next; session; session = next) {
        next = session->next;
        if (now() >= expiry(server, session))
            sessions_close(server, session);
    }
}
