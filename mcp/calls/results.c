/* Makes tools' results. Some hosts show a model only the text, and others only the structure. */
#include "calls.h"

#include <ctype.h>
#include <inttypes.h>

static void put_picture_block(json_object *content, const char *type, const char *base64)
{
    json_object *block = put_object(content, NULL);
    put_text(block, "type", "image");
    put_text(block, "mimeType", type);
    put_text(block, "data", base64);
}

void send_reply(struct request *request, struct reply reply)
{
    json_object *result = must(json_object_new_object());
    json_object *content = put_list(result, "content");
    if (reply.picture_type)
        put_picture_block(content, reply.picture_type, reply.text);
    else
        put_text_block(content, reply.text);
    if (reply.notes)
        put_text_block(content, reply.notes);
    if (*request->ignored) {
        cleanup_free char *note =
            format("Ignored %s: this tool takes no arguments. Only the operator's options decide "
                   "what a sandbox is like.",
                   request->ignored);
        put_text_block(content, note);
        if (reply.structured)
            put_text(reply.structured, "notes", note);
    }
    put_flag(result, "isError", reply.failed);
    bool takes_structure = request->revision >= REV_2025_06_18 && !request->text_only;
    if (reply.structured && takes_structure)
        put(result, "structuredContent", reply.structured);
    else
        json_object_put(reply.structured);
    answer(request, result);
}

void answer_text(struct request *request, const char *text, json_object *structured)
{
    send_reply(request, (struct reply){.text = text, .structured = structured});
}

void answer_failure(struct request *request, const char *text)
{
    send_reply(request, (struct reply){.text = text, .failed = true});
}

/* The first line keeps its indentation, by which `git status -s` tells staged from unstaged. */
static const char *trim(char *text)
{
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    text[length] = '\0';
    return text + strspn(text, "\n");
}

static bool is_empty(json_object *value)
{
    if (json_object_is_type(value, json_type_array))
        return json_length(value) == 0;
    return value == NULL;
}

/* Leaves out what is empty, and what the notes say already. */
static void shorten(json_object *report)
{
    json_object_object_del(report, "message");
    json_object_object_del(report, "hints");
    json_object_object_foreach (report, key, value)
        if (is_empty(value))
            json_object_object_del(report, key);
}

static bool hit_limit(json_object *report, const char *name)
{
    json_object *limits = json_member(report, "limits_hit");
    each_json (limit, limits)
        if (equal(json_text(limit), name))
            return true;
    return false;
}

static bool has_outcome(json_object *report, sbx_outcome outcome)
{
    return equal(member_text(report, "outcome"), sbx_outcome_name(outcome));
}

static bool hit_wall_clock(json_object *report)
{
    return has_outcome(report, SBX_TIMEOUT) && !hit_limit(report, "cpu-time");
}

static int exit_code(json_object *report)
{
    return json_object_get_int(json_member(report, "exit_code"));
}

/* The length of the line break at `text`, by Unicode's rules, or 0. Output has no other control. */
static size_t line_break_length(const char *text)
{
    static const char *const breaks[] = {"\n", "\xc2\x85", "\xe2\x80\xa8", "\xe2\x80\xa9"};
    for (size_t i = 0; i < COUNT(breaks); i++)
        if (*text == *breaks[i] && strncmp(text, breaks[i], strlen(breaks[i])) == 0)
            return strlen(breaks[i]);
    return 0;
}

/*
 * A command could print what looks like one of sbx's notes. So among the notes each line of output
 * starts with "> ", and none of sbx's own lines does.
 */
static void add_quoted_output(char **notes, const char *output)
{
    cleanup_free char *quoted = must(malloc(3 * strlen(output) + sizeof "> "));
    char *end = stpcpy(quoted, "> ");
    while (*output) {
        size_t line_break = line_break_length(output);
        if (line_break) {
            end = stpcpy(end, "\n> ");
            output += line_break;
        } else {
            *end++ = *output++;
        }
    }
    *end = '\0';
    add_line(notes, quoted);
}

/* The operator's --timeout may have been the shorter one. */
static char *timeout_text(const struct mcp_server *server, const struct task *task)
{
    uint64_t limit = NEVER;
    if (task->timeout)
        limit = task->timeout;
    if (server->options.timeout)
        limit = smaller(limit, server->options.timeout);
    return format("Execution timed out after %.10g seconds.", (double)limit / SECOND);
}

static void add_timeout_notes(char **notes, const struct task *task, const char *output)
{
    if (*output) {
        add_line(notes, "Output before the timeout:");
        add_quoted_output(notes, output);
    }
    if (task->timeout_cut)
        add_line(notes,
                 "The operator's --max-timeout caps a call; use background for longer work.");
    else
        add_line(notes, "For longer work, raise timeout_seconds or use background.");
}

static void add_exit_notes(char **notes, json_object *report, const char *output)
{
    if (exit_code(report) != 0 && *output) {
        cleanup_free char *status = format("Process exited with code %d", exit_code(report));
        add_line(notes, status);
    }
    if (member_text(report, "message"))
        add_line(notes, member_text(report, "message"));
}

static void add_session_notes(char **notes, const struct session *session, json_object *report)
{
    if (session->call_cancelled)
        add_line(notes,
                 "The call before this one was cancelled, so its cd and export may be lost.");
    if (session->state != SBX_SESSION_OPEN && has_outcome(report, SBX_CANCELLED))
        add_line(notes, "The session was closed while this ran.");
}

static char *output_id(const struct task *task)
{
    return format("%s-%" PRIu64, task->owner->output_prefix, task->output_number);
}

static void add_kept_note(char **notes, const struct task *task)
{
    cleanup_free char *id = output_id(task);
    cleanup_free char *note = format(
        "The output was cut (--max-output); search or page it with read_output and output_id %s",
        id);
    add_line(notes, note);
}

static void put_output_id(json_object *structured, const struct task *task)
{
    if (!task->output_number)
        return;
    cleanup_free char *id = output_id(task);
    put_text(structured, "output_id", id);
}

static char *make_notes(const struct task *task, json_object *report, const char *output)
{
    char *notes = NULL;
    json_object *hints = json_member(report, "hints");
    if (task->background)
        add_line(&notes, "The job has ended.");
    if (hit_wall_clock(report))
        add_timeout_notes(&notes, task, output);
    else
        add_exit_notes(&notes, report, output);
    if (task->session)
        add_session_notes(&notes, task->session, report);
    if (task->output_number)
        add_kept_note(&notes, task);
    else if (hit_limit(report, "output") && strstr(output, " bytes omitted ...]"))
        add_line(
            &notes,
            "The output was cut (--max-output); filter it, or write it to a file in a session.");
    each_json (hint, hints)
        add_line(&notes, json_object_get_string(hint));
    return notes;
}

static char *first_block(const struct mcp_server *server, const struct task *task,
                         json_object *report, const char *output)
{
    if (hit_wall_clock(report))
        return timeout_text(server, task);
    if (*output)
        return must(strdup(output));
    return format("Process exited with code %d", exit_code(report));
}

static void answer_ended(struct mcp_server *server, struct task *task, const char *output)
{
    cleanup_json json_object *report = must(json_tokener_parse(task->report));
    json_object *violations = json_member(report, "violations");
    if (has_outcome(report, SBX_VIOLATION) && json_length(violations)) {
        answer_with(&task->request, rpc_violation(task->request.id, violations));
        return;
    }
    cleanup_free char *text = first_block(server, task, report, output);
    cleanup_free char *notes = make_notes(task, report, output);
    bool failed = exit_code(report) != 0;
    json_object *structured = json_object_get(report);
    shorten(structured);
    if (task->background) {
        put_text(structured, "job", task->job);
        put_text(structured, "status", "exited");
    }
    put_text(structured, "output", text);
    put_output_id(structured, task);
    if (notes)
        put_text(structured, "notes", notes);
    send_reply(
        &task->request,
        (struct reply){.text = text, .notes = notes, .failed = failed, .structured = structured});
}

/* `is_early` says that the text of wait_for has not come. */
static void answer_running(struct task *task, const char *output, bool is_early)
{
    cleanup_free char *notes = NULL;
    add_line(&notes, "The job is still running.");
    if (is_early)
        add_line(&notes, "The text of wait_for has not come yet.");
    if (task->output_number)
        add_kept_note(&notes, task);
    json_object *structured = must(json_object_new_object());
    put_text(structured, "job", task->job);
    put_text(structured, "status", "running");
    put_output_id(structured, task);
    if (is_early || task->output_number)
        put_text(structured, "notes", notes);
    struct reply reply = {.text = "No new output.", .notes = notes, .structured = structured};
    if (*output) {
        put_text(structured, "output", output);
        reply.text = output;
    }
    send_reply(&task->request, reply);
}

void answer_task(struct mcp_server *server, struct task *task)
{
    task->used_at = clock_now();
    if (task->report) {
        answer_ended(server, task, trim(task->output));
        *task->output = '\0';
    } else {
        bool is_early = task->awaits_text && !sbx_process_saw_text(task->process);
        (void)sbx_process_await_text(task->process, "", NULL);
        cleanup_free char *captured = must(sbx_process_take_output(task->process, 1, NULL));
        task->output_number = sbx_process_output_id(task->process);
        answer_running(task, trim(captured), is_early);
    }
    task->output_number = 0;
    task->awaits_text = false;
}
