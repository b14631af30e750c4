/* Builds commands. A setter that runs out of memory leaves that for the start to report. */
#include "caller/run/command.h"

#include "caller/run/kept_output.h"
#include "common/base/error.h"
#include "common/base/quote.h"
#include "common/plan/environment.h"

sbx_command *sbx_command_new(const char *const argv[])
{
    sbx_command *command = malloc(sizeof *command);
    if (!command)
        return NULL;
    *command = (sbx_command){.streams = {STREAM_UNSET, STREAM_UNSET, STREAM_UNSET}};
    for (size_t i = 0; argv && argv[i]; i++)
        strings_add(&command->arena, &command->argv, argv[i]);
    return command;
}

sbx_command *sbx_command_new_script(const char *shell, const char *script)
{
    sbx_command *command = sbx_command_new(NULL);
    if (!command)
        return NULL;
    command->shell = arena_copy(&command->arena, shell);
    command->script = arena_copy(&command->arena, text_or(script, ""));
    return command;
}

void sbx_command_free(sbx_command *command)
{
    if (!command)
        return;
    arena_free(&command->arena);
    buf_free(&command->input);
    outputs_release(command->outputs);
    free(command);
}

void sbx_command_set_workdir(sbx_command *command, const char *path)
{
    command->workdir = arena_copy(&command->arena, path);
}

bool command_is_variable_name(const char *name, size_t length)
{
    static const char plain[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz";
    bool starts_with_digit = *name >= '0' && *name <= '9';
    if (length == 0 || starts_with_digit)
        return false;
    return strspn(name, plain) >= length;
}

int sbx_command_set_env(sbx_command *command, const char *name, const char *value, sbx_error **err)
{
    if (!command_is_variable_name(name, strlen(name))) {
        cleanup_arena struct arena scratch = {0};
        return fail(err, EINVAL, "%s cannot be a variable's name (use letters, digits and _)",
                    quote_word(&scratch, name));
    }
    const char *variable = arena_printf(&command->arena, "%s=%s", name, value);
    *vec_push(&command->arena, &command->environment) = variable;
    if (command->arena.failed)
        return fail_memory(err);
    return 0;
}

strings command_variables(struct arena *arena, const sbx_command *command, const strings *base)
{
    strings all = {0};
    each (variable, *base)
        *vec_push(arena, &all) = *variable;
    each (variable, command->environment)
        *vec_push(arena, &all) = *variable;
    if (command->environment.count)
        environment_drop_repeats(arena, &all);
    return all;
}

void sbx_command_set_timeout(sbx_command *command, uint64_t microseconds)
{
    /* A deadline is the present time plus this, which must not overflow. */
    command->timeout = smaller(microseconds, UINT64_C(1) << 62);
}

void sbx_command_set_stream(sbx_command *command, int stream, int fd)
{
    if (stream >= 0 && stream < (int)COUNT(command->streams))
        command->streams[stream] = fd < 0 ? STREAM_NULL : fd;
}

void sbx_command_set_input(sbx_command *command, const void *data, size_t size, bool more)
{
    buf_truncate(&command->input, 0);
    buf_add(&command->input, data, size);
    command->has_input = true;
    command->more_input = more;
}

void sbx_command_capture(sbx_command *command, size_t limit, unsigned flags)
{
    command->captures = true;
    command->capture_limit = limit;
    command->capture_flags = flags;
}

void sbx_command_keep_output(sbx_command *command, sbx_outputs *outputs)
{
    sbx_outputs *earlier = command->outputs;
    command->outputs = outputs_hold(outputs);
    outputs_release(earlier);
}

void sbx_command_set_terminal(sbx_command *command)
{
    command->has_terminal = true;
}

void sbx_command_set_client(sbx_command *command, const char *name)
{
    command->client = arena_copy(&command->arena, name);
}

void sbx_command_follow_violations(sbx_command *command)
{
    command->follows_violations = true;
}
