/* Runs each script on a copy-on-write view of a folder, undoes those that fail, and applies the
 * rest:
 *     ./steps project review 'echo one > a' 'rm -r src; false' 'echo two > b'
 * cc steps.c $(pkg-config --cflags --libs libsandbox) */
#include <sandbox/sandbox.h>

#include <stdio.h>
#include <stdlib.h>

static int show(char *text)
{
    if (!text)
        return -1;
    fputs(text, stdout);
    free(text);
    return 0;
}

static int try_script(sbx_pool *pool, const char *script, sbx_error **error)
{
    sbx_command *command = sbx_command_new_script(NULL, script);
    if (!command)
        return -1;
    sbx_process *process = sbx_pool_spawn(pool, command, error);
    sbx_command_free(command);
    if (!process)
        return -1;
    const sbx_report *report = sbx_process_wait(process);
    if (sbx_report_message(report))
        fprintf(stderr, "%s\n", sbx_report_message(report));
    bool has_failed = sbx_report_exit_code(report) != 0;
    unsigned step = sbx_report_step(report);
    sbx_process_free(process);
    /* A command that changed nothing made no step. */
    if (has_failed && step != 0)
        return show(sbx_pool_undo(pool, step, error));
    return 0;
}

static int try_all(const sbx_policy *policy, char **scripts, sbx_error **error)
{
    sbx_pool *pool = sbx_pool_new(policy, error);
    if (!pool)
        return -1;
    int result = 0;
    for (; *scripts && result == 0; scripts++)
        result = try_script(pool, *scripts, error);
    sbx_pool_free(pool);
    return result;
}

static int work(sbx_policy *policy, char **words, sbx_error **error)
{
    const char *changes = words[1];
    char workspace[8192];
    snprintf(workspace, sizeof workspace, "%s:cow", words[0]);
    if (sbx_policy_set(policy, "workspace", workspace, error) < 0)
        return -1;
    if (sbx_policy_set(policy, "changes", changes, error) < 0)
        return -1;
    if (try_all(policy, words + 2, error) < 0)
        return -1;
    if (show(sbx_changes_log(changes, error)) < 0)
        return -1;
    /* With nobody to confirm it, a change to a protected file makes this fail. */
    return sbx_changes_apply(changes, 0, NULL, NULL, error);
}

int main(int argc, char **argv)
{
    if (argc < 4) {
        fputs("usage: steps WORKSPACE CHANGES SCRIPT...\n", stderr);
        return SBX_STATUS_FAILED;
    }
    sbx_error *error = NULL;
    sbx_policy *policy = sbx_policy_new();
    int result = policy ? work(policy, argv + 1, &error) : -1;
    if (result < 0)
        fprintf(stderr, "%s\n", error ? sbx_error_message(error) : "out of memory");
    sbx_policy_free(policy);
    sbx_error_free(error);
    return result < 0 ? SBX_STATUS_FAILED : 0;
}
