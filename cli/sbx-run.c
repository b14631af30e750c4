/* sbx-run: runs one command in a sandbox. */
#include "common/base/base.h"
#include "named_run.h"
#include "supervise.h"

#include <sandbox/sandbox.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char usage[] =
    "Usage: sbx-run [OPTION]... [--] COMMAND [ARG]...\n"
    "Run COMMAND in a sandbox: no network, no access to your files, and limits on\n"
    "memory, CPU and processes. The options change that.\n\n";

static const char more_usage[] =
    "      --print-policy                 print the options as a policy file, and exit\n"
    "      --for-shell PID                as the last option: start the sandbox of sbx-sh\n"
    "      --help, --version\n\n"
    "Exit status: the command's own; 124 timed out; 125 sbx failed or refused;\n"
    "126 cannot execute; 127 not found; 128+N signal N (137 out of memory, 159 violation).\n";

static int complain(const char *message)
{
    fprintf(stderr, "sbx-run: %s\n", message);
    return SBX_STATUS_FAILED;
}

static int complain_of(sbx_error *error)
{
    complain(sbx_error_message(error));
    sbx_error_free(error);
    return SBX_STATUS_FAILED;
}

/* Prints the three texts, and frees the middle one, which is NULL if memory ran out. */
static int print(const char *prefix, char *text, const char *suffix)
{
    if (!text)
        return complain("out of memory");
    int printed = printf("%s%s%s", prefix, text, suffix);
    free(text);
    if (printed >= 0)
        printed = fflush(stdout);
    if (printed < 0)
        return complain("cannot write to standard output");
    return 0;
}

/* A container's first process is often `sleep` or a server, which never reaps an orphan. */
static bool orphans_are_reaped(void)
{
    static const ino_t first_pid_namespace = 0xeffffffc;
    struct stat own;
    return stat("/proc/self/ns/pid", &own) == 0 && own.st_ino == first_pid_namespace;
}

static int run(const sbx_policy *policy, char **argv)
{
    sbx_error *error = NULL;
    bool has_own_command = sbx_policy_get(policy, "image") || sbx_policy_get(policy, "agent");
    bool detaches = equal(sbx_policy_get(policy, "detach"), "true");
    if (!*argv && !has_own_command && !detaches)
        return complain("there is no command to run (try: sbx-run echo hello, or sbx-run --help)");
    if (is_named_run(policy))
        return run_named(policy, argv);
    sbx_command *command = sbx_command_new((const char *const *)argv);
    if (!command)
        return complain("out of memory");
    sbx_process *process = sbx_spawn(policy, command, &error);
    sbx_command_free(command);
    if (!process)
        return complain_of(error);
    /* Before this point a signal simply ends sbx-run, and the sandbox ends with it. */
    int status = supervise("sbx-run", process, NULL);
    /* Nothing inside runs any more, and the keeper takes the rest down by itself. */
    if (orphans_are_reaped())
        _Exit(status);
    sbx_process_free(process);
    return status;
}

/* Beside other arguments, -h is Docker's short form of --hostname. */
static bool asks_for_help(const char *word, int argc)
{
    if (strcmp(word, "-h") == 0)
        return argc == 2;
    return strcmp(word, "--help") == 0;
}

static int dispatch(sbx_policy *policy, int argc, char **argv)
{
    sbx_error *error = NULL;
    bool print_policy = false;
    int index = 1;
    while (index < argc) {
        const char *word = argv[index];
        if (asks_for_help(word, argc))
            return print(usage, sbx_policy_help(), more_usage);
        if (strcmp(word, "--version") == 0)
            return print("sbx-run ", strdup(sbx_version()), "\n");
        if (strcmp(word, "--for-shell") == 0)
            return run_for_shell(policy, argv[index + 1]);
        if (strcmp(word, "--print-policy") == 0) {
            print_policy = true;
            index++;
            continue;
        }
        int taken = sbx_policy_parse_argument(policy, argc, argv, &index, &error);
        if (taken < 0)
            return complain_of(error);
        if (taken == 0)
            break;
    }
    if (print_policy)
        return print("", sbx_policy_to_json(policy), "\n");
    return run(policy, argv + index);
}

int main(int argc, char **argv)
{
    if (argc < 1)
        return complain("the list of arguments is empty");
    sbx_policy *policy = sbx_policy_new();
    if (!policy)
        return complain("out of memory");
    int status = dispatch(policy, argc, argv);
    sbx_policy_free(policy);
    return status;
}
