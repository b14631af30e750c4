/* The results of tools. Some hosts show a model only the text, others only the structure. */
#include "server.h"

#include <ctype.h>

struct reply {
    const char *text, *notes;
    bool failed;
    json_object *structured;
};

static void send_reply(struct request *request, struct reply reply)
{
    json_object *result = must(json_object_new_object()), *content = put_list(result, "content");
    put_text_block(content, reply.text);
    if (reply.notes)
        put_text_block(content, reply.notes);
    put_flag(result, "isError", reply.failed);
    if (reply.structured && request->revision >= REV_2025_06_18)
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

static const char *trim(char *text)
{
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text + strspn(text, " \t\n");
}

/* Its messages are in the notes, and what is empty is left out. */
static void shorten(json_object *report)
{
    json_object_object_foreach (report, key, value) {
        bool empty = !value || (json_object_is_type(value, json_type_array) && !list_length(value));
        if (empty || equal(key, "message") || equal(key, "hints"))
            json_object_object_del(report, key);
    }
}

static bool hit_wall_clock(const sbx_report *report)
{
    return sbx_report_outcome(report) == SBX_TIMEOUT &&
           !(sbx_report_limits_hit(report) & SBX_LIMIT_CPU_TIME);
}

/* The operator's --timeout may have been the shorter one. */
static char *timeout_text(const struct server *server, const struct task *task)
{
    uint64_t limit = earlier(task->timeout ? task->timeout : NEVER,
                             server->options.timeout ? server->options.timeout : NEVER);
    return format("Execution timed out after %.10g seconds.", (double)limit / SECOND);
}

static void add_notes(char **notes, const struct task *task, const char *output)
{
    const sbx_report *report = task->report;
    if (hit_wall_clock(report) && *output) {
        cleanup_text char *before = format("Output before the timeout:\n%s", output);
        add_line(notes, before);
    } else if (sbx_report_exit_code(report) != 0 && *output) {
        cleanup_text char *status =
            format("Process exited with code %d", sbx_report_exit_code(report));
        add_line(notes, status);
    }
    if (hit_wall_clock(report))
        add_line(notes,
                 task->timeout_cut
                     ? "The operator's --max-timeout caps a call; use background for longer work."
                     : "For longer work, raise timeout_seconds or use background.");
    else if (sbx_report_message(report))
        add_line(notes, sbx_report_message(report));
    if ((sbx_report_limits_hit(report) & SBX_LIMIT_OUTPUT) && strstr(output, " bytes omitted ...]"))
        add_line(
            notes,
            "The output was cut (--max-output); filter it, or write it to a file in a session.");
    for (size_t i = 0; sbx_report_note(report, i); i++)
        add_line(notes, sbx_report_note(report, i));
}

static void answer_ended(struct server *server, struct task *task, const char *output)
{
    cleanup_text char *json = must(sbx_report_to_json(task->report));
    cleanup_json json_object *report = must(json_tokener_parse(json));
    cleanup_text char *notes = NULL;
    int status = sbx_report_exit_code(task->report);
    if (sbx_report_outcome(task->report) == SBX_VIOLATION &&
        list_length(member(report, "violations"))) {
        answer_with(&task->request, rpc_violation(task->request.id, member(report, "violations")));
        return;
    }
    cleanup_text char *text = hit_wall_clock(task->report) ? timeout_text(server, task)
                              : *output                    ? must(strdup(output))
                                        : format("Process exited with code %d", status);
    json_object *structured = json_object_get(report);
    shorten(structured);
    if (*task->job) {
        add_line(&notes, "The job has ended.");
        put_text(structured, "job", task->job);
        put_text(structured, "status", "exited");
    }
    add_notes(&notes, task, output);
    put_text(structured, "output", text);
    if (notes)
        put_text(structured, "notes", notes);
    send_reply(&task->request, (struct reply){text, notes, status != 0, structured});
}

void answer_task(struct server *server, struct task *task)
{
    cleanup_text char *captured = must(sbx_process_take_output(task->process, 1, NULL));
    const char *output = trim(captured);
    task->used_at = now();
    if (task->report) {
        answer_ended(server, task, output);
        return;
    }
    json_object *structured = must(json_object_new_object());
    put_text(structured, "job", task->job);
    put_text(structured, "status", "running");
    if (*output)
        put_text(structured, "output", output);
    send_reply(&task->request, (struct reply){*output ? output : "No new output.",
                                              "The job is still running.", false, structured});
}
