/* The calls of control_job. */
#include "calls.h"

#include <signal.h>

/* After input or a signal, the reaction is worth a short wait. */
#define REACTION_WAIT SECOND
#define NO_SUCH_JOB                                                                                \
    "No such job: it ended long ago, or its session did. Start it again with "                     \
    "run_sandboxed_command and background."
enum { AWAITED_MAX = 1024 };

/* The arguments of control_job. */
struct job_arguments {
    const char *handle;
    const char *input;
    const char *awaited;
    uint64_t wait; /* NEVER if the call gives none. */
    int signal;
};

static char *read_job_arguments(json_object *arguments, struct job_arguments *control)
{
    *control = (struct job_arguments){.input = "", .awaited = "", .wait = NEVER};
    char *problem = argument_required(arguments, "job", &control->handle);
    if (!problem)
        problem = argument_text(arguments, "input", &control->input);
    if (!problem)
        problem = argument_seconds(arguments, "wait_seconds", &control->wait);
    if (!problem)
        problem = argument_signal(arguments, &control->signal);
    if (!problem)
        problem = argument_text(arguments, "wait_for", &control->awaited);
    if (!problem && strlen(control->awaited) > AWAITED_MAX)
        problem = format("'wait_for' may have at most %d bytes.", AWAITED_MAX);
    return problem;
}

/* A Ctrl-D at the end closes the job's input. A terminal acts on that key by itself. */
static int write_to_job(struct task *job, const char *input, sbx_error **error)
{
    size_t size = strlen(input);
    if (size == 0)
        return 0;
    bool closes = input[size - 1] == '\4' && !job->has_terminal;
    if (closes)
        size--;
    return sbx_process_write(job->process, input, size, !closes, error);
}

static int send_to_job(struct task *job, const struct job_arguments *control, sbx_error **error)
{
    if (job->state != TASK_RUNNING)
        return 0;
    if (write_to_job(job, control->input, error) < 0)
        return -1;
    if (!control->signal)
        return 0;
    if (control->signal == SIGKILL) {
        sbx_process_cancel(job->process);
        return 0;
    }
    return sbx_process_signal(job->process, control->signal, error);
}

static uint64_t time_to_wait(const struct job_arguments *control)
{
    if (control->wait != NEVER)
        return control->wait;
    if (*control->awaited)
        return DEFAULT_TIMEOUT;
    if (control->signal || *control->input)
        return REACTION_WAIT;
    return 0;
}

char *control_job(struct mcp_server *server, struct request *request, json_object *arguments,
                  json_object *meta)
{
    (void)meta;
    struct job_arguments control;
    char *problem = read_job_arguments(arguments, &control);
    if (problem)
        return problem;
    struct task *job = tasks_find_job(server, request->peer->owner, control.handle);
    if (!job) {
        answer_failure(request, handle_missing(server, control.handle, NO_SUCH_JOB));
        return NULL;
    }
    cleanup_api_error sbx_error *error = NULL;
    if (send_to_job(job, &control, &error) < 0) {
        answer_failure(request, sbx_error_message(error));
        return NULL;
    }
    /* Only one call can wait for a job, so an earlier one gets its answer now. */
    if (job->request.id)
        answer_task(server, job);
    job->request = *request;
    job->answer_at = clock_now() + smaller(time_to_wait(&control), longest_wait(server));
    job->awaits_text = *control.awaited && job->state == TASK_RUNNING;
    if (job->awaits_text && sbx_process_await_text(job->process, control.awaited, NULL) < 0)
        out_of_memory();
    /* The text, or the job's end, may be there already. */
    server->has_work = true;
    return NULL;
}
