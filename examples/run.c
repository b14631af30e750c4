/* Runs shell text in the default sandbox, and prints what it wrote.
 * cc run.c $(pkg-config --cflags --libs libsandbox) */
#include <sandbox/sandbox.h>

#include <stdio.h>
#include <stdlib.h>

/* Returns the command's exit status. */
static int print_result(sbx_process *process)
{
    const sbx_report *report = sbx_process_wait(process);
    int status = sbx_report_exit_code(report);
    printf("%s, status %d: ", sbx_outcome_name(sbx_report_outcome(report)), status);
    char *output = sbx_process_take_output(process, 1, NULL);
    if (output)
        fputs(output, stdout);
    free(output);
    return status;
}

int main(int argc, char **argv)
{
    const char *script = argc > 1 ? argv[1] : "echo hello";
    sbx_policy *policy = sbx_policy_new();
    sbx_command *command = sbx_command_new_script(NULL, script);
    if (!policy || !command)
        return SBX_STATUS_FAILED;
    sbx_command_capture(command, 4096, SBX_CAPTURE_MERGED | SBX_CAPTURE_TEXT);

    int status = SBX_STATUS_FAILED;
    sbx_error *error = NULL;
    sbx_process *process = sbx_run(policy, command, &error);
    if (process)
        status = print_result(process);
    else
        fprintf(stderr, "%s\n", sbx_error_message(error));
    sbx_process_free(process);
    sbx_command_free(command);
    sbx_policy_free(policy);
    sbx_error_free(error);
    return status;
}
