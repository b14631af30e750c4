/* Works out what a command runs, where and with which variables, and sends that to the keeper. */
#include "caller/run/launch.h"

#include "caller/run/file_commands.h"
#include "caller/run/late_start.h"
#include "caller/run/prelude.h"
#include "caller/run/shell_state.h"
#include "caller/run/start_message.h"
#include "common/base/path.h"

#include <termios.h>

/* A limit of 0 is no limit. */
static uint64_t stricter_limit(uint64_t a, uint64_t b)
{
    if (a && b)
        return smaller(a, b);
    return larger(a, b);
}

static void set_options(struct launch *launch, const struct settings *settings,
                        const sbx_command *command)
{
    launch->timeout = stricter_limit(command->timeout, settings->timeout);
    launch->cpu_time = settings->cpu_time;
    launch->terminal = settings->terminal;
    if (command->attachment.is_attached)
        launch->terminal = command->attachment.terminal;
    launch->is_for_shell = command->attachment.is_for_shell;
    launch->umask = command->attachment.umask;
    launch->follow_violations = command->follows_violations;
}

/* It is wide, because a program that edits lines scrolls or wraps those that do not fit. */
static int give_terminal(struct launch *launch, const struct tier *tier, sbx_error **err)
{
    enum { ROWS = 50, COLUMNS = 200 };
    if (!tier->has_mounts)
        return fail(err, ENOTSUP,
                    "--runtime %s cannot honour tty (drop it, or use --runtime native)",
                    tier->runtime);
    launch->terminal = true;
    launch->rows = ROWS;
    launch->columns = COLUMNS;
    return 0;
}

/* `state` is NULL unless the command is a script or a file command of a session. */
static void set_workdir_and_variables(struct start_message *message, const struct plan *plan,
                                      const sbx_command *command, const struct shell_state *state)
{
    struct arena *arena = &message->arena;
    const char *workdir = plan->workdir;
    /* A command wrote the saved directory, so it may have any form. */
    if (state)
        workdir = path_clean(arena, text_or(state->directory, workdir), ".");
    if (command->workdir)
        workdir = path_clean(arena, workdir, command->workdir);
    strings variables = plan->environment;
    if (state)
        variables = prelude_environment(arena, plan, state, workdir);
    message->launch.workdir = workdir;
    message->launch.environment = command_variables(arena, command, &variables);
}

static void add_words(struct start_message *message, const strings *words)
{
    each (word, *words)
        *vec_push(&message->arena, &message->launch.argv) = *word;
}

/* With --agent, a command that is empty or starts with an option is for the agent's program. */
static bool is_for_agent(const struct settings *settings, const sbx_command *command)
{
    if (command->attachment.is_attached)
        return false;
    if (!settings->agent || command->script)
        return false;
    return !command->argv.count || *command->argv.items[0] == '-';
}

static int check_agent(const struct settings *settings, const sbx_command *command, sbx_error **err)
{
    if (is_for_agent(settings, command) && settings->agent_advice)
        return fail(err, ENOENT, "the agent's program, %s, is not on your PATH (%s)",
                    settings->agent_program.items[0], settings->agent_advice);
    return 0;
}

/* As in Docker, the arguments replace the image's command and follow its entrypoint. */
static void set_program(struct start_message *message, const struct resolved_policy *resolved,
                        const sbx_command *command)
{
    if (is_for_agent(&resolved->settings, command)) {
        add_words(message, &resolved->settings.agent_program);
        add_words(message, &command->argv);
        return;
    }
    if (!command->attachment.is_attached)
        add_words(message, &resolved->image.entrypoint);
    if (command->argv.count)
        add_words(message, &command->argv);
    else
        add_words(message, &resolved->image.command);
}

/* In double quotes, the caller's own shell has put the value in. */
static int check_arguments(const secret_list *secrets, const sbx_command *command, sbx_error **err)
{
    each (secret, *secrets)
        each (word, command->argv)
            if (strstr(*word, secret->value))
                return fail(err, EINVAL,
                            "the command's arguments would bring the value of %s inside (write "
                            "sh -c '... $%s ...', in single quotes)",
                            secret->name, secret->name);
    return 0;
}

static int describe_command(struct start_message *message, struct sandbox *sandbox,
                            const sbx_command *command, sbx_error **err)
{
    const struct resolved_policy *resolved = &sandbox->pool->resolved;
    struct shell_state copy;
    const struct shell_state *state = NULL;
    bool follows_shell = command->script || is_file_command(command);
    if (follows_shell && plan_is_session(&sandbox->plan)) {
        copy = shell_state_copy(&message->arena, sandbox);
        state = &copy;
    }
    if (check_arguments(&resolved->settings.interception.secrets, command, err) < 0)
        return -1;
    if (check_agent(&resolved->settings, command, err) < 0)
        return -1;
    set_options(&message->launch, &pool_newest(sandbox->pool)->settings, command);
    if (command->has_terminal && give_terminal(&message->launch, resolved_tier(resolved), err) < 0)
        return -1;
    set_workdir_and_variables(message, &sandbox->plan, command, state);
    if (command->script)
        return script_prepare(&message->arena, sandbox, command, state, &message->launch,
                              message->script_files, err);
    if (is_file_command(command))
        file_command_prepare(&message->arena, &sandbox->plan, command, state, &message->launch);
    else
        set_program(message, resolved, command);
    if (command->attachment.is_for_shell && command->argv.count)
        script_name_shell(&message->arena, command->argv.items[0], &message->launch);
    return 0;
}

/* With the pool's matches for its "**" globs, a session has nothing to search for itself. */
static int renew_hidden(struct start_message *message, const struct sandbox *sandbox,
                        sbx_error **err)
{
    const struct resolved_policy *resolved = sandbox->resolved;
    if (!plan_is_session(&sandbox->plan) || !resolved->index)
        return 0;
    return resolved_hidden_now(&message->arena, resolved, &sandbox->plan, &message->launch.hidden,
                               err);
}

static int fill_message(struct start_message *message, sbx_process *process,
                        const sbx_command *command, sbx_error **err)
{
    struct sandbox *sandbox = process->sandbox;
    if (describe_command(message, sandbox, command, err) < 0)
        return -1;
    if (start_message_check_numbers(message, &sandbox->pool->resolved.settings, err) < 0)
        return -1;
    if (renew_hidden(message, sandbox, err) < 0)
        return -1;
    if (sandbox->plan.ask_timeout) {
        process->tag = links_new_tag(sandbox->pool->links);
        message->launch.tag = process->tag;
        message->launch.label = links_label(&message->arena, &process->command.argv);
    }
    if (message->arena.failed)
        return fail_memory(err);
    if (!message->launch.argv.count)
        return fail(err, EINVAL, "there is no command to run (give one after the options)");
    if (start_message_add_fds(message, process, command) < 0)
        return fail_errno(err, "cannot prepare the command's streams");
    if (message->arena.failed)
        return fail_memory(err);
    return 0;
}

static int watch_command(const sbx_process *process)
{
    if (process_watch(process, process->keeper.fd) < 0)
        return -1;
    for (size_t i = 0; i < OUTPUT_COUNT; i++)
        if (process_watch(process, process->outputs[i]) < 0)
            return -1;
    return 0;
}

static void send_rest(void *sandbox)
{
    sandbox_flush(sandbox);
}

static int send_message(sbx_process *process, struct start_message *message, sbx_error **err)
{
    struct sandbox *sandbox = process->sandbox;
    struct outgoing outgoing = {.type = MSG_START,
                                .codec = launch_codec,
                                .data = &message->launch,
                                .fds = message->fds.items,
                                .fd_count = message->fds.count};
    if (sandbox->uses_overlay && plan_is_session(&sandbox->plan)) {
        if (late_start(process, &outgoing) < 0)
            return fail_errno(err, "cannot prepare the command");
        return 0;
    }
    if (sandbox_begin_command(sandbox, &message->launch, &process->arena, &process->news, err) < 0)
        return -1;
    int queued = sandbox_post(sandbox, &outgoing);
    if (queued < 0)
        return sandbox_unreachable(sandbox, err);
    if (!queued)
        return 0;
    /* A session's keeper may be busy with another command, and the caller must not wait for it. */
    if (plan_is_session(&sandbox->plan))
        worker_start(&process->worker, process->events, send_rest, sandbox);
    else
        sandbox_flush(sandbox);
    return 0;
}

int launch_command(sbx_process *process, const sbx_command *command, sbx_error **err)
{
    cleanup_start_message struct start_message message = START_MESSAGE_EMPTY;
    if (fill_message(&message, process, command, err) < 0)
        return -1;
    process->timeout = message.launch.timeout;
    process->new_shell_state = fd_take(&message.script_files[SCRIPT_NEW_STATE]);
    process->command.workdir = arena_copy(&process->arena, message.launch.workdir);
    const char *note = file_command_note(&process->arena, &process->sandbox->plan, &message.launch);
    if (command->script)
        note = shell_state_note(process->sandbox, command->script);
    if (note)
        *vec_push(&process->arena, &process->news.notes) = note;
    if (process->arena.failed)
        return fail_memory(err);
    /* Nothing may fail once the command is sent: the caller would believe that it did not run. */
    if (watch_command(process) < 0)
        return fail_errno(err, "cannot watch the command");
    /* The keeper is about to take the terminal. This stops a caller that is in the background. */
    if (message.launch.terminal)
        (void)tcdrain(message.fds.items[1 + STDIN_FILENO]);
    return send_message(process, &message, err);
}
