/* Scratch folders and sandboxes for the tests of the public API. */
#include "running.h"

#include <ftw.h>
#include <poll.h>

static char scratch_folder[] = "/tmp/test-library-XXXXXX";

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    return remove(path);
}

static void remove_scratch_folder(void)
{
    (void)nftw(scratch_folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

void enter_scratch_folder(void)
{
    ck_assert_ptr_nonnull(mkdtemp(scratch_folder));
    ck_assert_int_eq(atexit(remove_scratch_folder), 0);
    ck_assert_int_eq(chdir(scratch_folder), 0);
}

void put_file(const char *path, const char *text)
{
    cleanup_fd int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    ssize_t length = (ssize_t)strlen(text);
    ck_assert_int_eq(write(fd, text, strlen(text)), length);
}

const char *file_text(const char *path)
{
    static char text[4096];
    cleanup_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    ssize_t length = read(fd, text, sizeof text - 1);
    ck_assert_int_ge(length, 0);
    text[length] = '\0';
    return text;
}

sbx_pool *pool_with(const char *const options[])
{
    sbx_error *error = NULL;
    sbx_policy *policy = sbx_policy_new();
    for (size_t i = 0; options && options[i]; i += 2) {
        int result = sbx_policy_set(policy, options[i], options[i + 1], &error);
        expect(result == 0, "%s", sbx_error_message(error));
    }
    sbx_pool *pool = sbx_pool_new(policy, &error);
    expect(pool, "%s", sbx_error_message(error));
    sbx_policy_free(policy);
    return pool;
}

sbx_command *captured_script(const char *script)
{
    sbx_command *command = sbx_command_new_script("/bin/sh", script);
    sbx_command_capture(command, 4096, 0);
    return command;
}

sbx_process *spawn_with(const char *const options[], const sbx_command *command)
{
    sbx_error *error = NULL;
    scoped_pool pool = pool_with(options);
    sbx_process *process = sbx_pool_spawn(pool, command, &error);
    expect(process, "%s", sbx_error_message(error));
    return process;
}

sbx_process *run_with(const char *const options[], const char *script)
{
    scoped_command command = captured_script(script);
    sbx_process *process = spawn_with(options, command);
    sbx_process_wait(process);
    return process;
}

void step_running(sbx_process *process)
{
    struct pollfd readable = {.fd = sbx_process_fd(process), .events = POLLIN};
    ck_assert_int_eq(poll(&readable, 1, 60000), 1);
    ck_assert_ptr_null(sbx_process_step(process));
}

void expect_ending(sbx_process *process, int status, const char *output)
{
    ck_assert_ptr_nonnull(process);
    const sbx_report *report = sbx_process_wait(process);
    cleanup_free char *json = sbx_report_to_json(report);
    cleanup_free char *text = sbx_process_take_output(process, STDOUT_FILENO, NULL);
    expect(sbx_report_exit_code(report) == status, "%s", json);
    ck_assert_str_eq(text, output);
}

bool has_note(const sbx_report *report, const char *part)
{
    for (size_t i = 0; sbx_report_note(report, i); i++)
        if (strstr(sbx_report_note(report, i), part))
            return true;
    return false;
}
