/* File commands, kept output, and the pools of a server's clients. */
#include "running.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/mman.h>

/* Takes the command over. */
static void expect_file_command(sbx_session *session, sbx_command *given, int status,
                                const char *output)
{
    scoped_command command = given;
    sbx_command_capture(command, 4096, 0);
    scoped_process process = sbx_session_spawn(session, command, NULL);
    expect_ending(process, status, output);
}

TEST(file_commands_write_edit_and_view_a_file)
{
    scoped_pool pool = pool_with(NULL);
    scoped_session session = sbx_session_open(pool, NULL);
    sbx_command *writing = sbx_command_new_write_file("d/f");
    sbx_command_set_input(writing, "a\nb\nc\n", 6, false);
    expect_file_command(session, writing, 0, "");
    expect_file_command(session, sbx_command_new_edit_file("d/f", "b", "new"), 0, "");
    expect_file_command(session, sbx_command_new_edit_file("d/f", "b", "new"), EINVAL, "");
    expect_file_command(session, sbx_command_new_view_file("d/f", 2, 1, 100), 0,
                        "text/plain 2 1 3 whole\nnew\n");
}

TEST(a_file_goes_into_a_session_and_out_again)
{
    scoped_error error = NULL;
    scoped_pool pool = pool_with(NULL);
    scoped_session session = sbx_session_open(pool, NULL);
    cleanup_fd int in = memfd_create("in", MFD_CLOEXEC);
    cleanup_fd int out = memfd_create("out", MFD_CLOEXEC);
    char copy[8];
    ck_assert_int_eq(pwrite(in, "a\0b", 3, 0), 3);
    ck_assert_int_eq(sbx_session_write_file(session, "f", in, NULL), 0);
    ck_assert_int_eq(sbx_session_read_file(session, "f", out, NULL), 0);
    ck_assert_int_eq(pread(out, copy, sizeof copy, 0), 3);
    ck_assert_mem_eq(copy, "a\0b", 3);
    ck_assert_int_eq(sbx_session_read_file(session, "missing", out, &error), -1);
    expect_error(error, ENOENT, "cannot read missing");
}

TEST(output_that_was_cut_can_be_searched)
{
    sbx_output_page page;
    sbx_outputs *outputs = sbx_outputs_new(MIB);
    scoped_command command = captured_script("seq 10000");
    sbx_command_capture(command, 200, SBX_CAPTURE_TEXT);
    sbx_command_keep_output(command, outputs);
    scoped_process process = spawn_with(NULL, command);
    ck_assert_int_eq(sbx_report_exit_code(sbx_process_wait(process)), 0);
    cleanup_free char *shown = sbx_process_take_output(process, STDOUT_FILENO, NULL);
    ck_assert_ptr_null(strstr(shown, "5000"));
    cleanup_free char *found =
        sbx_outputs_read(outputs, sbx_process_output_id(process), "5000", 1, 0, 100, &page, NULL);
    ck_assert_str_eq(found, "5000:5000\n");
    ck_assert_uint_eq(page.lines, 10000);
    sbx_outputs_free(outputs);
}

TEST(a_text_is_awaited_in_the_output)
{
    scoped_command command = captured_script("read word; echo $word; read word");
    sbx_command_set_input(command, "", 0, true);
    scoped_process process = spawn_with(NULL, command);
    ck_assert_int_eq(sbx_process_await_text(process, "ready", NULL), 0);
    ck_assert(!sbx_process_saw_text(process));
    ck_assert_int_eq(sbx_process_write(process, "ready\n", 6, true, NULL), 0);
    while (!sbx_process_saw_text(process))
        step_running(process);
    ck_assert_int_eq(sbx_process_write(process, "\n", 1, false, NULL), 0);
    expect_ending(process, 0, "ready\n");
}

TEST(the_audit_log_names_a_commands_client)
{
    enter_scratch_folder();
    scoped_command command = captured_script(":");
    sbx_command_set_client(command, "someone");
    scoped_process process = spawn_with(WORDS("audit-log", "log"), command);
    expect_ending(process, 0, "");
    expect_contains(file_text("log"), "\"someone\"");
}

static void expect_in_pool(sbx_pool *pool, const char *script, const char *output)
{
    scoped_command command = captured_script(script);
    scoped_process process = sbx_pool_spawn(pool, command, NULL);
    expect_ending(process, 0, output);
}

static sbx_live *serve_with(const char *name, const char *value)
{
    sbx_policy *policy = sbx_policy_new();
    ck_assert_int_eq(sbx_policy_set(policy, name, value, NULL), 0);
    sbx_live *live = sbx_live_serve(policy, 0, NULL);
    sbx_policy_free(policy);
    ck_assert_ptr_nonnull(live);
    return live;
}

TEST(each_pool_of_a_server_keeps_its_own_caches)
{
    sbx_live *live = serve_with("allow-host", "unused.test");
    ck_assert_int_eq(sbx_pool_keep_caches(sbx_live_pool(live), NULL), 1);
    sbx_pool *other = sbx_live_add_pool(live, NULL, NULL, NULL);
    expect_in_pool(sbx_live_pool(live), "touch ~/.cache/pip/kept", "");
    expect_in_pool(sbx_live_pool(live), "ls ~/.cache/pip", "kept\n");
    expect_in_pool(other, "ls ~/.cache/pip", "");
    sbx_live_remove_pool(live, other);
    sbx_live_close(live);
}

static struct sockaddr_in free_address(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    cleanup_fd int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(bind(fd, (struct sockaddr *)&address, size), 0);
    ck_assert_int_eq(getsockname(fd, (struct sockaddr *)&address, &size), 0);
    return address;
}

/* Returns the socket, or -1. */
static int connect_to(const struct sockaddr_in *address)
{
    cleanup_fd int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(fd, (const struct sockaddr *)address, sizeof *address) < 0)
        return -1;
    return fd_take(&fd);
}

TEST(a_port_that_one_pool_gives_up_can_be_anothers)
{
    scoped_error error = NULL;
    char port[32];
    struct sockaddr_in address = free_address();
    snprintf(port, sizeof port, "%u:8000", ntohs(address.sin_port));
    sbx_live *live = serve_with("publish", port);
    ck_assert_ptr_null(sbx_live_add_pool(live, NULL, WORDS(port), NULL));
    ck_assert_int_eq(sbx_pool_set_listening(sbx_live_pool(live), false, NULL), 0);
    ck_assert_int_eq(connect_to(&address), -1);
    sbx_pool *other = sbx_live_add_pool(live, NULL, WORDS(port), NULL);
    ck_assert_ptr_nonnull(other);
    ck_assert_int_eq(sbx_pool_set_listening(sbx_live_pool(live), true, &error), -1);
    expect_error(error, EADDRINUSE, "cannot listen");
    sbx_live_remove_pool(live, other);
    ck_assert_int_eq(sbx_pool_set_listening(sbx_live_pool(live), true, NULL), 0);
    cleanup_fd int client = connect_to(&address);
    ck_assert_int_ge(client, 0);
    sbx_live_close(live);
}

TEST(bytes_through_a_published_port_count_as_use)
{
    char port[32];
    struct sockaddr_in address = free_address();
    snprintf(port, sizeof port, "%u:8000", ntohs(address.sin_port));
    scoped_pool pool = pool_with(WORDS("publish", port));
    scoped_session session = sbx_session_open(pool, NULL);
    scoped_command command =
        captured_script("/usr/bin/python3 -c \"import socket; s = socket.create_server(('', 8000));"
                        "print('up', flush=True); print(s.accept()[0].recv(1).decode())\"");
    scoped_process process = sbx_session_spawn(session, command, NULL);
    ck_assert_int_eq(sbx_process_await_text(process, "up", NULL), 0);
    while (!sbx_process_saw_text(process))
        step_running(process);
    ck_assert_uint_eq(sbx_session_port_uses(session), 0);
    cleanup_fd int client = connect_to(&address);
    ck_assert_int_eq(write(client, "x", 1), 1);
    expect_ending(process, 0, "up\nx\n");
    struct pollfd events = {.fd = sbx_session_fd(session), .events = POLLIN};
    while (sbx_session_port_uses(session) == 0) {
        ck_assert_int_eq(poll(&events, 1, 30000), 1);
        ck_assert_int_eq(sbx_session_step(session), SBX_SESSION_OPEN);
    }
}
