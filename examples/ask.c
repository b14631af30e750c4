/* Holds a live sandbox, and asks on standard input before its script reaches any host:
 *     ./ask 'curl -sS example.org'
 * cc ask.c $(pkg-config --cflags --libs libsandbox) */
#include <sandbox/sandbox.h>

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* To stay short, this serves nothing while it waits. A real program polls its input too. */
static bool person_agrees(const char *question)
{
    char answer[64];
    fprintf(stderr, "%s [y/n] ", question);
    if (!fgets(answer, sizeof answer, stdin))
        return false;
    return strcmp(answer, "y\n") == 0;
}

/* Returns the script's exit status, or -1. */
static int serve(sbx_live *live, sbx_process *process, sbx_error **error)
{
    struct pollfd events[] = {{.fd = sbx_live_fd(live), .events = POLLIN},
                              {.fd = sbx_process_fd(process), .events = POLLIN}};
    for (;;) {
        if (!sbx_live_step(live))
            sbx_process_cancel(process);
        const sbx_report *report = sbx_process_step(process);
        if (report)
            return sbx_report_exit_code(report);
        const char *text = NULL;
        uint64_t question = sbx_live_question(live, 0, NULL, &text);
        if (question == 0)
            (void)poll(events, 2, -1);
        else if (sbx_live_answer(live, question, person_agrees(text), error) < 0)
            return -1;
    }
}

static int run(sbx_policy *policy, const char *script, sbx_error **error)
{
    if (sbx_policy_set(policy, "ask", "true", error) < 0)
        return -1;
    sbx_command *command = sbx_command_new_script(NULL, script);
    if (!command)
        return -1;
    /* The answers are not for the script to read. */
    sbx_command_set_stream(command, STDIN_FILENO, -1);
    sbx_process *process = NULL;
    sbx_live *live = sbx_live_start(policy, command, &process, error);
    sbx_command_free(command);
    if (!live)
        return -1;
    int status = serve(live, process, error);
    sbx_process_free(process);
    sbx_live_close(live);
    return status;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: ask SCRIPT\n", stderr);
        return SBX_STATUS_FAILED;
    }
    sbx_error *error = NULL;
    sbx_policy *policy = sbx_policy_new();
    int status = policy ? run(policy, argv[1], &error) : -1;
    if (status < 0)
        fprintf(stderr, "%s\n", error ? sbx_error_message(error) : "out of memory");
    sbx_policy_free(policy);
    sbx_error_free(error);
    return status < 0 ? SBX_STATUS_FAILED : status;
}
