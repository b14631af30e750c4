/* Runs a script in a stored image with a writable root, and stores the result as a new image:
 *     ./image debian:12 layer 'mkdir /app' with-app
 * cc image.c $(pkg-config --cflags --libs libsandbox) */
#include <sandbox/sandbox.h>

#include <stdio.h>

/* Returns the script's exit status, or -1 if it could not start. */
static int run(const sbx_policy *policy, const char *script, sbx_error **error)
{
    sbx_command *command = sbx_command_new_script(NULL, script);
    if (!command)
        return -1;
    sbx_process *process = sbx_run(policy, command, error);
    sbx_command_free(command);
    if (!process)
        return -1;
    const sbx_report *report = sbx_process_wait(process);
    if (sbx_report_message(report))
        fprintf(stderr, "%s\n", sbx_report_message(report));
    int status = sbx_report_exit_code(report);
    sbx_process_free(process);
    return status;
}

static int build(sbx_policy *policy, char **words, sbx_error **error)
{
    const char *changes = words[1];
    if (sbx_policy_set(policy, "image", words[0], error) < 0)
        return -1;
    if (sbx_policy_set(policy, "writable-root", "true", error) < 0)
        return -1;
    if (sbx_policy_set(policy, "changes", changes, error) < 0)
        return -1;
    int status = run(policy, words[2], error);
    if (status != 0)
        return status;
    return sbx_image_commit(changes, words[3], error);
}

int main(int argc, char **argv)
{
    if (argc != 5) {
        fputs("usage: image BASE CHANGES SCRIPT NAME\n", stderr);
        return SBX_STATUS_FAILED;
    }
    sbx_error *error = NULL;
    sbx_policy *policy = sbx_policy_new();
    int status = policy ? build(policy, argv + 1, &error) : -1;
    if (status < 0)
        fprintf(stderr, "%s\n", error ? sbx_error_message(error) : "out of memory");
    sbx_policy_free(policy);
    sbx_error_free(error);
    return status < 0 ? SBX_STATUS_FAILED : status;
}
