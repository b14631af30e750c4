/*
 * Lists a cow workspace's pending changes, and undoes steps, on a worker and in the order of the
 * calls. One listing answers all the calls for one that had arrived when it began.
 */
#include "calls.h"

enum { STEPS_LISTED = 20 };

/* The heading of the table of steps, and its last lines. */
static char *newest_steps(const char *folder)
{
    cleanup_free char *table = sbx_changes_log(folder, NULL);
    if (!table)
        return format("%s", "");
    const char *rows = strchrnul(table, '\n');
    const char *first = table + strlen(table);
    for (size_t breaks = 0; first > rows && breaks <= STEPS_LISTED;) {
        first--;
        if (*first == '\n')
            breaks++;
    }
    return format("\n\n%.*s%s", (int)(rows - table), table, first);
}

static char *listing_text(const char *summary, const char *folder, size_t limit)
{
    cleanup_free char *steps = newest_steps(folder);
    size_t length = strlen(summary);
    const char *mark = "";
    if (length > limit) {
        const char *last_break = memrchr(summary, '\n', limit);
        length = (size_t)(text_or(last_break, summary) - summary);
        mark = "\n[... more omitted ...]\n";
    }
    return format("%.*s%sOnly the operator can apply them: sbx-ctl apply %s%s", (int)length,
                  summary, mark, folder, steps);
}

static void make_listing(void *argument)
{
    struct change_listing *listing = argument;
    const char *folder = sbx_pool_changes(listing->pool);
    cleanup_api_error sbx_error *error = NULL;
    cleanup_free char *summary = sbx_changes_summary(folder, &error);
    listing->failed = false;
    if (summary) {
        listing->text = listing_text(summary, folder, listing->limit);
    } else if (sbx_error_code(error) == ENOENT) {
        listing->text = format("No pending changes.");
    } else {
        listing->failed = true;
        listing->text = format("%s", sbx_error_message(error));
    }
}

static void make_undo(void *argument)
{
    struct change_listing *listing = argument;
    cleanup_api_error sbx_error *error = NULL;
    listing->text = sbx_pool_undo(listing->pool, listing->step, &error);
    listing->failed = !listing->text;
    if (listing->failed)
        listing->text = format("%s", sbx_error_message(error));
}

void changes_add(struct mcp_server *server, struct task *task)
{
    struct client *client = task->owner;
    queue_add(server, &client->queues[QUEUE_LISTINGS], task);
    changes_step(server, client);
}

/* Returns whether every call that the listing is fresh enough for has its answer. */
static bool answer_some(struct mcp_server *server, struct client *client)
{
    enum { ANSWERS_A_ROUND = 16 };
    struct change_listing *listing = &client->listing;
    struct queue *waiting = &client->queues[QUEUE_LISTINGS];
    for (int count = 0; count < ANSWERS_A_ROUND; count++) {
        if (!waiting->first || waiting->first->number >= listing->arrivals)
            return true;
        struct task *task = queue_take(server, waiting);
        if (listing->failed)
            answer_failure(&task->request, listing->text);
        else
            answer_text(&task->request, listing->text, NULL);
        task_free(task);
    }
    return false;
}

void changes_step(struct mcp_server *server, struct client *client)
{
    struct change_listing *listing = &client->listing;
    if (!worker_idle(&listing->worker))
        return;
    if (listing->text && !answer_some(server, client)) {
        server->has_work = true;
        return;
    }
    free(listing->text);
    listing->text = NULL;
    const struct task *task = client->queues[QUEUE_LISTINGS].first;
    if (!task)
        return;
    listing->pool = client->pool;
    listing->limit = server->options.max_output;
    listing->step = task->parts.step;
    listing->arrivals = task->number + 1;
    if (task->kind == KIND_UNDO) {
        server_offload(server, &listing->worker, make_undo, listing);
        return;
    }
    for (; task && task->kind != KIND_UNDO; task = task->next)
        listing->arrivals = task->number + 1;
    server_offload(server, &listing->worker, make_listing, listing);
}

void changes_stop(struct client *client)
{
    worker_wait(&client->listing.worker);
    free(client->listing.text);
    client->listing.text = NULL;
}
