/* Makes a command from a call's arguments. Copying 16 MiB of them may need a worker. */
#include "calls.h"

/* About what json-c takes for one member of an object, besides its texts. */
enum { MEMBER_WEIGHT = 192 };

static size_t text_length(json_object *text)
{
    return (size_t)json_object_get_string_len(text);
}

size_t command_weight(const struct command_parts *parts)
{
    size_t weight =
        text_length(parts->script) + text_length(parts->cwd) + text_length(parts->input);
    if (!parts->env)
        return weight;
    json_object_object_foreach (parts->env, name, value)
        weight += MEMBER_WEIGHT + strlen(name) + text_length(value);
    return weight;
}

void command_parts_free(struct command_parts *parts)
{
    json_object_put(parts->script);
    json_object_put(parts->cwd);
    json_object_put(parts->input);
    json_object_put(parts->env);
    *parts = (struct command_parts){0};
}

/* The names have been checked. If memory runs out, starting the command fails. */
static void set_variables(sbx_command *command, json_object *env)
{
    json_object_object_foreach (env, name, value)
        if (value)
            (void)sbx_command_set_env(command, name, json_object_get_string(value), NULL);
}

static sbx_command *make_command(const struct task *task)
{
    const struct mcp_options *options = &task->server->options;
    const struct command_parts *parts = &task->parts;
    sbx_command *command =
        must(sbx_command_new_script(options->shell, json_object_get_string(parts->script)));
    if (parts->env)
        set_variables(command, parts->env);
    if (text_length(parts->cwd))
        sbx_command_set_workdir(command, json_object_get_string(parts->cwd));
    if (parts->input || task->background)
        sbx_command_set_input(command, json_object_get_string(parts->input),
                              text_length(parts->input), task->background);
    sbx_command_set_timeout(command, task->timeout);
    sbx_command_capture(command, options->max_output, SBX_CAPTURE_MERGED | SBX_CAPTURE_TEXT);
    return command;
}

void command_spawn(void *argument)
{
    struct task *task = argument;
    sbx_command *command = make_command(task);
    if (task->session)
        task->process = sbx_session_spawn(task->session->sandbox, command, &task->error);
    else
        task->process = sbx_pool_spawn(task->server->pool, command, &task->error);
    sbx_command_free(command);
}
