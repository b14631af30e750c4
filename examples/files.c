/* Copies standard input into a session, runs shell text there, and copies a file back out:
 *     ./files in.txt 'sort in.txt > out.txt' out.txt < words > sorted
 * cc files.c $(pkg-config --cflags --libs libsandbox) */
#include <sandbox/sandbox.h>

#include <stdio.h>
#include <unistd.h>

/* Returns the script's exit status, or -1 if it could not start. */
static int run(sbx_session *session, const char *script, sbx_error **error)
{
    sbx_command *command = sbx_command_new_script(NULL, script);
    if (!command)
        return -1;
    sbx_command_set_stream(command, STDIN_FILENO, -1);
    sbx_command_set_stream(command, STDOUT_FILENO, STDERR_FILENO);
    sbx_process *process = sbx_session_spawn(session, command, error);
    sbx_command_free(command);
    if (!process)
        return -1;
    int status = sbx_report_exit_code(sbx_process_wait(process));
    sbx_process_free(process);
    return status;
}

static int work(sbx_session *session, char **words, sbx_error **error)
{
    if (sbx_session_write_file(session, words[0], STDIN_FILENO, error) < 0)
        return -1;
    int status = run(session, words[1], error);
    if (status != 0)
        return status;
    return sbx_session_read_file(session, words[2], STDOUT_FILENO, error);
}

int main(int argc, char **argv)
{
    sbx_error *error = NULL;
    sbx_pool *pool = NULL;
    sbx_session *session = NULL;
    sbx_policy *policy = sbx_policy_new();
    if (!policy)
        return SBX_STATUS_FAILED;

    /* The options of sbx-run may come first. */
    int index = 1;
    int taken = 1;
    while (taken > 0)
        taken = sbx_policy_parse_argument(policy, argc, argv, &index, &error);
    if (taken == 0 && argc - index == 3)
        pool = sbx_pool_new(policy, &error);
    else if (taken == 0)
        fprintf(stderr, "usage: files [OPTION]... INPUT SCRIPT OUTPUT\n");
    if (pool)
        session = sbx_session_open(pool, &error);

    int status = session ? work(session, argv + index, &error) : -1;
    if (error)
        fprintf(stderr, "%s\n", sbx_error_message(error));
    sbx_session_close(session);
    sbx_pool_free(pool);
    sbx_policy_free(policy);
    sbx_error_free(error);
    return status < 0 ? SBX_STATUS_FAILED : status;
}
