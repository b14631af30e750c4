/* Makes a command from a call's arguments. Copying 16 MiB of them may need a worker. */
#include "calls.h"

/* About what json-c takes for one member of an object, besides its texts. */
enum { MEMBER_WEIGHT = 192 };
/* Room for the largest picture that a view of a file gives. */
#define VIEW_SIZE (5 * MIB)

static size_t text_length(json_object *text)
{
    return (size_t)json_object_get_string_len(text);
}

size_t command_weight(const struct command_parts *parts)
{
    size_t weight =
        text_length(parts->script) + text_length(parts->cwd) + text_length(parts->input);
    weight += text_length(parts->path) + text_length(parts->old_text);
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
    json_object_put(parts->path);
    json_object_put(parts->old_text);
    *parts = (struct command_parts){0};
}

/* The names have been checked. If memory runs out, starting the command fails. */
static void set_variables(sbx_command *command, json_object *env)
{
    json_object_object_foreach (env, name, value)
        if (value)
            (void)sbx_command_set_env(command, name, json_object_get_string(value), NULL);
}

static sbx_command *make_script(const struct task *task)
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
    if (task->has_terminal)
        sbx_command_set_terminal(command);
    if (options->keep_output)
        sbx_command_keep_output(command, task->owner->outputs);
    sbx_command_capture(command, options->max_output, SBX_CAPTURE_MERGED | SBX_CAPTURE_TEXT);
    return command;
}

static sbx_command *make_file_command(const struct task *task)
{
    const struct command_parts *parts = &task->parts;
    const char *path = json_object_get_string(parts->path);
    const char *input = json_object_get_string(parts->input);
    size_t size_max = task->server->options.max_output;
    sbx_command *command;
    if (task->kind == KIND_READ_FILE) {
        command = must(sbx_command_new_view_file(path, parts->first, parts->count, size_max));
    } else if (task->kind == KIND_EDIT_FILE) {
        const char *old_text = json_object_get_string(parts->old_text);
        command = must(sbx_command_new_edit_file(path, old_text, input));
    } else {
        command = must(sbx_command_new_write_file(path));
        sbx_command_set_input(command, input, text_length(parts->input), false);
    }
    sbx_command_capture(command, larger(size_max, VIEW_SIZE) + KIB, 0);
    return command;
}

void command_spawn(void *argument)
{
    struct task *task = argument;
    sbx_command *command = task->kind == KIND_SCRIPT ? make_script(task) : make_file_command(task);
    sbx_command_set_timeout(command, task->timeout);
    sbx_command_set_client(command, task->owner->name);
    if (task->session)
        task->process = sbx_session_spawn(task->session->sandbox, command, &task->error);
    else
        task->process = sbx_pool_spawn(task->owner->pool, command, &task->error);
    sbx_command_free(command);
}
