/* Holding a live sandbox, and reaching one by its name. */
#include "running.h"

#include <poll.h>
#include <pthread.h>

static sbx_policy *policy_with(const char *const options[])
{
    sbx_policy *policy = sbx_policy_new();
    for (size_t i = 0; options[i]; i += 2)
        ck_assert_int_eq(sbx_policy_set(policy, options[i], options[i + 1], NULL), 0);
    return policy;
}

static void await(const sbx_live *live)
{
    ck_assert_int_eq(poll(&(struct pollfd){.fd = sbx_live_fd(live), .events = POLLIN}, 1, 60000),
                     1);
}

static void *serve_until_stopped(void *live)
{
    while (sbx_live_step(live))
        await(live);
    sbx_live_close(live);
    return NULL;
}

static void expect_attached(const char *name, const char *script, int status, const char *output)
{
    scoped_command command = captured_script(script);
    scoped_process process = sbx_attach(name, command, 0, NULL);
    expect_ending(process, status, output);
}

TEST(a_program_attaches_to_a_live_sandbox_widens_it_and_stops_it)
{
    scoped_error error = NULL;
    pthread_t holder;
    sbx_policy *policy = policy_with(WORDS("runtime", "native"));
    sbx_live *live = sbx_live_start(policy, NULL, NULL, &error);
    sbx_policy_free(policy);
    expect(live, "%s", sbx_error_message(error));
    cleanup_free char *name = strdup(sbx_live_name(live));
    ck_assert_int_eq(pthread_create(&holder, NULL, serve_until_stopped, live), 0);

    expect_attached(name, "echo kept > /tmp/file; cd /tmp; exit 3", 3, "");
    expect_attached(name, "cat file", 0, "kept\n");
    cleanup_free char *table = sbx_live_list(0, NULL);
    expect_contains(table, name);

    scoped_command reader = captured_script("cat; exec sleep 99");
    sbx_command_set_input(reader, "given", 5, false);
    scoped_process process = sbx_attach(name, reader, 0, NULL);
    sbx_process_cancel(process);
    const sbx_report *report = sbx_process_wait(process);
    ck_assert_int_eq(sbx_report_outcome(report), SBX_CANCELLED);
    cleanup_free char *json = sbx_report_to_json(report);
    expect_contains(json, "\"sandbox_tier\":\"native\"");

    scoped_command sized = captured_script("stty size");
    sbx_command_set_terminal(sized);
    scoped_process on_terminal = sbx_attach(name, sized, 0, NULL);
    sbx_process_wait(on_terminal);
    cleanup_free char *size = sbx_process_take_output(on_terminal, 1, NULL);
    expect_contains(size, "50 200");

    scoped_command file = sbx_command_new_read_file("/bin/true");
    ck_assert_ptr_null(sbx_attach(name, file, 0, &error));
    expect_error(error, ENOTSUP, "file command");

    sbx_policy *granted = policy_with(WORDS("allow-host", "a.test"));
    cleanup_free char *said = sbx_allow(name, granted, 0, NULL);
    sbx_policy_free(granted);
    expect_contains(said, "Allowed --allow-host a.test");
    sbx_policy *lower = policy_with(WORDS("timeout", "0.1"));
    ck_assert_ptr_null(sbx_allow(name, lower, 0, &error));
    sbx_policy_free(lower);
    expect_error(error, EINVAL, "which is lower");
    expect_attached(name, "sleep 0.2", 0, "");
    ck_assert_int_eq(sbx_deny(name, "https://example.org", &error), -1);
    expect_error(error, EINVAL, "not a URL");

    ck_assert_int_eq(sbx_stop(name, NULL), 0);
    pthread_join(holder, NULL);
    ck_assert_ptr_null(sbx_attach(name, reader, 0, &error));
    expect_error(error, ESRCH, name);
}

TEST(a_named_run_ends_with_its_command)
{
    sbx_policy *policy = policy_with(WORDS("name", "label"));
    scoped_command command = captured_script("echo ran");
    scoped_process process = NULL;
    sbx_live *live = sbx_live_start(policy, command, &process, NULL);
    sbx_policy_free(policy);
    expect_ending(process, 0, "ran\n");
    sbx_live_close(live);
}

/* The answer is no, so nothing is ever sent to the address. */
TEST(a_server_hears_a_commands_question_and_answers_it)
{
    scoped_error error = NULL;
    sbx_policy *policy = policy_with(WORDS("ask", "true"));
    ck_assert_ptr_null(sbx_pool_new(policy, &error));
    expect_error(error, EINVAL, "sbx_live_serve");
    sbx_live *live = sbx_live_serve(policy, 0, NULL);
    sbx_policy_free(policy);
    ck_assert_str_eq(sbx_policy_get(sbx_live_policy(live), "ask"), "true");

    scoped_command command = sbx_command_new(WORDS("bash", "-c", ": > /dev/tcp/asked.test/81"));
    sbx_command_capture(command, 4096, 0);
    scoped_process process = sbx_pool_spawn(sbx_live_pool(live), command, NULL);
    const char *text;
    while (!sbx_live_question(live, 0, process, &text)) {
        await(live);
        ck_assert(sbx_live_step(live));
    }
    expect_contains(text, "asked.test:81");
    uint64_t question = sbx_live_question(live, 0, NULL, NULL);
    ck_assert_uint_eq(sbx_live_question(live, question, NULL, NULL), 0);
    ck_assert_int_eq(sbx_live_answer(live, question, false, NULL), 0);
    ck_assert(has_note(sbx_process_wait(process), "refused asked.test port 81"));
    sbx_live_close(live);
}
