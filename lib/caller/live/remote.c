/* Lists, widens and stops the live sandboxes of other programs. */
#include "caller/policy/policy.h"
#include "common/base/quote.h"
#include "common/base/watch.h"
#include "common/live/live_protocol.h"
#include "common/live/live_socket.h"

/* A program that is suspended answers nothing. */
#define LIST_PATIENCE SECOND
#define REQUEST_PATIENCE (30 * SECOND)
enum { COMMAND_WIDTH = 60 };

static int send_request(struct channel *channel, const char *name, enum live_message type,
                        struct live_request request, sbx_error **err)
{
    if (live_request_send(channel, type, request, NULL, 0) < 0)
        return fail_errno(err, "cannot reach the sandbox %s", name);
    return 0;
}

static int receive_answer(struct channel *channel, const char *name, uint64_t deadline,
                          struct message *answer, sbx_error **err)
{
    for (;;) {
        int received = channel_receive(channel, answer);
        if (received < 0)
            return fail_errno(err, "the sandbox %s gave no answer", name);
        if (received > 0)
            return answer->type == LIVE_DONE ? 0 : failure_from(answer, err);
        uint64_t now = clock_now();
        if (now >= deadline)
            return fail(err, ETIMEDOUT,
                        "the sandbox %s does not answer (if its program is suspended, it will do "
                        "this when it goes on)",
                        name);
        fd_ready(channel->fd, POLLIN, deadline - now);
    }
}

static int call(struct channel *channel, const char *name, enum live_message type,
                struct live_request request, struct message *answer, sbx_error **err)
{
    channel->fd = live_connect(name, NULL, err);
    if (channel->fd < 0)
        return -1;
    if (send_request(channel, name, type, request, err) < 0)
        return -1;
    return receive_answer(channel, name, clock_now() + REQUEST_PATIENCE, answer, err);
}

int sbx_stop(const char *name, sbx_error **err)
{
    cleanup_channel struct channel channel = {.fd = -1};
    cleanup_message struct message answer = {0};
    cleanup_message struct message failure = {0};
    if (call(&channel, name, LIVE_STOP, (struct live_request){0}, &answer, err) < 0)
        return -1;
    if (channel_receive_blocking(&channel, &failure) > 0)
        return failure_from(&failure, err);
    return 0;
}

char *sbx_allow(const char *name, const sbx_policy *granted, unsigned flags, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_channel struct channel channel = {.fd = -1};
    cleanup_message struct message answer = {0};
    struct live_request request = {.saves = flags & SBX_ALLOW_SAVE};
    each (entry, granted->entries) {
        strings_add(&arena, &request.words, entry->option->name);
        strings_add(&arena, &request.words, entry->value);
    }
    if (arena.failed) {
        error_set(err, ENOMEM, "out of memory");
        return NULL;
    }
    if (call(&channel, name, LIVE_ALLOW, request, &answer, err) < 0)
        return NULL;
    char *said = strdup(buf_text(&answer.body));
    if (!said)
        error_set(err, ENOMEM, "out of memory");
    return said;
}

int sbx_deny(const char *name, const char *host, sbx_error **err)
{
    cleanup_channel struct channel channel = {.fd = -1};
    cleanup_message struct message answer = {0};
    return call(&channel, name, LIVE_DENY, (struct live_request){.words = {&host, 1}}, &answer,
                err);
}

static const char *state_after(const sbx_error *error)
{
    if (!error)
        return "running";
    if (error_code(error) == EPROTO)
        return "other release";
    return "not answering";
}

/* A name may have ended since it was read, or be a stranger's. Neither is listed. */
static int add_sandbox(json_object *list, const char *name, sbx_error **err)
{
    cleanup_error sbx_error *error = NULL;
    cleanup_message struct message answer = {0};
    pid_t pid;
    cleanup_channel struct channel channel = {.fd = live_connect(name, &pid, &error)};
    if (channel.fd < 0) {
        int code = error_code(error);
        if (code == ESRCH || code == EPERM || code == EAGAIN)
            return 0;
        return fail(err, code, "%s", error_message(error));
    }
    int result = send_request(&channel, name, LIVE_DESCRIBE, (struct live_request){0}, &error);
    if (result == 0)
        result = receive_answer(&channel, name, clock_now() + LIST_PATIENCE, &answer, &error);
    if (result < 0 && (error_code(error) == EPIPE || error_code(error) == ECONNRESET))
        return 0;
    json_object *item = json_put(list, NULL, json_object_new_object());
    json_put(item, "name", json_new_text(name));
    json_put(item, "pid", json_object_new_int(pid));
    json_put(item, "state", json_new_text(state_after(error)));
    if (result < 0)
        return 0;
    cleanup_json json_object *told = json_parse(buf_text(&answer.body), err);
    if (!told)
        return -1;
    json_object_object_foreach (told, key, value)
        json_put(item, key, json_object_get(value));
    return 0;
}

static const char *status_in_words(struct arena *arena, json_object *item)
{
    json_object *started = json_member(item, "started");
    size_t questions = json_length(json_member(item, "questions"));
    if (!started)
        return json_text(json_member(item, "state"));
    if (questions)
        return arena_printf(arena, "%zu question%s", questions, plural(questions));
    long long seconds = time(NULL) - json_object_get_int64(started);
    if (seconds < 120)
        return arena_printf(arena, "up %lld s", seconds);
    if (seconds < 7200)
        return arena_printf(arena, "up %lld min", seconds / 60);
    return arena_printf(arena, "up %lld h", seconds / 3600);
}

static const char *cell(struct arena *arena, json_object *item, const char *key, size_t limit)
{
    const char *text = text_or(json_text(json_member(item, key)), "-");
    if (strlen(text) > limit)
        text = arena_printf(arena, "%.*s...", (int)limit - 3, text);
    return quote_line(arena, text);
}

static int column_width(struct arena *arena, json_object *list, const char *key)
{
    size_t width = strlen(key);
    each_json (item, list)
        width = larger(width, strlen(cell(arena, item, key, PATH_MAX)));
    return (int)width;
}

static char *as_table(json_object *list)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buf struct buf text = {0};
    int names = column_width(&arena, list, "name");
    int folders = column_width(&arena, list, "workspace");
    buf_printf(&text, "%-*s  %-7s  %-7s  %-13s  %-*s  %s\n", names, "NAME", "KIND", "PID", "STATUS",
               folders, "WORKSPACE", "COMMAND");
    each_json (item, list)
        buf_printf(&text, "%-*s  %-7s  %-7d  %-13s  %-*s  %s\n", names,
                   cell(&arena, item, "name", PATH_MAX), cell(&arena, item, "kind", PATH_MAX),
                   json_object_get_int(json_member(item, "pid")), status_in_words(&arena, item),
                   folders, cell(&arena, item, "workspace", PATH_MAX),
                   cell(&arena, item, "command", COMMAND_WIDTH));
    if (arena.failed)
        return NULL;
    return buf_take(&text);
}

static char *as_json(json_object *list)
{
    cleanup_buf struct buf text = {0};
    cleanup_free char *json = json_print(list, false);
    if (!json)
        return NULL;
    quote_json(&text, json);
    buf_puts(&text, "\n");
    return buf_take(&text);
}

char *sbx_live_list(unsigned flags, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    strings names = {0};
    if (live_names(&arena, &names, err) < 0)
        return NULL;
    cleanup_json json_object *list = json_object_new_array();
    each (name, names)
        if (add_sandbox(list, *name, err) < 0)
            return NULL;
    char *text = NULL;
    if (list)
        text = flags & SBX_LIST_JSON ? as_json(list) : as_table(list);
    if (!text)
        error_set(err, ENOMEM, "out of memory");
    return text;
}
