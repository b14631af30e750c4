/*
 * Asks through the client. In the handshake era the server sends a request. In the stateless one it
 * answers the waiting call with the question, and the client repeats the call with the answer. The
 * command runs on meanwhile, and is never started again.
 *
 * An answer comes only in parts of the protocol that the client writes, never in a tool's
 * arguments.
 */
#include "elicitation.h"

#include "calls.h"
#include "stderr_log.h"

#define INPUT_KEY "allow"

struct elicitation {
    struct elicitation *next;
    uint64_t question;
    char handle[HANDLE_SIZE]; /* The request's id, or the call's requestState. */
    bool is_settled;          /* The client has responded with an error. */
    /* In the stateless era. */
    char job[HANDLE_SIZE]; /* The handle that keeps the task while no request waits for it. */
    struct request call;   /* As it was before its answer. */
};

bool client_can_ask(json_object *capabilities)
{
    json_object *modes = json_member(capabilities, "elicitation");
    if (!json_object_is_type(modes, json_type_object))
        return false;
    /* A client that names no mode has forms. */
    return json_member(modes, "form") || !json_member(modes, "url");
}

/* Some clients accept a form with no field unseen, so it has one. */
static void put_request(json_object *message, const char *text)
{
    put_text(message, "method", "elicitation/create");
    json_object *params = put_object(message, "params");
    put_text(params, "message", text);
    json_object *schema = put_object(params, "requestedSchema");
    put_text(schema, "type", "object");
    json_object *field = put_object(put_object(schema, "properties"), INPUT_KEY);
    put_text(field, "type", "boolean");
    put_text(field, "title", "Allow this host");
    put_flag(field, "default", true);
}

static bool is_yes(json_object *result)
{
    if (!equal(member_text(result, "action"), "accept"))
        return false;
    json_object *field = json_member(json_member(result, "content"), INPUT_KEY);
    if (!field)
        return true;
    return json_object_is_type(field, json_type_boolean) && json_object_get_boolean(field);
}

static void give_answer(struct mcp_server *server, uint64_t question, json_object *result)
{
    cleanup_api_error sbx_error *error = NULL;
    sbx_live *live = server->name.live;
    if (sbx_live_answer(live, question, is_yes(result), &error) == 0)
        return;
    cleanup_free char *line = format("sbx-mcp: %s", sbx_error_message(error));
    log_line(line);
}

static struct elicitation *add_elicitation(struct mcp_server *server, uint64_t question)
{
    struct elicitation *elicitation = must(calloc(1, sizeof *elicitation));
    elicitation->next = server->elicitations;
    elicitation->question = question;
    make_handle(server, elicitation->handle, "ask");
    server->elicitations = elicitation;
    return elicitation;
}

static bool is_put(const struct mcp_server *server, uint64_t question)
{
    for (const struct elicitation *one = server->elicitations; one; one = one->next)
        if (one->question == question)
            return true;
    return false;
}

/* The oldest open question that the client has not got, or 0. */
static uint64_t next_question(const struct mcp_server *server, const sbx_process *process,
                              const char **text)
{
    uint64_t question = 0;
    do
        question = sbx_live_question(server->name.live, question, process, text);
    while (question && is_put(server, question));
    return question;
}

static void send_requests(struct mcp_server *server)
{
    for (;;) {
        const char *text;
        uint64_t question = next_question(server, NULL, &text);
        if (!question)
            return;
        json_object *message = must(json_object_new_object());
        put_text(message, "jsonrpc", "2.0");
        put_text(message, "id", add_elicitation(server, question)->handle);
        put_request(message, text);
        rpc_send(&server->stdio.out, message);
    }
}

static void answer_with_question(struct mcp_server *server, struct task *task)
{
    const char *text;
    uint64_t question = next_question(server, task->process, &text);
    if (!question)
        return;
    struct elicitation *elicitation = add_elicitation(server, question);
    if (!*task->job)
        make_handle(server, task->job, "call");
    strcpy(elicitation->job, task->job);
    elicitation->call = task->request;
    task->used_at = clock_now();

    json_object *result = must(json_object_new_object());
    put_text(result, "resultType", "input_required");
    put_request(put_object(put_object(result, "inputRequests"), INPUT_KEY), text);
    put_text(result, "requestState", elicitation->handle);
    answer_with(&task->request, rpc_result(task->request.id, result));
}

static struct task *task_of(const struct mcp_server *server, const struct elicitation *elicitation)
{
    each_task (task, server)
        if (*task->job && equal(task->job, elicitation->job))
            return task;
    return NULL;
}

static void take_back(struct mcp_server *server, const struct elicitation *elicitation)
{
    json_object *message = must(json_object_new_object());
    put_text(message, "jsonrpc", "2.0");
    put_text(message, "method", "notifications/cancelled");
    json_object *params = put_object(message, "params");
    put_text(params, "requestId", elicitation->handle);
    put_text(params, "reason", "The question is no longer open.");
    rpc_send(&server->stdio.out, message);
}

/* A call that the client has yet to repeat needs its entry even after the question has gone. */
static bool is_needed(const struct mcp_server *server, const struct elicitation *elicitation)
{
    if (*elicitation->job)
        return task_of(server, elicitation) != NULL;
    uint64_t question = elicitation->question;
    return sbx_live_question(server->name.live, question - 1, NULL, NULL) == question;
}

static void drop_old(struct mcp_server *server)
{
    struct elicitation **place = &server->elicitations;
    while (*place) {
        struct elicitation *elicitation = *place;
        if (is_needed(server, elicitation)) {
            place = &elicitation->next;
            continue;
        }
        if (!*elicitation->job && !elicitation->is_settled)
            take_back(server, elicitation);
        *place = elicitation->next;
        free(elicitation);
    }
}

void elicitations_step(struct mcp_server *server)
{
    drop_old(server);
    /* Over HTTP the client is not the operator, and must not widen a server that others share. */
    if (server->options.http || !server->name.live)
        return;
    if (!sbx_live_question(server->name.live, 0, NULL, NULL))
        return;
    if (server->stdio.can_ask) {
        send_requests(server);
        return;
    }
    each_task (task, server)
        if (task->state == TASK_RUNNING && task->request.id && task->request.can_ask)
            answer_with_question(server, task);
}

static struct elicitation **find_elicitation(struct mcp_server *server, const char *handle)
{
    struct elicitation **place = &server->elicitations;
    while (*place && !equal((*place)->handle, handle))
        place = &(*place)->next;
    return place;
}

/* After an error the question stays open, for sbx-ctl ask. */
void elicitation_take_response(struct mcp_server *server, json_object *response)
{
    struct elicitation *elicitation = *find_elicitation(server, member_text(response, "id"));
    if (!elicitation || *elicitation->job || elicitation->is_settled)
        return;
    elicitation->is_settled = true;
    json_object *result = json_member(response, "result");
    if (result)
        give_answer(server, elicitation->question, result);
}

static void wait_again(struct mcp_server *server, struct task *task, struct request call,
                       const struct request *request, json_object *params)
{
    call.id = request->id;
    call.batch = request->batch;
    task->request = call;
    json_object_put(task->progress_token);
    task->progress_token =
        json_object_get(json_member(json_member(params, "_meta"), "progressToken"));
    if (task->background)
        return;
    *task->job = '\0';
    if (!task->report)
        return;
    if (task->session)
        task->session->call_cancelled = false;
    answer_task(server, task);
}

void elicitation_resume_call(struct mcp_server *server, struct request *request,
                             json_object *params)
{
    struct elicitation **place = find_elicitation(server, member_text(params, "requestState"));
    struct task *task = *place ? task_of(server, *place) : NULL;
    if (!task || task->request.id) {
        request_refuse(request, RPC_INVALID_PARAMS,
                       "No call waits with this requestState, and nothing was run. Make a new "
                       "call without it.");
        return;
    }
    cleanup_free struct elicitation *elicitation = *place;
    *place = elicitation->next;
    /* With no answer in the call, the question is put again. */
    json_object *result = json_member(json_member(params, "inputResponses"), INPUT_KEY);
    if (result)
        give_answer(server, elicitation->question, result);
    wait_again(server, task, elicitation->call, request, params);
    server->has_work = true;
}

void elicitations_stop(struct mcp_server *server)
{
    while (server->elicitations) {
        struct elicitation *elicitation = server->elicitations;
        server->elicitations = elicitation->next;
        free(elicitation);
    }
}
