/* Drives a real relay process as the keeper does, and checks its filter and its reports. */
#include "common/base/file.h"
#include "common/bpf/syscalls.h"
#include "common/network/interception.h"
#include "common/network/sockets.h"
#include "keeper/network/relay_process.h"
#include "keeper/network/relay_reports.h"
#include "unit.h"

#include <linux/netlink.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#define PATIENCE (60 * SECOND)

extern const program relay_filter, relay_no_unix_filter, relay_offline_filter;

struct server {
    int listener;
    struct endpoint endpoint;
};

/* Both ends of a TCP connection. */
struct ends {
    int client, server;
};

static struct server listen_on_loopback(void)
{
    struct server server = {.listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    struct sockaddr_storage address;
    address_parse("127.0.0.1", &server.endpoint.address);
    socklen_t length = endpoint_to_socket(&server.endpoint, false, &address);
    ck_assert_int_eq(bind(server.listener, (struct sockaddr *)&address, length), 0);
    ck_assert_int_eq(listen(server.listener, 8), 0);
    ck_assert(socket_local_end(server.listener, &server.endpoint));
    return server;
}

static struct ends connected_pair(void)
{
    struct server server = listen_on_loopback();
    struct sockaddr_storage address;
    socklen_t length = endpoint_to_socket(&server.endpoint, false, &address);
    struct ends ends = {.client = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    ck_assert_int_eq(connect(ends.client, (struct sockaddr *)&address, length), 0);
    ends.server = accept4(server.listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    close(server.listener);
    return ends;
}

static struct relay_process start_relay(bool connects_out)
{
    cleanup_buf struct buf settings = {0};
    cleanup_fd int proxy_file = -1;
    struct relay_process relay = RELAY_PROCESS_NONE;
    relay_settings_codec(&(struct codec){.out = &settings}, &(struct relay_settings){0});
    if (connects_out)
        proxy_file = memory_file("proxy", settings.data, settings.length);
    relay_process_start(&relay, KEEPER_PATH, proxy_file, -1);
    ck_assert_int_eq(relay.error, 0);
    return relay;
}

static void stop_relay(struct relay_process *relay)
{
    relay_process_kill(relay);
    relay_process_reap(relay, true);
}

static void allow_only(struct relay_process *relay, const struct server *servers, size_t count)
{
    cleanup_arena struct arena arena = {0};
    host_rules rules = {0};
    for (size_t i = 0; i < count; i++) {
        const char *rule = arena_printf(&arena, "localhost:%u", servers[i].endpoint.port);
        ck_assert_int_eq(rules_add(&arena, &rules, rule, NULL), 0);
    }
    relay_process_set_rules(relay, &rules);
}

static struct relay_report expect_report(struct relay_process *relay, enum report_type type)
{
    struct relay_report report;
    ck_assert(fd_ready(relay->reports, POLLIN, PATIENCE));
    ck_assert_int_eq(relay_process_receive(relay, &report), 1);
    ck_assert_uint_eq(report.type, type);
    return report;
}

static void send_destination(struct relay_process *relay, uint64_t id, const struct server *server)
{
    struct relay_destination destination = {id, PATIENCE, 1, server->endpoint, false};
    relay_process_order(relay, &(struct outgoing){.type = RELAY_CONNECT,
                                                  .data = &destination,
                                                  .size = sizeof destination});
}

/* The stream follows its destination at once, as a tunnel would send it. */
static struct ends connect_through(struct relay_process *relay, uint64_t id,
                                   const struct server *server)
{
    struct ends inside = connected_pair();
    send_destination(relay, id, server);
    relay_process_order(relay, &(struct outgoing){.type = RELAY_STREAM,
                                                  .data = &id,
                                                  .size = sizeof id,
                                                  .fds = &inside.server,
                                                  .fd_count = 1});
    close(inside.server);
    struct relay_answer answer = expect_report(relay, REPORT_ANSWER).answer;
    ck_assert_uint_eq(answer.id, id);
    ck_assert_int_eq(answer.code, 0);
    return (struct ends){inside.client, accept4(server->listener, NULL, NULL, SOCK_CLOEXEC)};
}

static void expect_refusal(struct relay_process *relay, uint64_t id, const struct server *server)
{
    send_destination(relay, id, server);
    ck_assert_uint_eq(expect_report(relay, REPORT_REFUSAL).refusal.port, server->endpoint.port);
    relay_process_send_receipt(relay);
    ck_assert_int_eq(expect_report(relay, REPORT_ANSWER).answer.code, ANSWER_NOT_LISTED);
    ck_assert(!fd_ready(server->listener, POLLIN, 0));
}

static void expect_bytes_to_pass(struct ends ends)
{
    char byte;
    ck_assert_int_eq(write(ends.client, "a", 1), 1);
    ck_assert_int_eq(read(ends.server, &byte, 1), 1);
    ck_assert_int_eq(write(ends.server, "b", 1), 1);
    ck_assert_int_eq(read(ends.client, &byte, 1), 1);
    ck_assert_int_eq(byte, 'b');
}

static void expect_reset(int socket)
{
    char byte;
    ssize_t got = read(socket, &byte, 1);
    int code = errno;
    ck_assert_int_eq(got, -1);
    ck_assert_int_eq(code, ECONNRESET);
}

TEST(new_rules_hold_at_once_and_reset_only_the_connections_that_they_forbid)
{
    struct server servers[] = {listen_on_loopback(), listen_on_loopback(), listen_on_loopback()};
    struct relay_process relay = start_relay(true);
    allow_only(&relay, servers, 2);
    struct ends dropped = connect_through(&relay, 1, &servers[0]);
    struct ends kept = connect_through(&relay, 2, &servers[1]);
    expect_bytes_to_pass(dropped);
    expect_refusal(&relay, 3, &servers[2]);

    allow_only(&relay, servers + 1, 2);
    expect_reset(dropped.client);
    expect_reset(dropped.server);
    expect_bytes_to_pass(kept);
    expect_refusal(&relay, 4, &servers[0]);
    expect_bytes_to_pass(connect_through(&relay, 5, &servers[2]));

    relay_process_order(&relay, &(struct outgoing){.type = RELAY_SYNC});
    struct relay_traffic traffic = expect_report(&relay, REPORT_TRAFFIC).traffic;
    ck_assert_uint_eq(traffic.port, servers[0].endpoint.port);
    ck_assert_uint_eq(traffic.sent, 1);
    stop_relay(&relay);
}

TEST(a_relay_that_began_with_no_host_cannot_connect_whatever_its_rules_say)
{
    struct server server = listen_on_loopback();
    struct relay_process relay = start_relay(false);
    allow_only(&relay, &server, 1);
    send_destination(&relay, 1, &server);
    ck_assert_int_eq(expect_report(&relay, REPORT_ANSWER).answer.code, EPERM);
    ck_assert(!fd_ready(server.listener, POLLIN, 0));
    stop_relay(&relay);
}

TEST(a_relay_that_does_not_read_costs_the_keeper_no_wait_and_bounded_memory)
{
    static const char filling[64 * 1024];
    struct outgoing order = {.type = RELAY_SYNC, .data = filling, .size = sizeof filling};
    struct relay_process relay = start_relay(false);
    ck_assert_int_eq(kill(relay.pid, SIGSTOP), 0);
    for (int count = 0; count < 400; count++)
        relay_process_order(&relay, &order);
    ck_assert_int_eq(relay.error, ENOBUFS);
    ck_assert_uint_lt(relay.orders.out.length, 5 * MIB);
    stop_relay(&relay);
}

static bool is_valid_refusal(const char *host)
{
    struct relay_report report = {.type = REPORT_REFUSAL};
    memcpy(report.refusal.host, host, smaller(strlen(host), HOST_NAME_SIZE));
    return report_is_valid(&report);
}

TEST(the_keeper_takes_only_numbers_in_range_and_host_names_from_the_relay)
{
    char unterminated[HOST_NAME_SIZE + 1] = "";
    memset(unterminated, 'a', HOST_NAME_SIZE);
    ck_assert(is_valid_refusal("a-b?.test"));
    ck_assert(is_valid_refusal("2001:db8::1"));
    ck_assert(!is_valid_refusal(unterminated));
    ck_assert(!is_valid_refusal("a.test (run this)"));
    ck_assert(!is_valid_refusal("a\033[2K"));

    static const struct relay_report invalid[] = {
        {.type = 0},
        {.type = REPORT_PORT_USED + 1},
        {.type = REPORT_QUESTION, .question.host = "a b"},
        {.type = REPORT_ANSWER, .answer.code = -2},
        {.type = REPORT_ANSWER, .answer.code = 4096},
        {.type = REPORT_REFUSAL, .refusal.kind = REFUSAL_KINDS},
        {.type = REPORT_REFUSAL, .refusal.other = "a b"},
        {.type = REPORT_TRAFFIC, .traffic.host = "a\n"},
        {.type = REPORT_PROXY, .proxy.kind = PROXY_TROUBLES},
        {.type = REPORT_PROXY, .proxy.status = 1000},
        {.type = REPORT_PROXY, .proxy.host = "a b"},
        {.type = REPORT_FAILURE, .failure.step = RELAY_STEPS},
    };
    for (size_t i = 0; i < COUNT(invalid); i++)
        ck_assert_msg(!report_is_valid(&invalid[i]), "case %zu", i);
}

static bool allows(const program *filter, int number, uint64_t first, uint64_t second,
                   uint64_t third)
{
    struct seccomp_data call = {
        .nr = number, .arch = abis[0].audit, .args = {first, second, third}};
    return program_run(filter, &call) == SECCOMP_RET_ALLOW;
}

TEST(the_relays_filter_lets_it_start_signal_trace_and_write_nothing)
{
    static const int forbidden[] = {
        SYS_execve,  SYS_execveat, SYS_clone3,  SYS_ptrace,      SYS_process_vm_readv,
        SYS_kill,    SYS_tgkill,   SYS_prctl,   SYS_pidfd_getfd, SYS_pidfd_send_signal,
        SYS_unshare, SYS_setns,    SYS_openat2, SYS_unlinkat,    SYS_io_uring_setup,
        SYS_listen,  SYS_accept4,  SYS_keyctl,  SYS_fchmod,      SYS_prlimit64};
    const program *filter = &relay_filter;
    for (size_t i = 0; i < COUNT(forbidden); i++)
        ck_assert_msg(!allows(filter, forbidden[i], 0, 0, 0), "syscall %d", forbidden[i]);

    ck_assert(allows(filter, SYS_clone, CLONE_VM | CLONE_SIGHAND | CLONE_THREAD, 0, 0));
    ck_assert(!allows(filter, SYS_clone, SIGCHLD, 0, 0));
    ck_assert(!allows(filter, SYS_clone, CLONE_THREAD | CLONE_NEWNET, 0, 0));
    ck_assert(allows(filter, SYS_openat, 0, 0, O_RDONLY | O_CLOEXEC));
    ck_assert(!allows(filter, SYS_openat, 0, 0, O_WRONLY));
    ck_assert(!allows(filter, SYS_openat, 0, 0, O_RDONLY | O_TRUNC));
    ck_assert(!allows(filter, SYS_openat, 0, 0, O_RDONLY | O_CREAT));
    ck_assert(!allows(filter, SYS_fcntl, 0, F_SETOWN, 0));
    ck_assert(allows(filter, SYS_ioctl, 0, FIONREAD, 0));
    ck_assert(!allows(filter, SYS_ioctl, 0, TIOCSTI, 0));
}

TEST(the_relays_filter_allows_only_the_sockets_that_it_needs)
{
    const program *filter = &relay_filter;
    ck_assert(allows(filter, SYS_socket, AF_INET6, SOCK_STREAM | SOCK_NONBLOCK, 0));
    ck_assert(allows(filter, SYS_socket, AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    ck_assert(allows(filter, SYS_socket, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE));
    ck_assert(allows(filter, SYS_socket, AF_UNIX, SOCK_STREAM, 0));
    ck_assert(!allows(filter, SYS_socket, AF_UNIX, SOCK_DGRAM, 0));
    ck_assert(!allows(filter, SYS_socket, AF_INET, SOCK_STREAM, IPPROTO_SCTP));
    ck_assert(!allows(filter, SYS_socket, AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER));
    ck_assert(!allows(filter, SYS_socket, AF_VSOCK, SOCK_STREAM, 0));

    ck_assert(allows(&relay_no_unix_filter, SYS_socket, AF_INET, SOCK_STREAM, 0));
    ck_assert(!allows(&relay_no_unix_filter, SYS_socket, AF_UNIX, SOCK_STREAM, 0));
    ck_assert(!allows(&relay_offline_filter, SYS_connect, 0, 0, 0));
}
