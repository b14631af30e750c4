/* Starts a command: in a new sandbox, in a spare, or in a session. */
#include "caller/run/start.h"

#include "caller/run/ending.h"
#include "caller/run/kept_output.h"
#include "caller/run/launch.h"
#include "caller/run/spares.h"
#include "common/base/clock.h"

#include <sys/epoll.h>

/* Copies what the hints and the records need of a command, which the caller may free at once. */
static struct audited copy_command(struct arena *arena, const sbx_pool *pool,
                                   const sbx_command *command)
{
    struct audited copy = {.input_size = command->input.length,
                           .client = arena_copy(arena, command->client)};
    if (command->script)
        strings_add(arena, &copy.argv, command->script);
    each (word, command->argv)
        strings_add(arena, &copy.argv, *word);
    if (!pool->records.has_audit)
        return copy;
    strings variables = command_variables(arena, command, &(strings){0});
    each (variable, variables)
        strings_add(arena, &copy.variables, *variable);
    return copy;
}

int start_take_settings(sbx_process *process, const sbx_command *command, sbx_error **err)
{
    if (command->arena.failed || command->input.failed)
        return fail_memory(err);
    process->is_script = command->script != NULL;
    process->in_background = command->more_input;
    for (size_t i = 0; i < OUTPUT_COUNT; i++)
        process->captures[i] = (struct capture){.limit = command->capture_limit,
                                                .text = command->capture_flags & SBX_CAPTURE_TEXT};
    process->captures[OUTPUT_STANDARD].store = outputs_hold(command->outputs);
    process->captures[OUTPUT_STANDARD].is_file = command->file.action != FILE_NONE;
    process->input.more = command->more_input;
    buf_add(&process->input.pending, command->input.data, command->input.length);
    if (process->input.pending.failed)
        return fail_memory(err);
    return 0;
}

static int begin(sbx_process *process, const sbx_command *command, sbx_error **err)
{
    if (start_take_settings(process, command, err) < 0)
        return -1;
    process->command = copy_command(&process->arena, process->sandbox->pool, command);
    process->command.skips_report =
        command->attachment.is_attached && process->sandbox->plan.use == USE_AS_NAMED_RUN;
    if (sources_check(&process->sandbox->sources, &process->arena, &process->news.notes, err) < 0)
        return -1;
    process->events = epoll_create1(EPOLL_CLOEXEC);
    if (process->events < 0)
        return fail_errno(err, "cannot watch the command");
    if (launch_command(process, command, err) < 0)
        return -1;
    input_feed(&process->input, process->events);
    return 0;
}

/* Takes over a reference to `sandbox`, also when it fails. */
static sbx_process *start_process(struct sandbox *sandbox, const sbx_command *command,
                                  sbx_error **err)
{
    sbx_process *process = process_new(sandbox);
    if (!process) {
        error_set(err, ENOMEM, "out of memory");
        sandbox_release(sandbox);
        return NULL;
    }
    if (begin(process, command, err) < 0) {
        process_release(process);
        return NULL;
    }
    return process;
}

void start_record_failure(sbx_pool *pool, const sbx_command *command, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    if (!pool || !records_wanted(&pool->records))
        return;
    struct audited copy = copy_command(&arena, pool, command);
    ending_record_failure(pool, &copy, err ? *err : NULL);
}

/* As start_process, and records a failure. If `sandbox` is NULL, *err says why there is none. */
static sbx_process *start_or_record(sbx_pool *pool, struct sandbox *sandbox,
                                    const sbx_command *command, sbx_error **err)
{
    sbx_process *process = NULL;
    if (sandbox)
        process = start_process(sandbox, command, err);
    if (!process)
        start_record_failure(pool, command, err);
    return process;
}

sbx_process *start_in_session(struct sandbox *sandbox, const sbx_command *command, sbx_error **err)
{
    sandbox->references++;
    return start_or_record(sandbox->pool, sandbox, command, err);
}

sbx_process *start_empty_command(struct sandbox *sandbox, sbx_error **err)
{
    /* With its input open it is a background job, which leaves the session's state alone. */
    const sbx_command command = {.script = ":",
                                 .workdir = "/",
                                 .timeout = 10 * SECOND,
                                 .streams = {STREAM_NULL, STREAM_NULL, STREAM_NULL},
                                 .more_input = true};
    sandbox->references++;
    sbx_process *process = start_process(sandbox, &command, err);
    if (!process)
        return NULL;
    process->unrecorded = true;
    process->news = (struct early_news){0};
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
    struct sandbox *sandbox = NULL;
    if (!has_terminal(command))
        sandbox = spares_take(pool);
    else
        spares_drop_stale(pool);
    if (!sandbox)
        sandbox = sandbox_create(pool, USE_AT_ONCE, NULL, err);
    if (sandbox)
        mount_hold_begin(pool);
    return start_or_record(pool, sandbox, command, err);
}

/* The copy of /etc is checked while init makes its mounts. It is seldom out of date. */
static struct sandbox *create_only_sandbox(sbx_pool *pool, struct keeper_process *keeper,
                                           sbx_error **err)
{
    struct sandbox *sandbox = sandbox_create(pool, USE_AT_ONCE, keeper, err);
    if (etc_copy_is_current(&pool->resolved.etc))
        return sandbox;
    if (!sandbox && err)
        error_clear(err);
    sandbox_release(sandbox);
    pool->resolved.etc = etc_copy_open(&pool->arena);
    return sandbox_create(pool, USE_AT_ONCE, NULL, err);
}

sbx_process *sbx_spawn(const sbx_policy *policy, const sbx_command *command, sbx_error **err)
{
    cleanup_keeper struct keeper_process keeper = {.pidfd = -1, .channel.fd = -1};
    struct sandbox *sandbox = NULL;
    sbx_pool *pool;
    if (pool_create(policy, &pool, &keeper, err) == 0 && pool_check_not_live(pool, err) == 0)
        sandbox = create_only_sandbox(pool, &keeper, err);
    sbx_process *process = start_or_record(pool, sandbox, command, err);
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
