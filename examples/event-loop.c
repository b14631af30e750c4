/* Runs many sandboxes at once from one thread, and prints each result as it comes. */
#include <sandbox/sandbox.h>

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 20 };

/* Exits if a call has returned NULL. The calls that take no error fail only for lack of memory. */
static void check(const void *handle, const sbx_error *error)
{
    if (handle)
        return;
    fprintf(stderr, "%s\n", error ? sbx_error_message(error) : "out of memory");
    exit(1);
}

static sbx_process *start_squaring(sbx_pool *pool, int number)
{
    char script[64];
    snprintf(script, sizeof script, "sleep 0.%d; echo $((%d * %d))", number % 5, number, number);
    sbx_command *command = sbx_command_new_script("/bin/sh", script);
    check(command, NULL);
    sbx_command_capture(command, 256, SBX_CAPTURE_TEXT);

    sbx_error *error = NULL;
    sbx_process *process = sbx_pool_spawn(pool, command, &error);
    check(process, error);
    sbx_command_free(command);
    return process;
}

/* Steps each process whose descriptor is ready. Returns how many of them have now ended. */
static int step_ready(sbx_process *processes[COUNT], struct pollfd watched[COUNT])
{
    int ended = 0;
    for (int i = 0; i < COUNT; i++) {
        if (!watched[i].revents)
            continue;
        const sbx_report *report = sbx_process_step(processes[i]);
        if (!report)
            continue;
        printf("%d squared is %s\n", i, sbx_process_last_line(processes[i]));
        sbx_process_free(processes[i]);
        watched[i].fd = -1;
        ended++;
    }
    return ended;
}

int main(void)
{
    sbx_error *error = NULL;
    sbx_policy *policy = sbx_policy_new();
    check(policy, NULL);
    sbx_pool *pool = sbx_pool_new(policy, &error);
    check(pool, error);

    sbx_process *processes[COUNT];
    struct pollfd watched[COUNT];
    for (int i = 0; i < COUNT; i++) {
        processes[i] = start_squaring(pool, i);
        watched[i] = (struct pollfd){.fd = sbx_process_fd(processes[i]), .events = POLLIN};
    }
    int running = COUNT;
    while (running > 0) {
        if (poll(watched, COUNT, -1) < 0) {
            perror("poll");
            return 1;
        }
        running -= step_ready(processes, watched);
    }
    sbx_pool_free(pool);
    sbx_policy_free(policy);
    return 0;
}
