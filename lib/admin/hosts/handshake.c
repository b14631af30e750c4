/* The least of an MCP client. What it starts is always sbx-mcp, so a server runs only confined. */
#include "admin/hosts/handshake.h"

#include "common/base/clock.h"
#include "common/base/proc.h"
#include "common/base/quote.h"
#include "common/base/text.h"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>

/* A first start may download the server. */
enum { ANSWER_SECONDS = 180, END_SECONDS = 5 };
enum { LOG_KEPT = 16384, LOG_SHOWN = 1200, READ_SIZE = 65536, DEPTH_MAX = 256 };
#define ANSWER_MAX (64 * MIB)

struct conversation {
    struct arena *arena;
    int socket; /* The server's standard input and output. */
    int errors;
    int process;
    int last_id;
    struct buf input;
    struct buf log;
    json_object *answer;
};

/* Returns an errno, as posix_spawn does. */
static int spawn(const struct server_entry *entry, int socket, int errors, pid_t *pid)
{
    strings words = entry_expanded_command(entry);
    strings variables = entry_environment(entry);
    const char *folder = entry_folder(entry);
    char **argv = strings_array(entry->arena, &words);
    char **environment = strings_array(entry->arena, &variables);
    if (entry->arena->failed || !words.count)
        return ENOMEM;
    posix_spawn_file_actions_t actions;
    int code = posix_spawn_file_actions_init(&actions);
    if (code)
        return code;
    const int streams[] = {socket, socket, errors};
    for (int stream = 0; stream <= STDERR_FILENO && !code; stream++)
        code = posix_spawn_file_actions_adddup2(&actions, streams[stream], stream);
    if (!code)
        code = posix_spawn_file_actions_addchdir_np(&actions, folder);
    if (!code)
        code = posix_spawn(pid, argv[0], &actions, NULL, argv, environment);
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

static int start(struct conversation *talk, const struct server_entry *entry)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    talk->socket = pair[0];
    cleanup_fd int servers_socket = pair[1];
    if (pipe2(pair, O_CLOEXEC) < 0)
        return -1;
    talk->errors = pair[0];
    cleanup_fd int servers_errors = pair[1];
    pid_t pid;
    int code = spawn(entry, servers_socket, servers_errors, &pid);
    if (code)
        return fail_with(code);
    talk->process = process_open(pid);
    if (talk->process >= 0)
        return 0;
    code = errno;
    kill(pid, SIGKILL);
    child_reap(pid);
    return fail_with(code);
}

/* Waits for either stream, and closes one that has ended. Returns false if nothing more can come.
 */
static bool read_more(struct conversation *talk, uint64_t deadline)
{
    struct pollfd streams[] = {{talk->socket, POLLIN}, {talk->errors, POLLIN}};
    char data[READ_SIZE];
    uint64_t now = clock_now();
    if (now >= deadline || (talk->socket < 0 && talk->errors < 0))
        return false;
    if (poll(streams, COUNT(streams), (int)((deadline - now) / MILLISECOND) + 1) < 0)
        return errno == EINTR;
    if (streams[0].revents) {
        ssize_t size = read(talk->socket, data, sizeof data);
        if (size > 0)
            buf_add(&talk->input, data, (size_t)size);
        else
            fd_close(&talk->socket);
    }
    if (streams[1].revents) {
        ssize_t size = read(talk->errors, data, sizeof data);
        if (size > 0)
            buf_add_tail(&talk->log, data, (size_t)size, LOG_KEPT);
        else
            fd_close(&talk->errors);
    }
    return talk->input.length <= ANSWER_MAX;
}

/* Drops each whole line, up to and with an answer. Only one request is open at a time. */
static bool take_answer(struct conversation *talk)
{
    while (talk->input.length) {
        char *end = memchr(talk->input.data, '\n', talk->input.length);
        if (!end)
            return false;
        *end = '\0';
        json_release(&talk->answer);
        struct json_tokener *parser = json_tokener_new_ex(DEPTH_MAX);
        if (parser) {
            talk->answer = json_tokener_parse_ex(parser, talk->input.data, -1);
            json_tokener_free(parser);
        }
        buf_drop(&talk->input, (size_t)(end + 1 - talk->input.data));
        if (!json_member(talk->answer, "method"))
            return true;
    }
    return false;
}

/* If the server has gone, the missing answer tells of that. */
static void say(struct conversation *talk, const char *members)
{
    const char *line = arena_printf(talk->arena, "{\"jsonrpc\":\"2.0\",%s}\n", members);
    if (send(talk->socket, line, strlen(line), MSG_NOSIGNAL) < 0)
        fd_close(&talk->socket);
}

/* The result, which lasts until the next request, or NULL. */
static json_object *ask(struct conversation *talk, const char *method, const char *parameters,
                        sbx_error **err)
{
    uint64_t deadline = clock_now() + ANSWER_SECONDS * SECOND;
    talk->last_id++;
    say(talk, arena_printf(talk->arena, "\"id\":%d,\"method\":\"%s\",\"params\":%s", talk->last_id,
                           method, parameters));
    while (!take_answer(talk)) {
        if (talk->arena->failed || talk->input.failed) {
            error_set(err, ENOMEM, "out of memory");
            return NULL;
        }
        if (talk->socket < 0) {
            error_set(err, EIO, "it ended before it answered %s", method);
            return NULL;
        }
        if (!read_more(talk, deadline)) {
            error_set(err, ETIMEDOUT, "it did not answer %s within %d s", method, ANSWER_SECONDS);
            return NULL;
        }
    }
    json_object *result = json_member(talk->answer, "result");
    const char *message = json_text(json_member(json_member(talk->answer, "error"), "message"));
    if (result)
        return result;
    /* Further lines are sbx-mcp's hints, which are in its log too. */
    message = text_or(message, "no result");
    error_set(err, EIO, "it answered %s with: %s", method,
              quote_line(talk->arena, arena_slice(talk->arena, message, strcspn(message, "\n"))));
    return NULL;
}

static int run_a_command(struct conversation *talk, sbx_error **err)
{
    json_object *result =
        ask(talk, "tools/call",
            "{\"name\":\"run_sandboxed_command\",\"arguments\":{\"command\":\"true\"}}", err);
    if (!result)
        return -1;
    if (!json_object_get_boolean(json_member(result, "isError")))
        return 0;
    const char *said = "";
    json_object *blocks = json_member(result, "content");
    each_json (block, blocks)
        said = arena_printf(talk->arena, "%s %s", said,
                            text_or(json_text(json_member(block, "text")), ""));
    return fail(err, EIO, "it cannot run a command:%s", quote_line(talk->arena, said));
}

static int converse(struct conversation *talk, enum handshake_depth depth, sbx_error **err)
{
    json_object *greeting = ask(talk, "initialize",
                                "{\"protocolVersion\":\"2025-06-18\",\"capabilities\":{},"
                                "\"clientInfo\":{\"name\":\"sbx-ctl\",\"version\":\"1\"}}",
                                err);
    if (!greeting)
        return -1;
    say(talk, "\"method\":\"notifications/initialized\"");
    if (!json_member(json_member(greeting, "capabilities"), "tools"))
        return 0;
    json_object *listing = ask(talk, "tools/list", "{}", err);
    if (!listing)
        return -1;
    int tools = (int)json_length(json_member(listing, "tools"));
    if (depth == HANDSHAKE_RUN && run_a_command(talk, err) < 0)
        return -1;
    return tools;
}

/* At the end of its input, sbx-mcp says why a server failed, and ends with all that it started. */
static void finish(struct conversation *talk)
{
    uint64_t deadline = clock_now() + END_SECONDS * SECOND;
    if (talk->process >= 0) {
        (void)shutdown(talk->socket, SHUT_WR);
        while (read_more(talk, deadline))
            buf_truncate(&talk->input, 0);
        (void)process_signal(talk->process, SIGKILL);
        process_reap(talk->process);
    }
    fd_close(&talk->process);
    fd_close(&talk->socket);
    fd_close(&talk->errors);
    json_release(&talk->answer);
    buf_free(&talk->input);
}

/* An error has little room, so it gets the last lines, each once, and no frame of a stack trace. */
static void add_log_to_error(struct conversation *talk, sbx_error **err)
{
    struct arena *arena = talk->arena;
    strings lines = strings_split(arena, buf_text(&talk->log), '\n');
    const char *shown = "";
    for (size_t left = lines.count; left > 0; left--) {
        const char *line = text_trim(arena, lines.items[left - 1]);
        const char *quoted = arena_printf(arena, "\n> %s", quote_line(arena, line));
        if (!*line || after(line, "at ") || strstr(shown, quoted))
            continue;
        if (strlen(shown) + strlen(quoted) <= LOG_SHOWN)
            shown = arena_printf(arena, "%s%s", quoted, shown);
    }
    if (err)
        error_set(err, error_code(*err), "%s%s", error_message(*err), shown);
}

int handshake_try(const struct server_entry *entry, enum handshake_depth depth, sbx_error **err)
{
    struct conversation talk = {.arena = entry->arena, .socket = -1, .errors = -1, .process = -1};
    int result = start(&talk, entry);
    if (result < 0)
        error_set_errno(err, "cannot start sbx-mcp in %s", entry_folder(entry));
    else
        result = converse(&talk, depth, err);
    finish(&talk);
    if (result < 0)
        add_log_to_error(&talk, err);
    buf_free(&talk.log);
    return result;
}
