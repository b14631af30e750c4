/*
 * Runs a script in a live sandbox that another program holds, and prints its output.
 *
 *     cc live.c $(pkg-config --cflags --libs libsandbox) -o live
 *     sbx-run -d --name dev
 *     ./live dev 'echo hello'
 *
 * With a third argument, it first allows that host.
 */
#include <sandbox/sandbox.h>

#include <stdio.h>
#include <stdlib.h>

static int complain(sbx_error *error)
{
    fprintf(stderr, "live: %s\n", error ? sbx_error_message(error) : "out of memory");
    sbx_error_free(error);
    return SBX_STATUS_FAILED;
}

static int allow_host(const char *name, const char *host, sbx_error **error)
{
    char *said = NULL;
    sbx_policy *granted = sbx_policy_new();
    if (granted && sbx_policy_set(granted, "allow-host", host, error) == 0)
        said = sbx_allow(name, granted, 0, error);
    sbx_policy_free(granted);
    if (!said)
        return -1;
    fputs(said, stderr);
    free(said);
    return 0;
}

int main(int argc, char **argv)
{
    sbx_error *error = NULL;
    if (argc < 3) {
        fputs("usage: live NAME SCRIPT [HOST]\n", stderr);
        return SBX_STATUS_FAILED;
    }
    if (argc > 3 && allow_host(argv[1], argv[3], &error) < 0)
        return complain(error);

    sbx_command *command = sbx_command_new_script(NULL, argv[2]);
    if (!command)
        return complain(NULL);
    sbx_command_capture(command, 1 << 20, SBX_CAPTURE_MERGED | SBX_CAPTURE_TEXT);
    sbx_process *process = sbx_attach(argv[1], command, 0, &error);
    sbx_command_free(command);
    if (!process)
        return complain(error);

    const sbx_report *report = sbx_process_wait(process);
    char *output = sbx_process_take_output(process, 1, NULL);
    if (output)
        fputs(output, stdout);
    free(output);
    if (sbx_report_message(report))
        fprintf(stderr, "live: %s\n", sbx_report_message(report));
    int status = sbx_report_exit_code(report);
    sbx_process_free(process);
    return status;
}
