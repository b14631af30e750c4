/*
 * Lists a cow workspace's pending changes on a worker, since there may be very many. One listing
 * answers all the calls that had arrived when it began.
 */
#include "calls.h"

static char *listing_text(const char *summary, const char *folder, size_t limit)
{
    size_t length = strlen(summary);
    const char *mark = "";
    if (length > limit) {
        const char *last_break = memrchr(summary, '\n', limit);
        length = (size_t)(text_or(last_break, summary) - summary);
        mark = "\n[... more omitted ...]\n";
    }
    return format("%.*s%sOnly the operator can apply them: sbx-ctl apply %s", (int)length, summary,
                  mark, folder);
}

static void make_listing(void *argument)
{
    struct change_listing *listing = argument;
    cleanup_api_error sbx_error *error = NULL;
    cleanup_free char *summary = sbx_changes_summary(listing->folder, &error);
    listing->failed = false;
    if (summary) {
        listing->text = listing_text(summary, listing->folder, listing->limit);
    } else if (sbx_error_code(error) == ENOENT) {
        listing->text = format("No pending changes.");
    } else {
        listing->failed = true;
        listing->text = format("%s", sbx_error_message(error));
    }
}

void changes_add(struct mcp_server *server, struct request *request)
{
    struct client *client = request->peer->owner;
    queue_add(server, &client->queues[QUEUE_LISTINGS], task_new(request));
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
    if (!client->queues[QUEUE_LISTINGS].first)
        return;
    listing->arrivals = server->arrivals;
    listing->folder = sbx_pool_changes(client->pool);
    listing->limit = server->options.max_output;
    server_offload(server, &listing->worker, make_listing, listing);
}

void changes_stop(struct client *client)
{
    worker_wait(&client->listing.worker);
    free(client->listing.text);
    client->listing.text = NULL;
}
