/* The calls of read_output. Each reads a whole output, so a client's take turns on a worker. */
#include "calls.h"

#include "common/base/text.h"
#include "common/base/units.h"

#include <inttypes.h>

#define NO_SUCH_OUTPUT                                                                             \
    "No such output: it is not kept, or newer ones have taken its room. Run the command again."

/* Returns 0 if the handle is not one of this client's. */
static uint64_t output_number(const struct client *client, const char *handle)
{
    const char *rest = after(handle, client->output_prefix);
    uint64_t number = 0;
    if (!rest || *rest != '-' || !parse_count(rest + 1, UINT64_MAX, &number))
        return 0;
    return number;
}

char *read_output(struct mcp_server *server, struct request *request, json_object *arguments,
                  json_object *meta)
{
    (void)meta;
    struct client *client = request->peer->owner;
    struct command_parts parts = {0};
    const char *handle = NULL;
    const char *search = NULL;
    char *problem = argument_required(arguments, "output_id", &handle);
    if (!problem)
        problem = argument_text(arguments, "search", &search);
    if (!problem)
        problem = argument_count(arguments, "offset", &parts.first);
    if (!problem)
        problem = argument_count(arguments, "limit", &parts.count);
    if (problem)
        return problem;
    uint64_t number = output_number(client, handle);
    if (!number) {
        answer_failure(request, handle_missing(server, handle, NO_SUCH_OUTPUT));
        return NULL;
    }
    struct task *task = task_new(request);
    task->output_number = number;
    task->parts = parts;
    task->parts.input = json_object_get(json_member(arguments, "search"));
    task->weight += command_weight(&task->parts);
    queue_add(server, &client->queues[QUEUE_READINGS], task);
    reading_step(server, client);
    return NULL;
}

static void read_page(void *argument)
{
    struct output_reading *reading = argument;
    reading->text =
        sbx_outputs_read(reading->outputs, reading->output_number, reading->search, reading->first,
                         reading->count, reading->size_max, &reading->page, &reading->error);
}

static char *page_notes(const struct output_reading *reading)
{
    const sbx_output_page *page = &reading->page;
    struct buf notes = {0};
    buf_printf(&notes, "The output has %" PRIu64 " line%s.", page->lines, plural(page->lines));
    if (page->count && !*reading->search)
        buf_printf(&notes, " Showing lines %" PRIu64 " to %" PRIu64 ".", reading->first,
                   reading->first + page->count - 1);
    if (page->next)
        buf_printf(&notes, " For more, pass offset %" PRIu64 ".", page->next);
    if (!page->is_whole)
        buf_puts(&notes,
                 "\nOnly its start is kept: the rest was past the bound (--keep-output), or "
                 "the disk was full.");
    return must(buf_take(&notes));
}

static void answer_page(struct request *request, const struct output_reading *reading)
{
    if (!reading->text) {
        bool is_gone = sbx_error_code(reading->error) == ENOENT;
        answer_failure(request, is_gone ? NO_SUCH_OUTPUT : sbx_error_message(reading->error));
        return;
    }
    /* The bound may have fallen within a character. */
    struct buf repaired = {0};
    utf8_add_repaired(&repaired, reading->text, strlen(reading->text));
    cleanup_free char *text = must(buf_take(&repaired));
    cleanup_free char *notes = page_notes(reading);
    struct reply reply = {.text = text, .notes = notes};
    if (!reading->page.count)
        reply.text = *reading->search ? "No line holds that text." : "The offset is past the end.";
    send_reply(request, reply);
}

void reading_stop(struct client *client)
{
    struct output_reading *reading = &client->reading;
    worker_wait(&reading->worker);
    free(reading->search);
    free(reading->text);
    sbx_error_free(reading->error);
    *reading = (struct output_reading){0};
}

/* The task stays in its queue meanwhile, where it can be cancelled. So the worker gets copies. */
static void begin_reading(struct mcp_server *server, struct client *client, const struct task *task)
{
    const char *search = json_object_get_string(task->parts.input);
    client->reading = (struct output_reading){.task_number = task->number,
                                              .outputs = client->outputs,
                                              .output_number = task->output_number,
                                              .search = must(strdup(text_or(search, ""))),
                                              .first = larger(task->parts.first, 1),
                                              .count = task->parts.count,
                                              .size_max = server->options.max_output};
    server_offload(server, &client->reading.worker, read_page, &client->reading);
}

void reading_step(struct mcp_server *server, struct client *client)
{
    struct output_reading *reading = &client->reading;
    struct queue *waiting = &client->queues[QUEUE_READINGS];
    if (!worker_idle(&reading->worker))
        return;
    bool is_awaited = waiting->first && waiting->first->number == reading->task_number;
    if (reading->search && is_awaited) {
        struct task *task = queue_take(server, waiting);
        answer_page(&task->request, reading);
        task_free(task);
    }
    reading_stop(client);
    if (waiting->first)
        begin_reading(server, client, waiting->first);
}
