/* Times sbx_run("true") from a caller with some mebibytes resident. */
#include <sandbox/sandbox.h>

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* Usage: caller MEBIBYTES. Each line of input asks for one run, and gets its time. */
int main(int argc, char **argv)
{
    size_t size = argc > 1 ? strtoul(argv[1], NULL, 10) << 20 : 0;
    volatile char *ballast = malloc(size + 1);
    for (size_t at = 0; ballast && at < size; at += 4096)
        ballast[at] = 1;
    sbx_policy *policy = sbx_policy_new();
    sbx_command *command = sbx_command_new((const char *[]){"/bin/true", NULL});
    sbx_command_set_stream(command, STDIN_FILENO, -1);
    int status = 0;
    while (status == 0 && getchar() == '\n') {
        struct timespec began, ended;
        clock_gettime(CLOCK_MONOTONIC, &began);
        sbx_process *process = sbx_run(policy, command, NULL);
        clock_gettime(CLOCK_MONOTONIC, &ended);
        status = process ? sbx_report_exit_code(sbx_process_wait(process)) : 1;
        sbx_process_free(process);
        printf("%ld\n",
               (ended.tv_sec - began.tv_sec) * 1000000 + (ended.tv_nsec - began.tv_nsec) / 1000);
        fflush(stdout);
    }
    free((void *)ballast);
    return status;
}
