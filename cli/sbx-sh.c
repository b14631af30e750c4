/*
 * sbx-sh: a stand-in for bash that runs each script in one lasting sandbox.
 *
 * It only passes the script and its streams to a live sandbox, which sbx-run starts if need be.
 */
#include "agent_files.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/proc.h"
#include "common/base/text.h"
#include "common/live/live_socket.h"
#include "config.h"
#include "shell_arguments.h"
#include "signals.h"

#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

static const char usage[] =
    "Usage: sbx-sh [BASH-OPTION]... -c SCRIPT [NAME [ARG]...]\n"
    "       sbx-sh [BASH-OPTION]... FILE [ARG]...\n"
    "       sbx-sh SCRIPT\n"
    "Run the text SCRIPT, or FILE, with bash in a lasting sandbox, in the current directory.\n"
    "A single argument is a FILE if there is one of that name.\n\n"
    "  SBX_POLICY    the policy file; without one, --preset build\n"
    "  SBX_SESSION   the sandbox's name; without one, it ends with the calling program\n"
    "  --help, --version\n\n"
    "The first call starts the sandbox. Unless the policy names a workspace, that is\n"
    "SBX_WORKSPACE, or else the first call's directory.\n";

/*
 * No other variable of the caller goes in. Most tell tools that no person is there, or how to
 * print. With PWD, `pwd` and `cd ..` go by the links that the caller came through. Bash drops it
 * if it does not lead to the current directory.
 */
static const char *const passed_variables[] = {
    "CI",       "CLAUDECODE",          "GEMINI_CLI", "GIT_EDITOR", "GIT_PAGER",
    "NO_COLOR", "GIT_TERMINAL_PROMPT", "OPENCODE",   "PAGER",      "PWD",
    "TERM"};

struct shell_call {
    struct arena arena;
    const char *name; /* Of the sandbox. */
    pid_t owner;      /* It ends with this process, or with 0 when it is stopped. */
    bool has_started; /* This call has started it. */
    const char *policy;
    struct live_request request;
    struct agent_files files;
    struct channel channel;
};

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* A process's id is used again, but not together with its time of start. */
static int choose_name(struct shell_call *call, sbx_error **err)
{
    struct process_facts parent;
    call->policy = variable("SBX_POLICY");
    call->name = variable("SBX_SESSION");
    if (call->name)
        return live_name_check(call->name, err) < 0 ? fail_context(err, "bad SBX_SESSION") : 0;
    call->owner = getppid();
    if (process_read(call->owner, &parent) < 0) {
        error_set_errno(err, "cannot find the program that called sbx-sh");
        return fail_advice(err, "give SBX_SESSION a name");
    }
    uint64_t mark = text_hash(text_or(call->policy, "")) + parent.started;
    call->name = arena_printf(&call->arena, "sh-%d-%06x", call->owner, (unsigned)mark & 0xffffff);
    return 0;
}

/* The sandbox's process must hold none of the caller's descriptors, whose end somebody may await.
 */
static int spawn_starter(const char *starter, char **argv, pid_t *child)
{
    if (close_range(STDERR_FILENO + 1, INT_MAX, CLOSE_RANGE_CLOEXEC) < 0)
        return -1;
    signal(SIGCHLD, SIG_DFL);
    int code = posix_spawn(child, starter, NULL, NULL, argv, environ);
    return code ? fail_with(code) : 0;
}

static int start_sandbox(struct shell_call *call, sbx_error **err)
{
    struct arena *arena = &call->arena;
    const char *self = path_link(arena, AT_FDCWD, "/proc/self/exe");
    if (!self)
        return fail_errno(err, "cannot find the folder of sbx-sh");
    const char *starter = path_join(arena, path_parent(arena, self), "sbx-run");
    strings words = {0};
    strings_add(arena, &words, starter);
    if (call->policy)
        strings_add(arena, &words, arena_printf(arena, "--policy=%s", call->policy));
    strings_add(arena, &words, arena_printf(arena, "--name=%s", call->name));
    strings_add(arena, &words, "--for-shell");
    strings_add(arena, &words, arena_printf(arena, "%d", call->owner));
    char **argv = strings_array(arena, &words);
    if (arena->failed)
        return fail_memory(err);
    pid_t child;
    int status;
    if (spawn_starter(starter, argv, &child) < 0) {
        error_set_errno(err, "cannot start %s", starter);
        return fail_advice(err, "keep sbx-sh beside sbx-run, and make links to it, not copies");
    }
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return fail_errno(err, "cannot wait for sbx-run");
    if (status != 0)
        return fail(err, EIO, "nothing was run, because the sandbox did not start");
    return 0;
}

static int connect_or_start(struct shell_call *call, sbx_error **err)
{
    call->channel.fd = live_connect(call->name, NULL, err);
    if (call->channel.fd >= 0)
        return 0;
    if (error_code(*err) != ESRCH)
        return -1;
    error_clear(err);
    if (start_sandbox(call, err) < 0)
        return -1;
    call->has_started = true;
    call->channel.fd = live_connect(call->name, NULL, err);
    return call->channel.fd < 0 ? -1 : 0;
}

static int take_surroundings(struct shell_call *call, sbx_error **err)
{
    char directory[PATH_MAX];
    if (!getcwd(directory, sizeof directory))
        return fail_errno(err, "cannot find the current directory");
    call->request.workdir = arena_copy(&call->arena, directory);
    mode_t mask = umask(0);
    umask(mask);
    /* A sandbox that belongs to the calling program has the policy in its name. */
    call->request.caller = (struct live_shell){.is_shell = true,
                                               .follows_cd = call->files.directory_file != NULL,
                                               .umask = mask,
                                               .policy_file = call->owner ? NULL : call->policy};
    for (size_t i = 0; i < COUNT(passed_variables); i++) {
        const char *value = getenv(passed_variables[i]);
        if (value)
            strings_add(&call->arena, &call->request.variables,
                        arena_printf(&call->arena, "%s=%s", passed_variables[i], value));
    }
    return 0;
}

static int send_script(struct shell_call *call, sbx_error **err)
{
    int fds[3 + LIVE_FILES_MAX] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
    memcpy(fds + 3, call->files.fds, sizeof call->files.fds);
    if (call->arena.failed)
        return fail_memory(err);
    if (live_request_send(&call->channel, LIVE_RUN, call->request, fds, 3 + call->files.count) < 0)
        return fail_errno(err, "cannot reach the sandbox %s", call->name);
    return 0;
}

/* If this fails, the sandbox has ended, and the loop sees that. */
static void send_signal(void *channel, int signal)
{
    struct order order = {.signal = signal};
    (void)channel_send_blocking(
        channel, &(struct outgoing){.type = MSG_SIGNAL, .data = &order, .size = sizeof order});
}

static int await_result(struct shell_call *call, int signals, struct result *result,
                        sbx_error **err)
{
    struct pollfd watched[] = {{.fd = signals, .events = POLLIN},
                               {.fd = call->channel.fd, .events = POLLIN}};
    for (;;) {
        cleanup_message struct message message = {0};
        int received = channel_receive(&call->channel, &message);
        if (received < 0)
            return fail(err, EPIPE, "the sandbox %s has ended, and the script with it", call->name);
        if (received == 0 && poll(watched, COUNT(watched), -1) > 0 && watched[0].revents)
            forward_signal(signals, send_signal, &call->channel);
        if (received == 0 || message.type == MSG_READY)
            continue;
        if (message.type != MSG_RESULT)
            return failure_from(&message, err);
        if (message_decode(&message, result_codec, result, &call->arena) < 0)
            return fail_errno(err, "cannot read the script's result");
        return 0;
    }
}

/* Under `sh -c`, each call starts a sandbox, which ends right after the script. */
static void add_note_on_leftovers(struct shell_call *call, struct result *result)
{
    bool has_leftovers = !(result->findings.flags & FOUND_NO_PROCESSES);
    if (call->has_started && call->owner && has_leftovers)
        strings_add(&call->arena, &result->notes,
                    "what the script left in the background is killed when the program that called "
                    "sbx-sh ends (to keep it, give SBX_SESSION a name)");
}

static void print_notes(const struct result *result)
{
    if (!result->message && !result->notes.count)
        return;
    prepare_for_last_words();
    if (result->message)
        fprintf(stderr, "sbx-sh: %s\n", result->message);
    each (note, result->notes)
        fprintf(stderr, "sbx-sh: %s\n", *note);
}

/* Returns the script's status, or -1. */
static int run(struct shell_call *call, char **argv, sbx_error **err)
{
    struct result result = {0};
    if (fill_closed_streams() < 0)
        return fail_errno(err, "cannot open /dev/null");
    if (choose_name(call, err) < 0)
        return -1;
    if (shell_arguments_take(&call->arena, argv, &call->request, &call->files, err) < 0)
        return -1;
    if (take_surroundings(call, err) < 0)
        return -1;
    if (connect_or_start(call, err) < 0)
        return -1;
    int signals = catch_signals();
    if (signals < 0)
        return fail_errno(err, "cannot watch for signals");
    if (send_script(call, err) < 0)
        return -1;
    if (await_result(call, signals, &result, err) < 0)
        return -1;
    add_note_on_leftovers(call, &result);
    print_notes(&result);
    if (agent_files_finish(&call->files, err) < 0)
        return -1;
    return result.exit_code;
}

static int print(const char *text)
{
    if (fputs(text, stdout) < 0 || fflush(stdout) != 0)
        return SBX_STATUS_FAILED;
    return 0;
}

int main(int argc, char **argv)
{
    static struct shell_call call = {.channel.fd = -1};
    cleanup_error sbx_error *error = NULL;
    if (argc < 1)
        return SBX_STATUS_FAILED;
    /* Under the name bash, these two are bash's to answer. */
    bool speaks_for_itself = argc == 2 && !equal(path_name(argv[0]), "bash");
    if (speaks_for_itself && equal(argv[1], "--help"))
        return print(usage);
    if (speaks_for_itself && equal(argv[1], "--version"))
        return print("sbx-sh " SBX_BUILD_VERSION "\n");
    int status = run(&call, argv, &error);
    if (status >= 0)
        return status;
    prepare_for_last_words();
    fprintf(stderr, "sbx-sh: %s\n", error_message(error));
    return SBX_STATUS_FAILED;
}
