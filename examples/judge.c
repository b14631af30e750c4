/* A small judge: runs a submission under limits, and compares what it prints.
 * Usage: judge INPUT EXPECTED PROGRAM [ARG]... */
#include <sandbox/sandbox.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The exit status when the submission could not be run. */
enum { NO_VERDICT = 2 };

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
        break;
    }
    if (sbx_report_exit_code(report) != 0)
        return "run-time error";
    if (strcmp(sbx_process_last_line(process), expected) != 0)
        return "wrong answer";
    return "accepted";
}

/* Returns the submission after its end, or NULL with *error set. */
static sbx_process *run_with_limits(sbx_policy *policy, sbx_command *command, sbx_error **error)
{
    static const struct {
        const char *option;
        const char *value;
    } limits[] = {{"preset", "strict"}, {"memory", "64m"}, {"cpus", "1"},
                  {"cpu-time", "1"},    {"timeout", "5"},  {"pids-limit", "8"}};
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++)
        if (sbx_policy_set(policy, limits[i].option, limits[i].value, error) < 0)
            return NULL;
    return sbx_run(policy, command, error);
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return NO_VERDICT;
    const char *input = argv[1];
    const char *expected = argv[2];
    sbx_policy *policy = sbx_policy_new();
    sbx_command *command = sbx_command_new((const char *const *)argv + 3);
    if (!policy || !command)
        return NO_VERDICT;
    sbx_command_set_input(command, input, strlen(input), false);
    sbx_command_capture(command, 65536, SBX_CAPTURE_TEXT);

    int status = 0;
    sbx_error *error = NULL;
    sbx_process *process = run_with_limits(policy, command, &error);
    if (process) {
        puts(verdict(process, expected));
    } else {
        puts(sbx_error_message(error));
        status = NO_VERDICT;
    }
    sbx_process_free(process);
    sbx_command_free(command);
    sbx_policy_free(policy);
    sbx_error_free(error);
    return status;
}
