/* Lists a client's sessions and jobs, for a model that has lost their handles. */
#include "calls.h"

#include <inttypes.h>

static void add_session(struct buf *text, const struct session *session)
{
    buf_printf(text, "\nSession %s: ", session->handle);
    if (session->in_call)
        buf_puts(text, "a call is running.");
    else
        buf_printf(text, "last used %" PRIu64 " s ago.", (clock_now() - session->used_at) / SECOND);
}

static void add_job(struct buf *text, const struct task *job)
{
    buf_printf(text, "\nJob %s: %s", job->job, job->report ? "ended" : "running");
    if (job->session)
        buf_printf(text, ", in session %s", job->session->handle);
    buf_printf(text, ": %s", job->label);
}

char *holdings_describe(const struct mcp_server *server, const struct client *client)
{
    struct buf text = {0};
    each_session (session, server)
        if (session->owner == client && session->state == SBX_SESSION_OPEN)
            add_session(&text, session);
    each_task (task, server) {
        bool is_job = task->background && *task->job;
        if (task->owner == client && is_job && task->state != TASK_STARTING)
            add_job(&text, task);
    }
    if (!text.length)
        buf_puts(&text, "\nYou have no session and no job.");
    return must(buf_take(&text));
}
