/* The public API against the real kernel, linked as a caller would link it. */
#include "unit.h"

#include <poll.h>
#include <pthread.h>
#include <sandbox/sandbox.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* As inside a sandbox. Meson counts status 77 as skipped. */
__attribute__((constructor)) static void skip_without_namespaces(void)
{
    int status = 0;
    pid_t child = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0);
    if (child == 0)
        syscall(SYS_exit_group, 0);
    if (child < 0 || waitpid(child, &status, 0) != child) {
        fputs("skipped: user namespaces are denied here\n", stderr);
        _exit(77);
    }
}

static sbx_process *start(sbx_pool *pool, const char *script)
{
    sbx_error *error = NULL;
    sbx_policy *policy = sbx_policy_new();
    sbx_command *command = sbx_command_new_script("/bin/sh", script);
    sbx_command_capture(command, 4096, 0);
    sbx_process *process =
        pool ? sbx_pool_spawn(pool, command, &error) : sbx_spawn(policy, command, &error);
    expect(process, "%s", sbx_error_message(error));
    sbx_command_free(command);
    sbx_policy_free(policy);
    return process;
}

static void finish(sbx_process *process, int status, const char *output)
{
    int got = sbx_report_exit_code(sbx_process_wait(process));
    cleanup_free char *text = sbx_process_take_output(process, 1, NULL);
    expect(got == status && equal(text, output), "%d %s", got, text);
    sbx_process_free(process);
}

static int lowest_free_fd(void)
{
    cleanup_fd int fd = open("/dev/null", O_RDONLY);
    return fd;
}

TEST(one_descriptor_tells_of_the_end_and_nothing_is_left)
{
    int before = lowest_free_fd();
    sbx_process *process = start(NULL, "echo out; echo err >&2; exit 3");
    while (!sbx_process_step(process))
        ck_assert_int_eq(poll(&(struct pollfd){sbx_process_fd(process), POLLIN, 0}, 1, 60000), 1);
    cleanup_free char *errors = sbx_process_take_output(process, 2, NULL);
    ck_assert_str_eq(errors, "err\n");
    finish(process, 3, "out\n");
    ck_assert(lowest_free_fd() == before && wait(NULL) < 0);
}

TEST(a_command_can_be_signalled_and_cancelled)
{
    sbx_process *signalled = start(NULL, "exec sleep 60"), *cancelled = start(NULL, "sleep 60");
    ck_assert_int_eq(sbx_process_signal(signalled, SIGTERM, NULL), 0);
    sbx_process_cancel(cancelled);
    ck_assert_int_eq(sbx_report_outcome(sbx_process_wait(cancelled)), SBX_CANCELLED);
    finish(signalled, 128 + SIGTERM, "");
    finish(cancelled, 128 + SIGKILL, "");
}

TEST(the_callers_signal_settings_neither_matter_nor_change)
{
    sigset_t all;
    struct sigaction present;
    sigfillset(&all);
    signal(SIGCHLD, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    sigprocmask(SIG_BLOCK, &all, NULL);
    finish(start(NULL, "exec grep -E 'SigBlk|SigIgn' /proc/self/status"), 0,
           "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");
    ck_assert(sigaction(SIGCHLD, NULL, &present) == 0 && present.sa_handler == SIG_IGN);
}

static void *run_several(void *pool)
{
    for (int i = 0; i < 10; i++) {
        ck_assert(sbx_pool_fill(pool, 2, NULL) >= 2);
        finish(start(i % 2 ? pool : NULL, "echo x"), 0, "x\n");
    }
    return start(pool, "sleep 0.3; echo survived");
}

TEST(many_threads_share_a_pool_and_sandboxes_outlive_them)
{
    pthread_t threads[8];
    void *processes[8];
    sbx_policy *policy = sbx_policy_new();
    sbx_pool *pool = sbx_pool_new(policy, NULL);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_create(&threads[i], NULL, run_several, pool);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], &processes[i]);
    sbx_pool_free(pool);
    sbx_policy_free(policy);
    for (size_t i = 0; i < COUNT(threads); i++)
        finish(processes[i], 0, "survived\n");
}

TEST(errors_are_values)
{
    sbx_error *error = NULL;
    sbx_policy *policy = sbx_policy_new();
    sbx_command *command = sbx_command_new(WORDS("true"));
    ck_assert_int_eq(sbx_policy_set(policy, "volume", "/no/such/folder:/data", &error), 0);
    ck_assert(!sbx_run(policy, command, &error) && sbx_error_code(error) == ENOENT);
    ck_assert_str_eq(sbx_error_message(error),
                     "cannot mount /no/such/folder: no such file or directory (check --volume)");
    ck_assert(!sbx_run(policy, command, NULL));
    sbx_error_free(error);
    sbx_command_free(command);
    sbx_policy_free(policy);
}

static sbx_pool *default_pool(void)
{
    sbx_policy *policy = sbx_policy_new();
    sbx_pool *pool = sbx_pool_new(policy, NULL);
    sbx_policy_free(policy);
    ck_assert(pool);
    return pool;
}

/* Steps only when the descriptor says so, as an event loop would. */
static sbx_session_state leave_state(sbx_session *session, sbx_session_state present)
{
    sbx_session_state state;
    while ((state = sbx_session_step(session)) == present)
        ck_assert_int_eq(poll(&(struct pollfd){sbx_session_fd(session), POLLIN, 0}, 1, 60000), 1);
    return state;
}

TEST(a_session_opens_and_closes_by_its_descriptor)
{
    int before = lowest_free_fd();
    sbx_pool *pool = default_pool();
    sbx_session *session = sbx_session_start(pool, NULL);
    sbx_pool_free(pool);
    sbx_error *error = NULL;
    sbx_command *command = sbx_command_new(WORDS("sleep", "60"));
    ck_assert(!sbx_session_spawn(session, command, &error) && sbx_error_code(error) == EAGAIN);
    ck_assert_int_eq(leave_state(session, SBX_SESSION_OPENING), SBX_SESSION_OPEN);
    ck_assert_int_eq(poll(&(struct pollfd){sbx_session_fd(session), POLLIN, 0}, 1, 0), 0);

    sbx_process *process = sbx_session_spawn(session, command, &error);
    ck_assert(process && sbx_session_alive(session));
    sbx_session_end(session);
    ck_assert_int_eq(leave_state(session, SBX_SESSION_CLOSING), SBX_SESSION_CLOSED);
    ck_assert(!sbx_session_alive(session) && !sbx_session_failure(session));
    ck_assert(!sbx_session_spawn(session, command, &error) && sbx_error_code(error) == EPIPE);
    sbx_session_close(session);
    ck_assert_int_eq(sbx_report_outcome(sbx_process_wait(process)), SBX_CANCELLED);
    sbx_process_free(process);
    sbx_command_free(command);
    sbx_error_free(error);
    ck_assert(lowest_free_fd() == before && wait(NULL) < 0);
}

TEST(a_session_can_be_ended_or_closed_while_it_opens)
{
    int before = lowest_free_fd();
    sbx_pool *pool = default_pool();
    sbx_session *ended = sbx_session_start(pool, NULL);
    sbx_session_close(sbx_session_start(pool, NULL));
    sbx_session_end(ended);
    ck_assert_int_eq(leave_state(ended, SBX_SESSION_CLOSING), SBX_SESSION_CLOSED);
    sbx_session_close(ended);
    sbx_pool_free(pool);
    ck_assert(lowest_free_fd() == before && wait(NULL) < 0);
}

TEST(a_session_that_cannot_open_says_why)
{
    char folder[] = "/tmp/test-volume-XXXXXX", volume[64];
    sbx_policy *policy = sbx_policy_new();
    ck_assert(mkdtemp(folder));
    snprintf(volume, sizeof volume, "%s:/data:ro", folder);
    ck_assert_int_eq(sbx_policy_set(policy, "volume", volume, NULL), 0);
    sbx_pool *pool = sbx_pool_new(policy, NULL);
    ck_assert(pool && rmdir(folder) == 0);
    sbx_session *session = sbx_session_start(pool, NULL);
    ck_assert_int_ne(leave_state(session, SBX_SESSION_OPENING), SBX_SESSION_OPEN);
    ck_assert_int_eq(leave_state(session, SBX_SESSION_CLOSING), SBX_SESSION_CLOSED);
    ck_assert(strstr(sbx_session_failure(session), folder));
    sbx_session_close(session);
    sbx_pool_free(pool);
    sbx_policy_free(policy);
}

/* The report's pipe is full, so a step that wrote the report itself could never return. */
TEST(a_step_does_not_wait_for_the_reader_of_a_report)
{
    int ends[2];
    char path[32], text[4096] = {0};
    ck_assert_int_eq(pipe2(ends, O_CLOEXEC), 0);
    ck_assert_int_eq(fcntl(ends[1], F_SETPIPE_SZ, sizeof text), sizeof text);
    ck_assert_int_eq(write(ends[1], text, sizeof text), sizeof text);
    snprintf(path, sizeof path, "/dev/fd/%d", ends[1]);
    sbx_policy *policy = sbx_policy_new();
    sbx_command *command = sbx_command_new(WORDS("true"));
    ck_assert_int_eq(sbx_policy_set(policy, "report", path, NULL), 0);
    sbx_process *process = sbx_spawn(policy, command, NULL);
    struct pollfd readable = {sbx_process_fd(process), POLLIN, 0};
    ck_assert_int_eq(poll(&readable, 1, 60000), 1);
    do
        ck_assert(!sbx_process_step(process));
    while (poll(&readable, 1, 100) > 0);

    ck_assert_int_eq(read(ends[0], text, sizeof text), sizeof text);
    ck_assert_int_eq(sbx_report_exit_code(sbx_process_wait(process)), 0);
    ck_assert(read(ends[0], text, sizeof text - 1) > 0 && strstr(text, "\"exited\""));
    sbx_process_free(process);
    sbx_command_free(command);
    sbx_policy_free(policy);
    close(ends[0]);
    close(ends[1]);
}

TEST(a_variable_that_is_set_again_has_its_last_value)
{
    char name[16];
    sbx_policy *policy = sbx_policy_new();
    sbx_command *command = sbx_command_new(WORDS("printenv", "V1", "V10", "V15999", "HOME"));
    for (int i = 0; i < 16000; i++) {
        snprintf(name, sizeof name, "V%d", i);
        ck_assert_int_eq(sbx_command_set_env(command, name, "first", NULL), 0);
    }
    ck_assert_int_eq(sbx_command_set_env(command, "V1", "second", NULL), 0);
    ck_assert_int_eq(sbx_command_set_env(command, "V1", "third", NULL), 0);
    ck_assert_int_eq(sbx_command_set_env(command, "HOME", "/given", NULL), 0);
    sbx_command_capture(command, 4096, 0);
    finish(sbx_spawn(policy, command, NULL), 0, "third\nfirst\nfirst\n/given\n");
    sbx_command_free(command);
    sbx_policy_free(policy);
}
