/*
 * Makes the results of the file tools. They have no structuredContent, which some hosts would show
 * a model in place of the text or the picture.
 */
#include "calls.h"

#include "common/base/base64.h"
#include "common/base/excerpt.h"
#include "common/base/text.h"

#include <inttypes.h>

/* What sbx_command_new_view_file writes. */
struct view {
    char type[32];
    uint64_t first, count, total;
    bool line_is_cut;
    const char *data;
    size_t size;
};

static void add_note(char **notes, char *line)
{
    add_line(notes, line);
    free(line);
}

static bool take_number(const char **at, uint64_t *number)
{
    char *end;
    *number = strtoull(*at, &end, 10);
    bool is_number = end != *at && *end == ' ';
    *at = end;
    return is_number;
}

static bool parse_view(const char *output, size_t size, struct view *view)
{
    size_t type_length = strcspn(output, " ");
    const char *at = output + type_length;
    snprintf(view->type, sizeof view->type, "%.*s", (int)smaller(type_length, 31), output);
    uint64_t *numbers[] = {&view->first, &view->count, &view->total};
    for (size_t i = 0; i < COUNT(numbers); i++)
        if (!take_number(&at, numbers[i]))
            return false;
    view->line_is_cut = after(at, " cut\n") != NULL;
    view->data = text_or(after(at, " cut\n"), after(at, " whole\n"));
    if (!view->data)
        return false;
    view->size = size - (size_t)(view->data - output);
    return true;
}

/* It may come from a guest kernel, which is not trusted. */
static bool is_what_it_says(const struct view *view)
{
    if (equal(view->type, EXCERPT_TEXT))
        return utf8_valid(view->data, view->size);
    if (equal(view->type, EXCERPT_BYTES))
        return true;
    return equal(view->type, picture_type(view->data, view->size));
}

/* `unit` is "line" or "byte". */
static void add_range_notes(char **notes, const struct view *view, const char *unit)
{
    uint64_t next = view->first + view->count;
    if (view->total == 0)
        add_line(notes, "The file is empty.");
    else if (view->count == 0)
        add_note(notes, format("The offset is past the end: the file has %" PRIu64 " %s%s.",
                               view->total, unit, plural(view->total)));
    else if (view->count < view->total)
        add_note(notes, format("Showing %ss %" PRIu64 " to %" PRIu64 " of %" PRIu64 ".", unit,
                               view->first, next - 1, view->total));
    if (view->line_is_cut)
        add_note(notes, format("Line %" PRIu64 " is longer than --max-output, and is cut. Read the "
                               "rest with a command.",
                               view->first));
    if (view->count && next <= view->total)
        add_note(notes, format("For more, pass offset %" PRIu64 ".", next));
}

static void answer_view(struct request *request, const struct view *view, char **notes)
{
    cleanup_error sbx_error *error = NULL;
    cleanup_buf struct buf encoded = {0};
    if (equal(view->type, EXCERPT_TEXT)) {
        add_range_notes(notes, view, "line");
        send_reply(request, (struct reply){.text = view->data, .notes = *notes});
        return;
    }
    if (base64_encode(view->data, view->size, &encoded, &error) < 0) {
        answer_failure(request, error_message(error));
        return;
    }
    struct reply reply = {.text = buf_text(&encoded), .picture_type = view->type};
    if (equal(view->type, EXCERPT_BYTES)) {
        reply.picture_type = NULL;
        add_line(notes, "This is base64, since the file holds a NUL byte or is not UTF-8.");
        add_range_notes(notes, view, "byte");
    }
    reply.notes = *notes;
    send_reply(request, reply);
}

static void answer_read(struct task *task, char **notes)
{
    size_t size = 0;
    struct view view;
    cleanup_free char *output = must(sbx_process_take_output(task->process, STDOUT_FILENO, &size));
    if (parse_view(output, size, &view) && is_what_it_says(&view))
        answer_view(&task->request, &view, notes);
    else
        answer_failure(&task->request, "The file did not arrive whole. Try again.");
}

static char *failure_text(const struct task *task, const sbx_report *report)
{
    size_t size = 0;
    struct buf text = {0};
    cleanup_free char *said = must(sbx_process_take_output(task->process, STDERR_FILENO, &size));
    if (size)
        utf8_add_repaired(&text, said, strcspn(said, "\n"));
    else if (sbx_report_message(report))
        buf_puts(&text, sbx_report_message(report));
    else
        buf_printf(&text, "The call failed (%s, status %d).",
                   sbx_outcome_name(sbx_report_outcome(report)), sbx_report_exit_code(report));
    return must(buf_take(&text));
}

void answer_file_task(struct task *task, const sbx_report *report)
{
    cleanup_free char *notes = NULL;
    for (size_t i = 0; sbx_report_note(report, i); i++)
        add_line(&notes, sbx_report_note(report, i));
    if (sbx_report_exit_code(report) != 0) {
        cleanup_free char *text = failure_text(task, report);
        send_reply(&task->request, (struct reply){.text = text, .notes = notes, .failed = true});
    } else if (task->kind == KIND_READ_FILE) {
        answer_read(task, &notes);
    } else if (task->kind == KIND_WRITE_FILE) {
        send_reply(&task->request, (struct reply){.text = "The file is written.", .notes = notes});
    } else {
        send_reply(&task->request, (struct reply){.text = "The text is replaced.", .notes = notes});
    }
}
