/* Serves the programs that have connected to a live sandbox, and runs their commands. */
#include "caller/live/live.h"
#include "caller/run/command.h"
#include "caller/run/start.h"
#include "common/base/watch.h"
#include "common/live/stop_grace.h"

#include <signal.h>
#include <sys/epoll.h>

static void hang_up(sbx_live *live, struct client *client)
{
    channel_close_watched(live->events, &client->channel);
    if (client->process)
        sbx_process_cancel(client->process);
}

static void reply(sbx_live *live, struct client *client, const struct outgoing *message)
{
    if (client->channel.fd >= 0 && channel_post(&client->channel, message) < 0)
        hang_up(live, client);
}

static void reply_done(sbx_live *live, struct client *client, const char *text)
{
    reply(live, client, &(struct outgoing){.type = LIVE_DONE, .data = text, .size = strlen(text)});
}

static const char *kind_of(const sbx_live *live)
{
    if (live->pool->links->is_server)
        return "server";
    return "sandbox";
}

static void put_questions(const sbx_live *live, json_object *list)
{
    for (const struct question *open = live->questions.open; open; open = open->next) {
        json_object *item = json_put(list, NULL, json_object_new_object());
        json_put(item, "number", json_object_new_uint64(open->number));
        json_put(item, "host", json_new_text(open->host));
        json_put(item, "command", json_new_text(open->command));
        json_put(item, "text", json_new_text(open->text));
    }
}

static int describe(sbx_live *live, struct client *client, sbx_error **err)
{
    const struct resolved_policy *resolved = &live->pool->resolved;
    sticky_error_reset();
    cleanup_json json_object *root = json_object_new_object();
    json_put(root, "kind", json_new_text(kind_of(live)));
    json_put(root, "started", json_object_new_int64(live->started));
    json_put(root, "runtime", json_new_text(resolved_tier(resolved)->runtime));
    json_put(root, "command", json_new_text(live->command));
    json_put(root, "workspace", json_new_text(resolved->workspace));
    json_put(root, "changes", json_new_text(resolved->changes));
    json_put(root, "policy_file", json_new_text(sbx_policy_get(live->policy, "policy")));
    put_questions(live, json_put(root, "questions", json_object_new_array()));
    cleanup_free char *text = json_print(root, false);
    if (!text)
        return fail_memory(err);
    reply_done(live, client, text);
    return 0;
}

static sbx_process *spawn(sbx_live *live, const sbx_command *command, sbx_error **err)
{
    if (live->sandbox)
        return start_in_session(live->sandbox, command, err);
    if (live->session)
        return sbx_session_spawn(live->session, command, err);
    return sbx_pool_spawn(live->pool, command, err);
}

static int check_run(const sbx_live *live, const struct live_request *request,
                     const struct message *message, sbx_error **err)
{
    const struct tier *tier = resolved_tier(&live->pool->resolved);
    size_t files_max = request->script ? 0 : LIVE_FILES_MAX;
    if (message->fd_count < 3 || message->fd_count > 3 + files_max)
        return fail(err, EBADMSG, "the command came without its streams");
    if (live->is_stopping)
        return fail(err, EPIPE, "the sandbox %s is stopping", live->name);
    if (request->terminal && tier->lacks && index_of(tier->lacks, "tty") >= 0)
        return fail(err, ENOTSUP, "--runtime %s cannot honour --tty (drop it)", tier->runtime);
    return 0;
}

static int run(sbx_live *live, struct client *client, const struct live_request *request,
               const struct message *message, sbx_error **err)
{
    if (check_run(live, request, message, err) < 0)
        return -1;
    if (shell_check(live, request, &client->is_elsewhere, err) < 0)
        return -1;
    const int *fds = message->fds;
    const sbx_command command = {.argv = request->words,
                                 .environment = request->variables,
                                 .script = request->script,
                                 .shell = request->shell,
                                 .workdir = request->workdir,
                                 .timeout = request->timeout,
                                 .has_terminal = request->has_wide_terminal,
                                 .streams = {fds[0], fds[1], fds[2]},
                                 .attachment = {.is_attached = true,
                                                .terminal = request->terminal,
                                                .is_for_shell = request->caller.is_shell,
                                                .umask = request->caller.umask,
                                                .files = fds + 3,
                                                .file_count = message->fd_count - 3}};
    sbx_process *process = spawn(live, &command, err);
    if (!process)
        return -1;
    struct epoll_event readable = {.events = EPOLLIN};
    if (epoll_ctl(live->events, EPOLL_CTL_ADD, sbx_process_fd(process), &readable) < 0) {
        error_set_errno(err, "the command was ended, because it could not be watched");
        sbx_process_free(process);
        return -1;
    }
    client->process = process;
    client->has_terminal = request->terminal;
    return 0;
}

static int allow(sbx_live *live, struct client *client, const struct live_request *request,
                 sbx_error **err)
{
    cleanup_buf struct buf said = {0};
    if (grant(live, &request->words, request->saves, "allow", &said, err) < 0)
        return -1;
    reply_done(live, client, buf_text(&said));
    return 0;
}

static int deny(sbx_live *live, struct client *client, const struct live_request *request,
                sbx_error **err)
{
    each (host, request->words)
        if (questions_deny(live, *host, err) < 0)
            return -1;
    reply_done(live, client, "");
    return 0;
}

/* An interactive shell ignores SIGTERM, and ends when its terminal does. */
static void ask_commands_to_end(sbx_live *live)
{
    live->kill_at = clock_now() + LIVE_STOP_GRACE;
    for (struct client *client = live->clients; client; client = client->next) {
        if (!client->process)
            continue;
        (void)sbx_process_signal(client->process, client->has_terminal ? SIGHUP : SIGTERM, NULL);
        (void)sbx_process_signal(client->process, SIGCONT, NULL);
    }
}

static int stop(sbx_live *live, struct client *client)
{
    if (!live->kill_at)
        ask_commands_to_end(live);
    live->is_stopping = true;
    client->awaits_stop = true;
    reply_done(live, client, "");
    return 0;
}

static int serve(sbx_live *live, struct client *client, const struct message *message,
                 sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct live_request request = {0};
    /* A sandbox of any release can be stopped. */
    if (message->type == LIVE_STOP)
        return stop(live, client);
    int decoded = message_decode(message, live_request_codec, &request, &arena);
    if (arena.failed)
        return fail_memory(err);
    if (decoded < 0 || request.protocol != LIVE_PROTOCOL)
        return fail(err, EPROTO,
                    "the sandbox %s was started by another release of sbx (stop it, and start it "
                    "again)",
                    live->name);
    switch (message->type) {
    case LIVE_DESCRIBE:
        return describe(live, client, err);
    case LIVE_RUN:
        return run(live, client, &request, message, err);
    case LIVE_ALLOW:
        return allow(live, client, &request, err);
    case LIVE_DENY:
        return deny(live, client, &request, err);
    default:
        return fail(err, EPROTO, "the sandbox %s does not know this request", live->name);
    }
}

static void take_request(sbx_live *live, struct client *client, const struct message *message)
{
    cleanup_error sbx_error *error = NULL;
    client->has_asked = true;
    if (serve(live, client, message, &error) == 0 || client->channel.fd < 0)
        return;
    if (send_failure(&client->channel, error) < 0)
        hang_up(live, client);
}

static void take_order(struct client *client, const struct message *message)
{
    struct order order;
    if (message->type == MSG_SIGNAL && message_value(message, &order, sizeof order) == 0)
        (void)sbx_process_signal(client->process, order.signal, NULL);
    else
        sbx_process_cancel(client->process);
}

static void hear(sbx_live *live, struct client *client)
{
    while (client->channel.fd >= 0) {
        cleanup_message struct message message = {0};
        int received = channel_flush_and_receive(&client->channel, &message);
        if (received == 0)
            return;
        if (received < 0)
            hang_up(live, client);
        else if (!client->has_asked)
            take_request(live, client, &message);
        else if (client->process)
            take_order(client, &message);
    }
}

static void send_result(sbx_live *live, struct client *client, const sbx_report *report)
{
    cleanup_arena struct arena arena = {0};
    struct result result = report->result;
    if (client->is_elsewhere) {
        result.notes = (strings){0};
        each (note, report->result.notes)
            strings_add(&arena, &result.notes, *note);
        strings_add(&arena, &result.notes, shell_elsewhere_note(&arena, live));
    }
    struct live_confinement confinement = {live->pool->resolved.settings.tier, report->enforcement};
    reply(live, client,
          &(struct outgoing){.type = MSG_READY, .data = &confinement, .size = sizeof confinement});
    reply(live, client,
          &(struct outgoing){.type = MSG_RESULT, .codec = result_codec, .data = &result});
    (void)epoll_ctl(live->events, EPOLL_CTL_DEL, sbx_process_fd(client->process), NULL);
    sbx_process_free(client->process);
    client->process = NULL;
}

static void step(sbx_live *live, struct client *client)
{
    hear(live, client);
    const sbx_report *report = NULL;
    if (client->process)
        report = sbx_process_step(client->process);
    if (report)
        send_result(live, client, report);
    if (client->channel.fd >= 0 && channel_watch(live->events, &client->channel) < 0)
        hang_up(live, client);
}

static void accept_client(sbx_live *live)
{
    cleanup_fd int fd = live_accept(live->listener);
    if (fd < 0)
        return;
    struct client *client = malloc(sizeof *client);
    if (!client)
        return;
    *client = (struct client){.next = live->clients, .channel.fd = fd_take(&fd)};
    live->clients = client;
}

void clients_step(sbx_live *live)
{
    accept_client(live);
    struct client **place = &live->clients;
    while (*place) {
        struct client *client = *place;
        step(live, client);
        if (client->channel.fd >= 0 || client->process) {
            place = &client->next;
            continue;
        }
        *place = client->next;
        free(client);
    }
}

static void cancel_at(sbx_process *process, uint64_t deadline)
{
    for (uint64_t now = clock_now(); now < deadline; now = clock_now()) {
        if (sbx_process_step(process))
            return;
        (void)fd_ready(sbx_process_fd(process), POLLIN, deadline - now);
    }
    sbx_process_cancel(process);
}

void clients_end_commands(sbx_live *live)
{
    for (struct client *client = live->clients; client; client = client->next)
        if (client->process)
            cancel_at(client->process, live->kill_at);
    for (struct client *client = live->clients; client; client = client->next)
        if (client->process)
            send_result(live, client, sbx_process_wait(client->process));
}

void clients_close(sbx_live *live, const char *failure)
{
    cleanup_error sbx_error *error = NULL;
    if (failure)
        error_set(&error, EIO, "the sandbox %s has stopped, but: %s", live->name, failure);
    while (live->clients) {
        struct client *client = live->clients;
        live->clients = client->next;
        if (error && client->awaits_stop)
            (void)send_failure(&client->channel, error);
        hang_up(live, client);
        free(client);
    }
}
