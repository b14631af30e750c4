/* What a session keeps from one command to the next. */
#include "running.h"

#include "common/base/clock.h"

static sbx_session *session_with(const char *const options[])
{
    sbx_error *error = NULL;
    scoped_pool pool = pool_with(options);
    sbx_session *session = sbx_session_open(pool, &error);
    expect(session, "%s", sbx_error_message(error));
    return session;
}

static void expect_script(sbx_session *session, const char *script, const char *output)
{
    scoped_command command = captured_script(script);
    scoped_process process = sbx_session_spawn(session, command, NULL);
    expect_ending(process, 0, output);
}

TEST(a_session_keeps_its_files_its_directory_and_its_exports)
{
    scoped_session session = session_with(WORDS("env", "DROPPED=1"));
    expect_script(session, "cd /tmp; echo kept > file; export NAME=\"it's\"; unset DROPPED", "");
    expect_script(session, "pwd; cat file; echo $NAME ${DROPPED-unset}",
                  "/tmp\nkept\nit's unset\n");

    scoped_session other = session_with(WORDS("env", "DROPPED=1"));
    expect_script(other, "ls /tmp; echo ${NAME-unset} $DROPPED", "unset 1\n");
}

TEST(a_variable_of_one_script_does_not_reach_the_next)
{
    scoped_session session = session_with(WORDS("env", "NAME=planned"));
    scoped_command command = captured_script("echo $NAME");
    ck_assert_int_eq(sbx_command_set_env(command, "NAME", "once", NULL), 0);
    scoped_process process = sbx_session_spawn(session, command, NULL);
    expect_ending(process, 0, "once\n");
    expect_script(session, "echo $NAME", "planned\n");
}

TEST(a_script_whose_input_stays_open_leaves_the_state_alone)
{
    scoped_session session = session_with(WORDS("workdir", "/usr"));
    scoped_command command = captured_script("cd /tmp; pwd");
    sbx_command_set_input(command, "", 0, true);
    scoped_process process = sbx_session_spawn(session, command, NULL);
    expect_ending(process, 0, "/tmp\n");
    expect_script(session, "pwd", "/usr\n");
}

TEST(a_timeout_ends_one_command_and_not_its_session)
{
    scoped_session session = session_with(NULL);
    expect_script(session, "cd /tmp", "");
    scoped_command command = captured_script("cd /usr; sleep 60");
    sbx_command_set_timeout(command, 50 * MILLISECOND);
    scoped_process process = sbx_session_spawn(session, command, NULL);
    expect_ending(process, SBX_STATUS_TIMEOUT, "");
    ck_assert(has_note(sbx_process_wait(process), "is not kept"));
    expect_script(session, "pwd", "/tmp\n");
}

TEST(a_script_is_refused_while_the_sessions_directory_is_gone)
{
    scoped_session session = session_with(NULL);
    expect_script(session, "mkdir /tmp/gone; cd /tmp/gone; rmdir /tmp/gone", "");
    scoped_command command = captured_script("pwd");
    scoped_process refused = sbx_session_spawn(session, command, NULL);
    expect_ending(refused, SBX_STATUS_FAILED, "");
    ck_assert(has_note(sbx_process_wait(refused), "the session stays in its directory"));

    sbx_command_set_workdir(command, "/usr");
    scoped_process moved = sbx_session_spawn(session, command, NULL);
    expect_ending(moved, 0, "/usr\n");
}

TEST(a_session_runs_nothing_once_the_host_has_replaced_its_workspace)
{
    scoped_error error = NULL;
    enter_scratch_folder();
    ck_assert_int_eq(mkdir("project", 0755), 0);
    scoped_session session = session_with(WORDS("workspace", "project:ro"));
    expect_script(session, "echo ran", "ran\n");
    ck_assert_int_eq(rename("project", "moved"), 0);
    scoped_command command = captured_script("echo ran");
    ck_assert_ptr_null(sbx_session_spawn(session, command, &error));
    expect_error(error, ESTALE, "open a new session");
}

TEST(opening_a_session_fails_with_the_reason)
{
    scoped_error error = NULL;
    enter_scratch_folder();
    ck_assert_int_eq(mkdir("removed", 0755), 0);
    scoped_pool pool = pool_with(WORDS("volume", "./removed:/data:ro"));
    ck_assert_int_eq(rmdir("removed"), 0);
    ck_assert_ptr_null(sbx_session_open(pool, &error));
    expect_error(error, ENOENT, "/removed");
}
