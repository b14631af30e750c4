/* A small judge: runs a submission under limits, and compares what it prints.
 * Usage: judge INPUT EXPECTED PROGRAM [ARG]... */
#include <sandbox/sandbox.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *verdict(sbx_process *process, const char *expected)
{
    const sbx_report *report = sbx_process_wait(process);
    switch (sbx_report_outcome(report)) {
    case SBX_TIMEOUT:
        return "time limit exceeded";
    case SBX_OOM:
        return "memory limit exceeded";
    case SBX_VIOLATION:
        return "forbidden system call";
    case SBX_SETUP_FAILED:
    case SBX_EXEC_FAILED:
        return sbx_report_message(report);
    default:
        return sbx_report_exit_code(report) != 0                       ? "run-time error"
               : strcmp(sbx_process_last_line(process), expected) == 0 ? "accepted"
                                                                       : "wrong answer";
    }
}

int main(int argc, char **argv)
{
    static const char *const limits[][2] = {{"preset", "strict"}, {"memory", "64m"},
                                            {"cpus", "1"},        {"cpu-time", "1"},
                                            {"timeout", "5"},     {"pids-limit", "8"}};
    sbx_error *error = NULL;
    if (argc < 4)
        return 2;
    sbx_policy *policy = sbx_policy_new();
    sbx_command *command = sbx_command_new((const char *const *)argv + 3);
    if (!policy || !command)
        return 2;
    for (size_t i = 0; i < sizeof limits / sizeof *limits && !error; i++)
        sbx_policy_set(policy, limits[i][0], limits[i][1], &error);
    sbx_command_set_input(command, argv[1], strlen(argv[1]), false);
    sbx_command_capture(command, 65536, SBX_CAPTURE_TEXT);

    sbx_process *process = error ? NULL : sbx_run(policy, command, &error);
    int status = process ? 0 : 2;
    puts(process ? verdict(process, argv[2]) : sbx_error_message(error));
    sbx_process_free(process);
    sbx_command_free(command);
    sbx_policy_free(policy);
    sbx_error_free(error);
    return status;
}
