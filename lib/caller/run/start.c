/* Starts a command: in a new sandbox, in a spare, or in a session. */
#include "caller/run/process.h"
#include "common/base/clock.h"

#include <sys/epoll.h>

static struct audited audit_form(struct arena *arena, const sbx_command *command)
{
    struct audited audited = {.input_size = command->input.length};
    strings variables = command_variables(arena, command, &(strings){0});
    if (command->script)
        strings_add(arena, &audited.argv, command->script);
    each (word, command->argv)
        strings_add(arena, &audited.argv, *word);
    each (variable, variables)
        strings_add(arena, &audited.variables, *variable);
    return audited;
}

static int begin(sbx_process *process, const sbx_command *command, sbx_error **err)
{
    process->command = audit_form(&process->arena, command);
    process->is_script = command->script != NULL;
    process->in_background = command->more_input;
    process->input.more = command->more_input;
    buf_add(&process->input.pending, command->input.data, command->input.length);
    if (process->input.pending.failed)
        return fail_memory(err);
    for (size_t i = 0; i < COUNT(process->captures); i++)
        process->captures[i] = (struct capture){.limit = command->capture_limit,
                                                .text = command->capture_flags & SBX_CAPTURE_TEXT};
    if (sources_check(&process->sandbox->sources, &process->arena, &process->notes, err) < 0)
        return -1;
    process->events = epoll_create1(EPOLL_CLOEXEC);
    if (process->events < 0)
        return fail_errno(err, "cannot watch the command");
    if (process_launch(process, command, err) < 0)
        return -1;
    input_feed(&process->input, process->events);
    return 0;
}

static void record_failure(sbx_pool *pool, const sbx_command *command, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    if (!pool || !records_wanted(&pool->records))
        return;
    struct audited audited = audit_form(&arena, command);
    ending_record_failure(pool, &audited, err ? *err : NULL);
}

/* Takes over a reference to `sandbox`, also when it fails. */
static sbx_process *create(struct sandbox *sandbox, const sbx_command *command, sbx_error **err)
{
    sbx_process *process = malloc(sizeof *process);
    if (!process) {
        error_set(err, ENOMEM, "out of memory");
        sandbox_release(sandbox);
        return NULL;
    }
    *process = (sbx_process){.sandbox = sandbox,
                             .keeper.fd = -1,
                             .events = -1,
                             .remains = -1,
                             .shell_state = -1,
                             .input = {.writer = -1, .reader = -1},
                             .outputs = {-1, -1}};
    if (begin(process, command, err) < 0) {
        process_release(process);
        return NULL;
    }
    return process;
}

sbx_process *process_start(sbx_pool *pool, struct sandbox *sandbox, const sbx_command *command,
                           sbx_error **err)
{
    sbx_process *process = sandbox ? create(sandbox, command, err) : NULL;
    if (!process)
        record_failure(pool, command, err);
    return process;
}

sbx_process *process_start_idle(struct sandbox *sandbox, sbx_error **err)
{
    /* With its input open it is a background job, which leaves the session's state alone. */
    const sbx_command command = {.script = ":",
                                 .workdir = "/",
                                 .timeout = 10 * SECOND,
                                 .streams = {STREAM_NULL, STREAM_NULL, STREAM_NULL},
                                 .more_input = true};
    sandbox->references++;
    sbx_process *process = create(sandbox, &command, err);
    if (process) {
        process->unrecorded = true;
        process->notes = (strings){0};
    }
    return process;
}

/* A spare's Landlock rules are final, so it could not open the caller's terminal as /dev/stdout. */
static bool has_terminal(const sbx_command *command)
{
    for (int stream = 0; stream <= STDERR_FILENO; stream++) {
        int fd = command->streams[stream];
        if (fd == STREAM_UNSET && !command->captures)
            fd = stream;
        if (fd >= 0 && isatty(fd))
            return true;
    }
    return false;
}

sbx_process *sbx_pool_spawn(sbx_pool *pool, const sbx_command *command, sbx_error **err)
{
    struct sandbox *sandbox = has_terminal(command) ? NULL : spares_take(pool);
    if (!sandbox)
        sandbox = sandbox_create(pool, USE_AT_ONCE, NULL, err);
    return process_start(pool, sandbox, command, err);
}

sbx_process *sbx_spawn(const sbx_policy *policy, const sbx_command *command, sbx_error **err)
{
    cleanup_keeper struct keeper_process keeper = {.pidfd = -1, .channel.fd = -1};
    struct sandbox *sandbox = NULL;
    sbx_pool *pool;
    if (pool_create(policy, &pool, &keeper, err) == 0)
        sandbox = sandbox_create(pool, USE_AT_ONCE, &keeper, err);
    sbx_process *process = process_start(pool, sandbox, command, err);
    pool_release(pool);
    return process;
}

sbx_process *sbx_run(const sbx_policy *policy, const sbx_command *command, sbx_error **err)
{
    sbx_process *process = sbx_spawn(policy, command, err);
    if (process)
        sbx_process_wait(process);
    return process;
}
