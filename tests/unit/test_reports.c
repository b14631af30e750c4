/* What a report says of each way in which a command can end. */
#include "running.h"

#include "common/base/clock.h"
#include "config.h"

#include <signal.h>

TEST(the_version_is_the_projects)
{
    ck_assert_str_eq(sbx_version(), SBX_BUILD_VERSION);
}

TEST(each_outcome_has_the_name_that_the_json_report_uses)
{
    ck_assert_str_eq(sbx_outcome_name(SBX_EXITED), "exited");
    ck_assert_str_eq(sbx_outcome_name(SBX_SIGNALED), "signaled");
    ck_assert_str_eq(sbx_outcome_name(SBX_TIMEOUT), "timeout");
    ck_assert_str_eq(sbx_outcome_name(SBX_OOM), "oom");
    ck_assert_str_eq(sbx_outcome_name(SBX_VIOLATION), "violation");
    ck_assert_str_eq(sbx_outcome_name(SBX_CANCELLED), "cancelled");
    ck_assert_str_eq(sbx_outcome_name(SBX_SETUP_FAILED), "setup_failed");
    ck_assert_str_eq(sbx_outcome_name(SBX_EXEC_FAILED), "exec_failed");
    ck_assert_str_eq(sbx_outcome_name((sbx_outcome)(SBX_EXEC_FAILED + 1)), "unknown");
}

TEST(a_plain_exit_has_no_signal_limit_message_or_note)
{
    scoped_process process = run_with(NULL, "exit 3");
    const sbx_report *report = sbx_process_wait(process);
    ck_assert_int_eq(sbx_report_outcome(report), SBX_EXITED);
    ck_assert_int_eq(sbx_report_exit_code(report), 3);
    ck_assert_int_eq(sbx_report_signal(report), 0);
    ck_assert_uint_eq(sbx_report_limits_hit(report), 0);
    ck_assert_ptr_null(sbx_report_message(report));
    ck_assert_ptr_null(sbx_report_note(report, 0));
}

TEST(a_report_tells_a_signal_from_the_same_exit_status)
{
    scoped_process killed = run_with(NULL, "kill -TERM $$");
    scoped_process exited = run_with(NULL, "exit 143");
    expect_ending(killed, 128 + SIGTERM, "");
    expect_ending(exited, 128 + SIGTERM, "");
    ck_assert_int_eq(sbx_report_outcome(sbx_process_wait(killed)), SBX_SIGNALED);
    ck_assert_int_eq(sbx_report_signal(sbx_process_wait(killed)), SIGTERM);
    ck_assert_int_eq(sbx_report_signal(sbx_process_wait(exited)), 0);
}

TEST(wall_time_is_in_microseconds_and_sleep_takes_no_cpu_time)
{
    uint64_t start = clock_now();
    scoped_process process = run_with(NULL, "exec sleep 0.2");
    const sbx_report *report = sbx_process_wait(process);
    ck_assert_uint_ge(sbx_report_wall_time(report), 200 * MILLISECOND);
    ck_assert_uint_le(sbx_report_wall_time(report), clock_now() - start);
    ck_assert_uint_lt(sbx_report_cpu_time(report), sbx_report_wall_time(report));
}

TEST(a_command_that_uses_up_its_cpu_time_has_hit_that_limit)
{
    scoped_process process = run_with(WORDS("cpu-time", "50ms"),
                                      "i=0; while [ $i -lt 10000000 ]; do i=$((i + 1)); done");
    const sbx_report *report = sbx_process_wait(process);
    ck_assert_int_eq(sbx_report_outcome(report), SBX_TIMEOUT);
    ck_assert_uint_eq(sbx_report_limits_hit(report), SBX_LIMIT_CPU_TIME);
    ck_assert_uint_ge(sbx_report_cpu_time(report), 50 * MILLISECOND);
    expect_contains(sbx_report_message(report), "--cpu-time");
}

TEST(peak_memory_counts_what_the_command_touched)
{
    scoped_process process = run_with(NULL, "exec dd if=/dev/zero of=/dev/null bs=32M count=1");
    expect_ending(process, 0, "");
    uint64_t peak = sbx_report_peak_memory(sbx_process_wait(process));
    ck_assert_uint_ge(peak, 30 * MIB);
    ck_assert_uint_lt(peak, 512 * MIB);
}

TEST(output_past_the_limit_keeps_both_ends_and_is_a_limit_hit)
{
    size_t size = 0;
    scoped_process process = run_with(NULL, "seq 100000");
    cleanup_free char *text = sbx_process_take_output(process, STDOUT_FILENO, &size);
    ck_assert_uint_le(size, 4096);
    ck_assert(after(text, "1\n2\n"));
    expect_contains(text, " bytes omitted ...]");
    ck_assert(ends_with(text, "99999\n100000\n"));
    ck_assert_uint_eq(sbx_report_limits_hit(sbx_process_wait(process)), SBX_LIMIT_OUTPUT);
}

static void expect_exec_failure(const char *program, int status, const char *message)
{
    scoped_command command = sbx_command_new(WORDS(program));
    scoped_process process = spawn_with(NULL, command);
    const sbx_report *report = sbx_process_wait(process);
    ck_assert_int_eq(sbx_report_outcome(report), SBX_EXEC_FAILED);
    ck_assert_int_eq(sbx_report_exit_code(report), status);
    ck_assert_pstr_eq(sbx_report_message(report), message);
}

TEST(a_program_that_cannot_run_has_its_own_status_and_a_message)
{
    expect_exec_failure("nonesuch", SBX_STATUS_NOT_FOUND, "nonesuch: command not found");
    expect_exec_failure("/etc/passwd", SBX_STATUS_CANNOT_EXECUTE,
                        "cannot execute /etc/passwd: permission denied");
}

TEST(a_note_names_the_option_that_would_have_helped)
{
    scoped_process process = run_with(NULL, "unshare -U true");
    const sbx_report *report = sbx_process_wait(process);
    expect_contains(sbx_report_note(report, 0), "--security-opt");
    ck_assert_ptr_null(sbx_report_note(report, 1));
    ck_assert_ptr_null(sbx_report_note(report, SIZE_MAX));
}

TEST(the_json_report_is_what_the_report_file_holds)
{
    enter_scratch_folder();
    scoped_process process = run_with(WORDS("report", "report.json"), "exit 3");
    cleanup_free char *json = sbx_report_to_json(sbx_process_wait(process));
    expect_contains(json, "\"outcome\":\"exited\",\"exit_code\":3,");
    ck_assert_pstr_eq(after(file_text("report.json"), json), "\n");
}

TEST(the_audit_log_names_a_commands_variables_without_their_values)
{
    enter_scratch_folder();
    scoped_command command = captured_script("echo $TOKEN");
    ck_assert_int_eq(sbx_command_set_env(command, "TOKEN", "a-dummy-secret", NULL), 0);
    scoped_process process = spawn_with(WORDS("audit-log", "log"), command);
    expect_ending(process, 0, "a-dummy-secret\n");
    expect_contains(file_text("log"), "{\"name\":\"TOKEN\",\"from\":\"call\"}");
    ck_assert_ptr_null(strstr(file_text("log"), "a-dummy-secret"));
}
