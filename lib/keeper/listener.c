/*
 * Serves the filter's listener. It is no wall: a refused call gets the error that the filter would
 * have given, a watched one goes to the relay or meets the empty network namespace, and a removal
 * meets the mount on a protected file. If the keeper dies, the kernel fails all three kinds.
 */
#include "common/bpf/syscalls.h"
#include "init/scope.h"
#include "keeper/keeper.h"
#include "keeper/network/borrowed_socket.h"
#include "keeper/removal_shapes.h"
#include "keeper/root_calls.h"

#include <linux/netlink.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#endif

static void add_to_run(struct run *run, const struct violation *violation)
{
    struct outgoing news = {.type = MSG_VIOLATION, .codec = violation_codec, .data = violation};
    if (!violations_add(&run->arena, &run->result.violations, violation))
        run->result.violations_unlisted++;
    /* A caller that does not read must not make the queue grow. The result lists them too. */
    if (run->follow_violations && !run->caller.out.length)
        (void)channel_post(&run->caller, &news);
}

void violation_record(struct keeper *keeper, struct run *run, const struct violation *violation)
{
    if (run && run->state < RUN_ENDING)
        add_to_run(run, violation);
    if (!keeper->plan.stop_on_violation || keeper->state >= SANDBOX_DYING)
        return;
    /* The other commands end too, and their reports must say why. */
    each_run (other, keeper)
        if (other != run && other->state < RUN_ENDING)
            violations_add(&other->arena, &other->result.violations, violation);
    limiter_sample(&keeper->limiter);
    sandbox_end(keeper, SBX_VIOLATION, NULL);
}

/* A call that the filter has handed to the listener. */
struct stopped_call {
    struct seccomp_notif notice;
    const char *name; /* NULL if sbx does not know its number. */
    struct run *run;  /* NULL if it belongs to no command. */
    int listener;
};

/* nscd and syslog; the lists of interfaces and sockets; libaudit. */
static bool is_harmless_socket(int family, int protocol)
{
    if (family != AF_NETLINK)
        return family == AF_UNIX;
    switch (protocol) {
    case NETLINK_ROUTE:
    case NETLINK_SOCK_DIAG:
    case NETLINK_AUDIT:
        return true;
    default:
        return false;
    }
}

/* What ordinary runtimes try at start-up, and do without. */
static bool is_harmless_probe(const struct stopped_call *call)
{
    const struct seccomp_data *data = &call->notice.data;
    if (equal(call->name, "socket"))
        return is_harmless_socket((int)data->args[0], (int)data->args[2]);
    return index_of(WORDS("clone3", "io_uring_setup", "get_mempolicy", "set_mempolicy", "mbind",
                          "membarrier", "rseq", "name_to_handle_at", "cachestat"),
                    call->name) >= 0;
}

/* `code` is 0, an errno or CALL_CONTINUES. */
static void answer(const struct keeper *keeper, int listener, uint64_t id, int code)
{
    struct seccomp_notif_resp response = {.id = id};
    /* Unanswered, the thread cannot take another step before the kill arrives. */
    if (keeper->state >= SANDBOX_DYING)
        return;
    if (code == CALL_CONTINUES)
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else
        response.error = -code;
    (void)ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

/*
 * Copies the address of a connect or a sendto, once. The command can change its own copy
 * afterwards, but a call that continues with another address meets a namespace with no route.
 */
static bool read_destination(const struct stopped_call *call, struct endpoint *destination)
{
    enum { CONNECT_ADDRESS = 1, SENDTO_ADDRESS = 4 };
    const struct seccomp_data *data = &call->notice.data;
    size_t argument = SENDTO_ADDRESS;
    if (equal(call->name, "connect"))
        argument = CONNECT_ADDRESS;
    uint64_t pointer = data->args[argument];
    if (data->arch != abis[0].audit)
        pointer = (uint32_t)pointer;

    struct sockaddr_in6 address;
    size_t length = smaller((uint32_t)data->args[argument + 1], sizeof address);
    struct iovec here = {&address, length};
    struct iovec there = {(void *)(uintptr_t)pointer, length};
    if (process_vm_readv((pid_t)call->notice.pid, &here, 1, &there, 1, 0) != (ssize_t)length)
        return false;
    return endpoint_from_socket(&address, length, destination);
}

static bool stays_inside(const struct plan *plan, const struct endpoint *destination)
{
    if (!address_is_local(&destination->address))
        return false;
    return !rules_allow_localhost(&plan->allowed, destination->port);
}

/* Libraries connect to these only to look up a name, or to learn their own address. */
static void note_local_port(const struct stopped_call *call, const struct endpoint *destination)
{
    enum { DNS_PORT = 53 };
    bool is_probe =
        destination->port == DNS_PORT || destination->port == 0 || destination->port == UINT16_MAX;
    if (call->run && !is_probe)
        call->run->result.findings.local_port = destination->port;
}

static void pass_to_network(struct keeper *keeper, const struct stopped_call *call, int *socket,
                            const struct endpoint *destination)
{
    /* No command has this id, whereas 0 would stand for the newest. */
    struct network_call waiting = {.run = UINT32_MAX, .notice = call->notice.id};
    if (call->run)
        waiting.run = call->run->id;
    network_connect(keeper->network, socket, destination, waiting);
}

static void record_destination(struct keeper *keeper, const struct stopped_call *call,
                               const struct endpoint *destination)
{
    char ip[INET6_ADDRSTRLEN];
    if (address_is_local(&destination->address))
        return;
    violation_record(keeper, call->run,
                     &(struct violation){.syscall = call->name,
                                         .ip = address_format(&destination->address, ip),
                                         .port = destination->port});
}

/* A caller that does not read must not make the queue grow. */
static void tell_connect(struct keeper *keeper, const struct endpoint *destination)
{
    char ip[INET6_ADDRSTRLEN];
    struct violation attempt = {.syscall = "connect",
                                .ip = address_format(&destination->address, ip),
                                .port = destination->port};
    struct outgoing news = {.type = MSG_VIOLATION, .codec = violation_codec, .data = &attempt};
    if (keeper->caller.out.length < MIB)
        (void)channel_post(&keeper->caller, &news);
}

/* Returns true if the network has taken the call over, and will answer it. */
static bool judge_destination(struct keeper *keeper, const struct stopped_call *call)
{
    const struct seccomp_notif *notice = &call->notice;
    struct endpoint destination;
    if (!keeper->network || !read_destination(call, &destination))
        return false;
    if (stays_inside(&keeper->plan, &destination)) {
        note_local_port(call, &destination);
        return false;
    }
    cleanup_borrowed int socket = borrowed_socket((pid_t)notice->pid, (int)notice->data.args[0]);
    int protocol = borrowed_protocol(socket);
    if (!stopped_call_waits(call->listener, notice))
        return false;

    if (equal(call->name, "connect")) {
        /* Connecting a datagram socket sends nothing. Libraries do it to learn their address. */
        if (protocol == IPPROTO_UDP)
            return false;
        if (protocol == IPPROTO_TCP && keeper->plan.keeper.tells_connects) {
            tell_connect(keeper, &destination);
            return false;
        }
        if (protocol == IPPROTO_TCP && plan_has_hosts(&keeper->plan)) {
            pass_to_network(keeper, call, &socket, &destination);
            return true;
        }
    }
    record_destination(keeper, call, &destination);
    return false;
}

static bool asks_for_audit(const struct stopped_call *call)
{
    const struct seccomp_data *data = &call->notice.data;
    if (!equal(call->name, "socket"))
        return false;
    return (int)data->args[0] == AF_NETLINK && (int)data->args[2] == NETLINK_AUDIT;
}

static void refuse_call(struct keeper *keeper, const struct stopped_call *call, uint32_t verdict)
{
    char number[16];
    int code;
    if (root_call_serve(&keeper->plan, call->listener, call->name, &call->notice))
        return;
    if (setgid_folder_serve(&keeper->plan, call->listener, call->name, &call->notice, &code)) {
        answer(keeper, call->listener, call->notice.id, code);
        return;
    }
    snprintf(number, sizeof number, "%d", call->notice.data.nr);
    if (!is_harmless_probe(call))
        violation_record(keeper, call->run,
                         &(struct violation){.syscall = text_or(call->name, number)});
    code = (int)(verdict & SECCOMP_RET_DATA);
    if (code == 0)
        code = EPERM;
    /* useradd and its kin go on only if the kernel seems to have no audit at all. */
    if (code == EPERM && asks_for_audit(call))
        code = EPROTONOSUPPORT;
    answer(keeper, call->listener, call->notice.id, code);
}

/* A process that an ended command left behind belongs to none. */
static struct run *owner_of(struct keeper *keeper, pid_t pid)
{
    if (!keeper->plan.init.marks_commands)
        return keeper->runs;
    uint32_t id = scope_of(pid);
    if (id == 0)
        return NULL;
    return run_find(keeper, id);
}

static int serve_removal(struct keeper *keeper, const struct stopped_call *call)
{
    int code =
        protector_serve_removal(&keeper->protector, call->listener, call->name, &call->notice);
    if (code != CALL_CONTINUES)
        return code;
    return nested_removal_serve(keeper, call->listener, call->name, &call->notice);
}

/* Returns what to answer. */
static int serve_file_call(struct keeper *keeper, const struct stopped_call *call)
{
    struct stopped_path executed;
    if (is_removal_call(call->name))
        return serve_removal(keeper, call);
    if (keeper->plan.keeper.learns)
        lookups_note(&keeper->plan, call->run, call->name, &call->notice);
    if (equal(call->name, "execve") && stopped_path_read(&call->notice, NO_ARGUMENT, 0, &executed))
        protector_expect_program(&keeper->protector, executed.text);
    return CALL_CONTINUES;
}

static void serve(struct keeper *keeper, struct run *run, int listener)
{
    struct stopped_call call = {.run = run, .listener = listener};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call.notice) < 0)
        return;
    call.name = syscall_name(call.notice.data.arch, call.notice.data.nr);
    uint32_t verdict = program_run(&keeper->plan.filter, &call.notice.data);
    bool is_about_network = equal(call.name, "connect") || equal(call.name, "sendto");
    if (verdict == SECCOMP_RET_USER_NOTIF && !is_about_network) {
        answer(keeper, listener, call.notice.id, serve_file_call(keeper, &call));
        return;
    }
    if (!call.run)
        call.run = owner_of(keeper, (pid_t)call.notice.pid);
    if (verdict != SECCOMP_RET_USER_NOTIF)
        refuse_call(keeper, &call, verdict);
    else if (!judge_destination(keeper, &call))
        answer(keeper, listener, call.notice.id, CALL_CONTINUES);
}

/* From Linux 6.6, the caller and the keeper can hand one CPU back and forth, which is faster. */
int listener_take(struct message *message)
{
    enum { SYNCHRONOUS_WAKE_UP = 1 };
    int listener = message_take_fd(message);
    (void)ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNCHRONOUS_WAKE_UP);
    return listener;
}

void listener_step(struct keeper *keeper, struct run *run, const struct watch *watch)
{
    int *listener = &keeper->listener;
    if (run)
        listener = &run->listener;
    if (!watch_got(watch, *listener))
        return;
    /* The number may have been another descriptor's in this round, and receiving would wait. */
    struct pollfd now = {.fd = *listener, .events = POLLIN};
    if (poll(&now, 1, 0) <= 0)
        return;
    if (now.revents & POLLIN)
        serve(keeper, run, *listener);
    else
        fd_close(listener);
}

static bool record_refusal(void *context, uint32_t run, const struct violation *violation)
{
    struct keeper *keeper = context;
    violation_record(keeper, run_find(keeper, run), violation);
    return keeper->state == SANDBOX_DYING;
}

static void answer_connect(void *context, struct network_call call, int code)
{
    struct keeper *keeper = context;
    answer(keeper, listener_of(keeper, call.run), call.notice, code);
}

static void ask_init_to_connect(void *context, uint16_t port)
{
    struct keeper *keeper = context;
    (void)channel_post(&keeper->init.channel,
                       &(struct outgoing){.type = MSG_CONNECT, .data = &port, .size = sizeof port});
}

const struct network_hooks keeper_network_hooks = {record_refusal, answer_connect,
                                                   ask_init_to_connect, link_ask};
