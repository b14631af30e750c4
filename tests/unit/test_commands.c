/* What a command is given: its directory, its time, its streams and its input. */
#include "running.h"

#include "common/base/clock.h"

TEST(a_command_starts_in_the_directory_that_it_was_given)
{
    scoped_command command = captured_script("pwd");
    sbx_command_set_workdir(command, "/usr/bin");
    scoped_process absolute = spawn_with(WORDS("workdir", "/tmp"), command);
    expect_ending(absolute, 0, "/usr/bin\n");

    sbx_command_set_workdir(command, "lib");
    scoped_process relative = spawn_with(WORDS("workdir", "/usr"), command);
    expect_ending(relative, 0, "/usr/lib\n");
}

TEST(a_missing_directory_is_a_failed_setup_and_nothing_runs)
{
    scoped_command command = captured_script("echo ran");
    sbx_command_set_workdir(command, "/no/such/folder");
    scoped_process process = spawn_with(NULL, command);
    expect_ending(process, SBX_STATUS_FAILED, "");
    const sbx_report *report = sbx_process_wait(process);
    ck_assert_int_eq(sbx_report_outcome(report), SBX_SETUP_FAILED);
    expect_contains(sbx_report_message(report), "/no/such/folder");
}

static void expect_short_timeout(const char *const options[], uint64_t timeout)
{
    scoped_command command = captured_script("exec sleep 60");
    sbx_command_set_timeout(command, timeout);
    scoped_process process = spawn_with(options, command);
    expect_ending(process, SBX_STATUS_TIMEOUT, "");
    const sbx_report *report = sbx_process_wait(process);
    ck_assert_int_eq(sbx_report_outcome(report), SBX_TIMEOUT);
    expect_contains(sbx_report_message(report), "0.05 s");
}

TEST(the_shorter_of_the_commands_and_the_policys_timeouts_holds)
{
    expect_short_timeout(NULL, 50 * MILLISECOND);
    expect_short_timeout(WORDS("timeout", "1h"), 50 * MILLISECOND);
    expect_short_timeout(WORDS("timeout", "50ms"), UINT64_MAX);
    expect_short_timeout(WORDS("timeout", "50ms"), 0);
}

TEST(streams_come_from_the_given_descriptors_and_the_rest_is_captured)
{
    enter_scratch_folder();
    put_file("in", "given\n");
    cleanup_fd int in = open("in", O_RDONLY | O_CLOEXEC);
    cleanup_fd int errors = open("errors", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    scoped_command command = captured_script("cat; echo complaint >&2");
    sbx_command_set_stream(command, STDIN_FILENO, in);
    sbx_command_set_stream(command, STDERR_FILENO, errors);
    scoped_process process = spawn_with(NULL, command);
    expect_ending(process, 0, "given\n");
    ck_assert_pstr_eq(file_text("errors"), "complaint\n");
}

TEST(a_stream_without_a_descriptor_is_dev_null)
{
    scoped_command command = captured_script("stat -L -c %t:%T /proc/self/fd/2; echo lost >&2");
    sbx_command_set_stream(command, STDERR_FILENO, -1);
    scoped_process process = spawn_with(NULL, command);
    expect_ending(process, 0, "1:3\n");
    cleanup_free char *errors = sbx_process_take_output(process, STDERR_FILENO, NULL);
    ck_assert_str_eq(errors, "");
}

TEST(input_of_more_than_a_pipe_holds_arrives_whole_and_then_ends)
{
    cleanup_free char *zeros = calloc(1, 3 * MIB);
    scoped_command command = captured_script("wc -c");
    sbx_command_set_input(command, "replaced", 8, true);
    sbx_command_set_input(command, zeros, 3 * MIB, false);
    scoped_process process = spawn_with(NULL, command);
    expect_ending(process, 0, "3145728\n");
}

TEST(a_variable_needs_a_name_that_a_shell_can_use)
{
    scoped_error error = NULL;
    scoped_command command = captured_script("echo $_name1");
    for (const char *const *name = WORDS("", "1st", "a=b", "a.b"); *name; name++) {
        ck_assert_int_eq(sbx_command_set_env(command, *name, "x", &error), -1);
        expect_error(error, EINVAL, "use letters, digits and _");
    }
    ck_assert_int_eq(sbx_command_set_env(command, "_name1", "a=b", &error), 0);
    scoped_process process = spawn_with(NULL, command);
    expect_ending(process, 0, "a=b\n");
}

TEST(an_empty_command_needs_an_image_that_has_one)
{
    scoped_error error = NULL;
    scoped_pool pool = pool_with(NULL);
    scoped_command command = sbx_command_new(WORDS(NULL));
    ck_assert_ptr_null(sbx_pool_spawn(pool, command, &error));
    expect_error(error, EINVAL, "there is no command to run");
}

TEST(a_script_may_be_longer_than_an_argument)
{
    cleanup_free char *script = NULL;
    ck_assert_int_gt(asprintf(&script, "echo first; %300000s echo last", ""), 0);
    scoped_process process = run_with(NULL, script);
    expect_ending(process, 0, "first\nlast\n");
}

TEST(merged_output_keeps_its_order)
{
    scoped_command command = captured_script("echo 1; echo 2 >&2; echo 3");
    sbx_command_capture(command, 4096, SBX_CAPTURE_MERGED);
    scoped_process process = spawn_with(NULL, command);
    expect_ending(process, 0, "1\n2\n3\n");
}

TEST(text_output_is_what_a_terminal_would_finally_show)
{
    scoped_command command = captured_script("cat");
    const char *raw = "\033[31mred\033[0m\n10%\r100%\n\033]0;title\aab\bc\nold\033[1Gnew\n\xff\n";
    sbx_command_set_input(command, raw, strlen(raw), false);
    scoped_process as_it_is = spawn_with(NULL, command);
    expect_ending(as_it_is, 0, raw);

    sbx_command_capture(command, 4096, SBX_CAPTURE_TEXT);
    scoped_process as_text = spawn_with(NULL, command);
    expect_ending(as_text, 0, "red\n100%\nac\nnew\n\xef\xbf\xbd\n");
}
