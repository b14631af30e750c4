/* sbx-run: runs one command in a sandbox. */
#include <sandbox/sandbox.h>

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

static const char usage[] =
    "Usage: sbx-run [OPTION]... [--] COMMAND [ARG]...\n"
    "Run COMMAND in a sandbox: no network, no access to your files, and limits on\n"
    "memory, CPU and processes. The options change that.\n\n";

static const char more_usage[] =
    "      --print-policy                 print the options as a policy file, and exit\n"
    "      --help, --version\n\n"
    "Exit status: the command's own; 124 timed out; 125 sbx failed or refused;\n"
    "126 cannot execute; 127 not found; 128+N signal N (137 out of memory, 159 violation).\n";

static int complain(const char *message)
{
    fprintf(stderr, "sbx-run: %s\n", message);
    return SBX_STATUS_FAILED;
}

static int give_up(sbx_error *error)
{
    complain(sbx_error_message(error));
    sbx_error_free(error);
    return SBX_STATUS_FAILED;
}

static int print(const char *before, char *text, const char *after)
{
    int status = !text ? complain("out of memory")
                 : printf("%s%s%s", before, text, after) < 0 || fflush(stdout) != 0
                     ? complain("cannot write to standard output")
                     : 0;
    free(text);
    return status;
}

/* A signal that we were told to ignore, as under nohup, is not forwarded either. */
static int catch_signals(void)
{
    static const int forwarded[] = {SIGHUP,  SIGINT,  SIGQUIT,  SIGTERM, SIGUSR1,
                                    SIGUSR2, SIGALRM, SIGWINCH, SIGTSTP, SIGCONT};
    struct sigaction present;
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < sizeof forwarded / sizeof *forwarded; i++)
        if (forwarded[i] != SIGHUP ||
            (sigaction(SIGHUP, NULL, &present) == 0 && present.sa_handler != SIG_IGN))
            sigaddset(&set, forwarded[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

static void forward(sbx_process *process, int signals)
{
    struct signalfd_siginfo info;
    if (read(signals, &info, sizeof info) != sizeof info)
        return;
    /* The command leads its own session, where the kernel would discard SIGTSTP. */
    sbx_process_signal(process, info.ssi_signo == SIGTSTP ? SIGSTOP : (int)info.ssi_signo, NULL);
    if (info.ssi_signo == SIGTSTP)
        raise(SIGSTOP);
}

/* There is nobody left to forward them to, and standard error may have a reader that is stuck. */
static void let_signals_end_us(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGHUP);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}

static void say_notes(const sbx_report *report)
{
    if (!sbx_report_message(report) && !sbx_report_note(report, 0))
        return;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    let_signals_end_us();
    if (sbx_report_message(report))
        complain(sbx_report_message(report));
    for (size_t i = 0; sbx_report_note(report, i); i++)
        complain(sbx_report_note(report, i));
}

static int supervise(sbx_process *process, int signals)
{
    struct pollfd watched[] = {{sbx_process_fd(process), POLLIN, 0}, {signals, POLLIN, 0}};
    const sbx_report *report;
    while (!(report = sbx_process_step(process)))
        if (poll(watched, 2, -1) > 0 && watched[1].revents)
            forward(process, signals);
    say_notes(report);
    return sbx_report_exit_code(report);
}

/* A container's first process is often `sleep` or a server, and would collect zombies. */
static bool orphans_are_reaped(void)
{
    static const ino_t first_pid_namespace = 0xeffffffc;
    struct stat own;
    return stat("/proc/self/ns/pid", &own) == 0 && own.st_ino == first_pid_namespace;
}

static int run(const sbx_policy *policy, char **argv)
{
    sbx_error *error = NULL;
    if (!*argv && !sbx_policy_get(policy, "image"))
        return complain("there is no command to run (try: sbx-run echo hello, or sbx-run --help)");
    sbx_command *command = sbx_command_new((const char *const *)argv);
    if (!command)
        return complain("out of memory");
    sbx_process *process = sbx_spawn(policy, command, &error);
    sbx_command_free(command);
    if (!process)
        return give_up(error);
    /* Until now a signal simply ended us, and the sandbox with us. */
    int status = supervise(process, catch_signals());
    /* Nothing inside runs any more, and the keeper takes the rest down by itself. */
    if (orphans_are_reaped())
        _Exit(status);
    sbx_process_free(process);
    return status;
}

static int dispatch(sbx_policy *policy, int argc, char **argv)
{
    sbx_error *error = NULL;
    bool print_policy = false;
    int index = 1;
    for (int taken = 1; taken > 0 && index < argc;) {
        if (strcmp(argv[index], "--help") == 0 || (argc == 2 && strcmp(argv[index], "-h") == 0))
            return print(usage, sbx_policy_help(), more_usage);
        if (strcmp(argv[index], "--version") == 0)
            return print("sbx-run ", strdup(sbx_version()), "\n");
        if (strcmp(argv[index], "--print-policy") == 0)
            print_policy = ++index;
        else if ((taken = sbx_policy_parse_argument(policy, argc, argv, &index, &error)) < 0)
            return give_up(error);
    }
    return print_policy ? print("", sbx_policy_to_json(policy), "\n") : run(policy, argv + index);
}

int main(int argc, char **argv)
{
    sbx_policy *policy = sbx_policy_new();
    int status = policy && argc > 0 ? dispatch(policy, argc, argv) : complain("out of memory");
    sbx_policy_free(policy);
    return status;
}
