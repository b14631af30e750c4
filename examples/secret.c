/* Lets a script use the caller's $TOKEN with one host. Inside, $TOKEN is a placeholder:
 *     ./secret api.example.org 'curl -H "Authorization: Bearer $TOKEN" https://api.example.org/me'
 * cc secret.c $(pkg-config --cflags --libs libsandbox) */
#include <sandbox/sandbox.h>

#include <stdio.h>

static sbx_process *run(sbx_policy *policy, const char *host, const char *script, sbx_error **error)
{
    char secret[1024];
    snprintf(secret, sizeof secret, "env=TOKEN,host=%s", host);
    if (sbx_policy_set(policy, "secret", secret, error) < 0)
        return NULL;
    sbx_command *command = sbx_command_new_script(NULL, script);
    if (!command)
        return NULL;
    sbx_process *process = sbx_run(policy, command, error);
    sbx_command_free(command);
    return process;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: secret HOST SCRIPT\n", stderr);
        return SBX_STATUS_FAILED;
    }
    int status = SBX_STATUS_FAILED;
    sbx_error *error = NULL;
    sbx_policy *policy = sbx_policy_new();
    sbx_process *process = policy ? run(policy, argv[1], argv[2], &error) : NULL;
    if (process) {
        const sbx_report *report = sbx_process_wait(process);
        if (sbx_report_message(report))
            fprintf(stderr, "%s\n", sbx_report_message(report));
        status = sbx_report_exit_code(report);
    } else {
        fprintf(stderr, "%s\n", error ? sbx_error_message(error) : "out of memory");
    }
    sbx_process_free(process);
    sbx_policy_free(policy);
    sbx_error_free(error);
    return status;
}
