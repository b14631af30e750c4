/* Moves a file into or out of a session, and waits until that is done. */
#include "common/base/error.h"

#include <sandbox/sandbox.h>

enum { MESSAGE_MAX = 4096 };

static int explain(sbx_process *process, const sbx_report *report, sbx_error **err)
{
    int status = sbx_report_exit_code(report);
    cleanup_free char *said = sbx_process_take_output(process, STDERR_FILENO, NULL);
    if (!said)
        return fail_memory(err);
    if (*said && status < SBX_STATUS_TIMEOUT)
        return fail(err, status, "%.*s", (int)strcspn(said, "\n"), said);
    const char *why = text_or(sbx_report_message(report), sbx_report_note(report, 0));
    if (why)
        return fail(err, EIO, "%s", why);
    return fail(err, EIO, "the transfer was cut short, with status %d", status);
}

/* Takes the command over, which may be NULL. */
static int transfer(sbx_session *session, sbx_command *command, int stream, int fd, sbx_error **err)
{
    if (!command)
        return fail_memory(err);
    sbx_process *process = NULL;
    sbx_command_set_stream(command, stream, fd);
    sbx_command_capture(command, MESSAGE_MAX, SBX_CAPTURE_TEXT);
    /* To a command, -1 would mean /dev/null, and the file would be emptied. */
    if (fd < 0)
        error_set(err, EBADF, "%d is not a descriptor", fd);
    else
        process = sbx_session_spawn(session, command, err);
    sbx_command_free(command);
    if (!process)
        return -1;
    int result = 0;
    const sbx_report *report = sbx_process_wait(process);
    if (sbx_report_exit_code(report) != 0)
        result = explain(process, report, err);
    sbx_process_free(process);
    return result;
}

int sbx_session_read_file(sbx_session *session, const char *path, int fd, sbx_error **err)
{
    return transfer(session, sbx_command_new_read_file(path), STDOUT_FILENO, fd, err);
}

int sbx_session_write_file(sbx_session *session, const char *path, int fd, sbx_error **err)
{
    return transfer(session, sbx_command_new_write_file(path), STDIN_FILENO, fd, err);
}
