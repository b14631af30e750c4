/* Builds the commands that read and write a file: see init/file_jobs.h. */
#include "caller/run/file_commands.h"

#include "caller/run/shell_state.h"
#include "common/base/path.h"
#include "common/base/quote.h"

static sbx_command *new_file_command(const char *verb, const char *path, struct file_job job)
{
    sbx_command *command = sbx_command_new(WORDS(FILE_JOB_NAME, verb, text_or(path, "")));
    if (command)
        command->file = job;
    return command;
}

sbx_command *sbx_command_new_read_file(const char *path)
{
    return new_file_command("read", path, (struct file_job){.action = FILE_READ});
}

sbx_command *sbx_command_new_view_file(const char *path, uint64_t first, uint64_t count,
                                       size_t size_max)
{
    struct file_job job = {
        .action = FILE_VIEW, .first = first, .count = count, .size_max = size_max};
    return new_file_command("read", path, job);
}

sbx_command *sbx_command_new_write_file(const char *path)
{
    return new_file_command("write", path, (struct file_job){.action = FILE_WRITE});
}

sbx_command *sbx_command_new_edit_file(const char *path, const char *old_text, const char *new_text)
{
    struct file_job job = {.action = FILE_EDIT, .old_size = strlen(old_text)};
    sbx_command *command = new_file_command("edit", path, job);
    if (!command)
        return NULL;
    sbx_command_set_input(command, old_text, job.old_size, false);
    buf_puts(&command->input, new_text);
    return command;
}

/* How much input is known to come. Of a pipe, nothing is. */
static uint64_t known_input_size(const sbx_command *command)
{
    struct stat status;
    int fd = command->streams[STDIN_FILENO];
    if (command->has_input)
        return command->input.length;
    if (fd < 0 || fstat(fd, &status) < 0)
        return 0;
    off_t position = lseek(fd, 0, SEEK_CUR);
    /* The kernel's own files, which have no blocks, give a size that they do not have. */
    bool has_true_size = S_ISREG(status.st_mode) && status.st_blocks > 0;
    if (!has_true_size || position < 0 || position > status.st_size)
        return 0;
    return (uint64_t)(status.st_size - position);
}

/* What "~" would be to a script. Without HOME, a shell takes the account's. */
static const char *shells_home(const struct plan *plan, const struct shell_state *state)
{
    if (state && state->exports)
        return text_or(state->home, plan->home);
    each (variable, plan->environment)
        if (after(*variable, "HOME="))
            return after(*variable, "HOME=");
    return plan->home;
}

void file_command_prepare(struct arena *arena, const struct plan *plan, const sbx_command *command,
                          const struct shell_state *state, struct launch *launch)
{
    const char *path = command->argv.items[FILE_JOB_PATH];
    if (equal(path, "~") || after(path, "~/"))
        path = arena_printf(arena, "%s%s", shells_home(plan, state), path + 1);
    strings_add(arena, &launch->argv, FILE_JOB_NAME);
    strings_add(arena, &launch->argv, command->argv.items[1]);
    strings_add(arena, &launch->argv, path);
    /* An absolute path works even if the session's directory is gone. */
    if (*path == '/')
        launch->workdir = "/";
    launch->environment = (strings){0};
    launch->terminal = false;
    launch->file = command->file;
    launch->file.input_size = known_input_size(command);
    if (state)
        launch->file.has_umask = shell_state_umask(state, &launch->file.umask);
}

const char *file_command_note(struct arena *arena, const struct plan *plan,
                              const struct launch *launch)
{
    bool writes = launch->file.action == FILE_WRITE || launch->file.action == FILE_EDIT;
    if (!writes || plan_is_session(plan))
        return NULL;
    const char *path = path_clean(arena, launch->workdir, launch->argv.items[FILE_JOB_PATH]);
    const struct mount *around = plan_mount_at(plan, path);
    bool is_in_scratch = plan->scratch && path_within(path, plan->scratch);
    if (!is_in_scratch && !(around && mount_in_memory(around)))
        return NULL;
    return arena_printf(arena,
                        "nothing at %s outlasts this call's own sandbox (use a session, or a path "
                        "in the workspace)",
                        quote_word(arena, path));
}
