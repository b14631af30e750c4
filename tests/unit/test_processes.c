/* What a caller can do with a command while it runs. */
#include "running.h"

#include <signal.h>

TEST(input_can_be_written_until_it_is_closed)
{
    scoped_error error = NULL;
    scoped_command command = captured_script("cat");
    sbx_command_set_input(command, "one ", 4, true);
    scoped_process process = spawn_with(NULL, command);
    ck_assert_int_eq(sbx_process_write(process, "two ", 4, true, &error), 0);
    ck_assert_int_eq(sbx_process_write(process, "three", 5, false, &error), 0);
    ck_assert_int_eq(sbx_process_write(process, "four", 4, false, &error), -1);
    expect_error(error, EPIPE, "input is closed");
    expect_ending(process, 0, "one two three");
}

TEST(at_most_16_mib_of_input_wait_unread)
{
    scoped_error error = NULL;
    cleanup_free char *zeros = calloc(1, 16 * MIB);
    scoped_command command = captured_script("exec sleep 60");
    sbx_command_set_input(command, "", 0, true);
    scoped_process process = spawn_with(NULL, command);
    ck_assert_int_eq(sbx_process_write(process, zeros, 16 * MIB, true, &error), 0);
    ck_assert_int_eq(sbx_process_write(process, zeros, 2 * MIB, true, &error), -1);
    expect_error(error, ENOBUFS, "not reading its input");
}

TEST(the_last_line_follows_a_running_command_and_takes_no_output)
{
    scoped_command command =
        captured_script("printf 'first\\n10%%\\r50%%'; read go; echo; echo $go");
    sbx_command_capture(command, 4096, SBX_CAPTURE_TEXT);
    sbx_command_set_input(command, "", 0, true);
    scoped_process process = spawn_with(NULL, command);
    ck_assert_str_eq(sbx_process_last_line(process), "");
    while (!equal(sbx_process_last_line(process), "50%"))
        step_running(process);
    ck_assert_int_eq(sbx_process_write(process, "done\n", 5, false, NULL), 0);
    expect_ending(process, 0, "first\n50%\ndone\n");
    ck_assert_str_eq(sbx_process_last_line(process), "done");
}

TEST(output_is_taken_once_and_may_hold_a_nul)
{
    size_t size = 0;
    scoped_process process = run_with(NULL, "printf 'a\\0b'");
    cleanup_free char *first = sbx_process_take_output(process, STDOUT_FILENO, &size);
    ck_assert_uint_eq(size, 3);
    ck_assert_mem_eq(first, "a\0b", 4);
    cleanup_free char *second = sbx_process_take_output(process, STDOUT_FILENO, &size);
    ck_assert_uint_eq(size, 0);
    ck_assert_str_eq(second, "");
}

TEST(a_followed_violation_arrives_once_and_before_the_end)
{
    scoped_command command = captured_script("unshare -U true; read go; echo $go");
    sbx_command_set_input(command, "", 0, true);
    sbx_command_follow_violations(command);
    scoped_process process = spawn_with(NULL, command);
    cleanup_free char *violations = NULL;
    while (!violations) {
        step_running(process);
        violations = sbx_process_take_violations(process);
    }
    ck_assert_int_eq(violations[0], '[');
    expect_contains(violations, "\"syscall\":\"sys_unshare\"");
    ck_assert_ptr_null(sbx_process_take_violations(process));
    ck_assert_int_eq(sbx_process_write(process, "done\n", 5, false, NULL), 0);
    expect_ending(process, 0, "done\n");
}

TEST(a_violation_that_is_not_followed_is_only_in_the_report)
{
    scoped_process process = run_with(NULL, "unshare -U true");
    cleanup_free char *json = sbx_report_to_json(sbx_process_wait(process));
    expect_contains(json, "\"syscall\":\"sys_unshare\"");
    ck_assert_ptr_null(sbx_process_take_violations(process));
}

TEST(an_ended_command_keeps_its_report_whatever_is_sent_to_it)
{
    scoped_error error = NULL;
    scoped_process process = run_with(NULL, "exit 7");
    ck_assert_int_eq(sbx_process_signal(process, 0, &error), -1);
    expect_error(error, EINVAL, "there is no signal 0");
    ck_assert_int_eq(sbx_process_signal(process, SIGKILL, &error), 0);
    sbx_process_cancel(process);
    expect_ending(process, 7, "");
}

TEST(each_function_that_frees_accepts_null)
{
    errno = 0;
    sbx_error_free(NULL);
    sbx_policy_free(NULL);
    sbx_command_free(NULL);
    sbx_process_free(NULL);
    sbx_pool_free(NULL);
    sbx_session_close(NULL);
    ck_assert_int_eq(errno, 0);
}
