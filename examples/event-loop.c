/* Runs many sandboxes at once from one thread, and prints each result as it comes. */
#include <sandbox/sandbox.h>

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 20 };

static void check(const void *handle, const sbx_error *error)
{
    if (!handle) {
        fprintf(stderr, "%s\n", error ? sbx_error_message(error) : "out of memory");
        exit(1);
    }
}

int main(void)
{
    sbx_error *error = NULL;
    sbx_process *processes[COUNT];
    struct pollfd watched[COUNT];
    sbx_policy *policy = sbx_policy_new();
    check(policy, NULL);
    sbx_pool *pool = sbx_pool_new(policy, &error);
    check(pool, error);

    for (int i = 0; i < COUNT; i++) {
        char script[64];
        snprintf(script, sizeof script, "sleep 0.%d; echo $((%d * %d))", i % 5, i, i);
        sbx_command *command = sbx_command_new_script("/bin/sh", script);
        check(command, NULL);
        sbx_command_capture(command, 256, SBX_CAPTURE_TEXT);
        processes[i] = sbx_pool_spawn(pool, command, &error);
        check(processes[i], error);
        sbx_command_free(command);
        watched[i] = (struct pollfd){.fd = sbx_process_fd(processes[i]), .events = POLLIN};
    }
    for (int left = COUNT; left > 0 && poll(watched, COUNT, -1) > 0;)
        for (int i = 0; i < COUNT; i++) {
            if (!watched[i].revents || !sbx_process_step(processes[i]))
                continue;
            printf("%d squared is %s\n", i, sbx_process_last_line(processes[i]));
            sbx_process_free(processes[i]);
            watched[i].fd = -1;
            left--;
        }
    sbx_pool_free(pool);
    sbx_policy_free(policy);
    return 0;
}
