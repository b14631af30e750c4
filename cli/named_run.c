/* Holds a live sandbox for sbx-run: in the foreground, or in a process that leaves its caller. */
#include "named_run.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/proc.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/base/user.h"
#include "common/base/watch.h"
#include "supervise.h"

#include <sys/signalfd.h>
#include <sys/wait.h>

struct holder {
    const sbx_policy *policy;
    sbx_live *live;
    int starter;        /* A pipe to the process that waits until it has detached, or -1. */
    bool is_for_shell;  /* It then prints nothing but failures, and --timeout is for each script. */
    bool tells_changes; /* The user has not named the changes folder. */
    int owner;          /* A pidfd whose end is the sandbox's, or -1. */
};

static bool is_on(const sbx_policy *policy, const char *option)
{
    return equal(sbx_policy_get(policy, option), "true");
}

bool is_named_run(const sbx_policy *policy)
{
    return sbx_policy_get(policy, "name") || is_on(policy, "detach") || is_on(policy, "ask");
}

static int complain_of_errno(const char *what)
{
    fprintf(stderr, "sbx-run: cannot %s: %s\n", what, strerror(errno));
    return SBX_STATUS_FAILED;
}

static int complain_of(sbx_error *error)
{
    fprintf(stderr, "sbx-run: %s\n", sbx_error_message(error));
    sbx_error_free(error);
    return SBX_STATUS_FAILED;
}

/* The child writes a byte when the sandbox runs. Otherwise it has said why not, and exits. */
static int wait_for_start(pid_t child, int from_child)
{
    char byte;
    int status;
    if (TEMP_FAILURE_RETRY(read(from_child, &byte, 1)) == 1)
        return 0;
    if (waitpid(child, &status, 0) < 0)
        return complain_of_errno("learn why the sandbox did not start");
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    fputs("sbx-run: the sandbox was killed as it started\n", stderr);
    return SBX_STATUS_FAILED;
}

/* Returns only in the child, or if there is none. */
static int leave_caller(struct holder *holder)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child < 0)
        return -1;
    if (child > 0) {
        close(ends[1]);
        _Exit(wait_for_start(child, ends[0]));
    }
    close(ends[0]);
    holder->starter = ends[1];
    return setsid() < 0 ? -1 : 0;
}

/* Whoever reads the name waits for the end of the output too. */
static int release_caller(struct holder *holder)
{
    const char *changes = sbx_pool_changes(sbx_live_pool(holder->live));
    signal(SIGPIPE, SIG_IGN);
    if (changes && holder->tells_changes)
        fprintf(stderr, "sbx-run: changes to the workspace are kept in %s\n", changes);
    if (!holder->is_for_shell && dprintf(STDOUT_FILENO, "%s\n", sbx_live_name(holder->live)) < 0)
        return -1;
    cleanup_fd int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0)
        return -1;
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (dup2(null, stream) < 0)
            return -1;
    if (write(holder->starter, "", 1) < 0)
        return -1;
    fd_close(&holder->starter);
    return 0;
}

static int catch_stop_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGHUP);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

static uint64_t end_of_life(const struct holder *holder)
{
    const char *text = sbx_policy_get(holder->policy, "timeout");
    uint64_t timeout = 0;
    if (text && !holder->is_for_shell)
        (void)sbx_parse_duration(text, &timeout, NULL);
    if (!timeout)
        return NEVER;
    return clock_now() + timeout;
}

static void serve_until_stopped(const struct holder *holder)
{
    struct watch watch = {0};
    cleanup_fd int signals = catch_stop_signals();
    uint64_t deadline = end_of_life(holder);
    while (sbx_live_step(holder->live) && clock_now() < deadline) {
        watch_reset(&watch);
        watch_add(&watch, sbx_live_fd(holder->live), POLLIN);
        watch_add(&watch, signals, POLLIN);
        watch_add(&watch, holder->owner, POLLIN);
        watch_until(&watch, deadline);
        if (watch_wait(&watch) < 0)
            break;
        if (watch_got(&watch, signals) || watch_got(&watch, holder->owner))
            break;
    }
    buf_free(&watch.entries);
}

static int hold_without_command(struct holder *holder)
{
    sbx_error *error = NULL;
    int status = 0;
    holder->live = sbx_live_start(holder->policy, NULL, NULL, &error);
    /* Two first calls of sbx-sh may come at once, and then both use the sandbox of one. */
    if (!holder->live && holder->is_for_shell && sbx_error_code(error) == EEXIST) {
        sbx_error_free(error);
        return 0;
    }
    if (!holder->live)
        return complain_of(error);
    if (release_caller(holder) < 0)
        status = complain_of_errno("detach");
    else
        serve_until_stopped(holder);
    sbx_live_close(holder->live);
    return status;
}

/* As in Docker, -i or -t keeps the input of a detached command open, so that a shell stays. */
static void cut_off_streams(const sbx_policy *policy, sbx_command *command)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        sbx_command_set_stream(command, stream, -1);
    if (is_on(policy, "interactive") || is_on(policy, "tty"))
        sbx_command_set_input(command, "", 0, true);
}

static bool failed_to_start(sbx_process *process)
{
    const sbx_report *report = sbx_process_step(process);
    if (!report)
        return false;
    sbx_outcome outcome = sbx_report_outcome(report);
    return outcome == SBX_SETUP_FAILED || outcome == SBX_EXEC_FAILED;
}

static int follow(struct holder *holder, sbx_process *process)
{
    const char *wanted = sbx_policy_get(holder->policy, "name");
    if (wanted && !equal(wanted, sbx_live_name(holder->live)))
        fprintf(stderr, "sbx-run: for sbx-ctl, this sandbox is named %s\n",
                sbx_live_name(holder->live));
    if (holder->starter >= 0 && !failed_to_start(process) && release_caller(holder) < 0)
        return complain_of_errno("detach");
    return supervise("sbx-run", process, holder->live);
}

static int hold_with_command(struct holder *holder, char **argv)
{
    sbx_error *error = NULL;
    sbx_process *process = NULL;
    sbx_command *command = sbx_command_new((const char *const *)argv);
    if (!command)
        return complain_of_errno("make the command");
    if (holder->starter >= 0)
        cut_off_streams(holder->policy, command);
    holder->live = sbx_live_start(holder->policy, command, &process, &error);
    sbx_command_free(command);
    if (!holder->live)
        return complain_of(error);
    int status = follow(holder, process);
    sbx_process_free(process);
    sbx_live_close(holder->live);
    return status;
}

static int hold(struct holder *holder, char **argv)
{
    if (is_on(holder->policy, "detach") && leave_caller(holder) < 0)
        return complain_of_errno("detach");
    const sbx_policy *policy = holder->policy;
    bool has_own_command = sbx_policy_get(policy, "image") || sbx_policy_get(policy, "agent");
    if (*argv || (has_own_command && !holder->is_for_shell))
        return hold_with_command(holder, argv);
    return hold_without_command(holder);
}

int run_named(const sbx_policy *policy, char **argv)
{
    struct holder holder = {.policy = policy, .starter = -1, .owner = -1};
    holder.tells_changes = !sbx_policy_get(policy, "changes");
    if (fill_closed_streams() < 0)
        return complain_of_errno("open /dev/null");
    return hold(&holder, argv);
}

static const char *shells_folder(void)
{
    return text_or(getenv("SBX_WORKSPACE"), ".");
}

/* A policy file cannot name "the current directory", so that is the workspace unless it names one.
 */
static int set_shell_defaults(sbx_policy *policy, sbx_error **error)
{
    if (!sbx_policy_get(policy, "policy") && sbx_policy_set(policy, "preset", "build", error) < 0)
        return -1;
    if (!sbx_policy_get(policy, "workspace") &&
        sbx_policy_set(policy, "workspace", shells_folder(), error) < 0)
        return -1;
    return sbx_policy_set(policy, "detach", "true", error);
}

/* A session that is started again, by the same name and in the same workspace, finds its work. */
static int set_sessions_changes(sbx_policy *policy, sbx_error **error)
{
    cleanup_arena struct arena arena = {0};
    const char *given = sbx_policy_get(policy, "workspace");
    const char *name = sbx_policy_get(policy, "name");
    if (!name || !ends_with(given, ":cow") || sbx_policy_get(policy, "changes"))
        return 0;
    const char *workspace =
        path_real_so_far(&arena, arena_slice(&arena, given, strlen(given) - strlen(":cow")));
    const char *state = user_folder(&arena, USER_STATE);
    if (!state && !arena.failed)
        return 0;
    const char *changes = arena_printf(&arena, "%s/changes/%.100s-%s-%016jx", text_or(state, ""),
                                       path_name(workspace), name, (uintmax_t)text_hash(workspace));
    if (arena.failed)
        return fail_memory(error);
    return sbx_policy_set(policy, "changes", changes, error);
}

static bool stands_at_or_above_home(void)
{
    cleanup_arena struct arena arena = {0};
    const char *here = path_real(&arena, shells_folder());
    const char *home = path_real_so_far(&arena, text_or(user_home(&arena), "/"));
    return here && path_within(home, here);
}

int run_for_shell(sbx_policy *policy, const char *owner)
{
    struct holder holder = {.policy = policy, .starter = -1, .is_for_shell = true, .owner = -1};
    sbx_error *error = NULL;
    uint64_t pid;
    if (!owner || !parse_count(owner, INT_MAX, &pid)) {
        fputs("sbx-run: --for-shell needs the id of a process, or 0\n", stderr);
        return SBX_STATUS_FAILED;
    }
    if (fill_closed_streams() < 0)
        return complain_of_errno("open /dev/null");
    if (!sbx_policy_get(policy, "workspace") && stands_at_or_above_home()) {
        fputs("sbx-run: this directory holds all of your home, so sbx-sh does not make it the "
              "workspace (start in a project, or name a workspace in SBX_POLICY)\n",
              stderr);
        return SBX_STATUS_FAILED;
    }
    if (set_shell_defaults(policy, &error) < 0)
        return complain_of(error);
    holder.tells_changes = !sbx_policy_get(policy, "changes");
    if (!pid && set_sessions_changes(policy, &error) < 0)
        return complain_of(error);
    if (pid)
        holder.owner = process_open((pid_t)pid);
    if (pid && holder.owner < 0)
        return complain_of_errno("watch the program that called sbx-sh");
    return hold(&holder, (char *[]){NULL});
}
