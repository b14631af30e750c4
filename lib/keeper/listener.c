/*
 * The filter's listener. It only reports: a refused call gets the error that the filter would have
 * given, and a watched one goes on to meet the empty network namespace. If the keeper dies, the
 * kernel fails both kinds.
 */
#include "common/bpf/syscalls.h"
#include "init/scope.h"
#include "keeper/keeper.h"
#include "keeper/network/borrowed_socket.h"

#include <linux/netlink.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

void violation_record(struct keeper *keeper, struct run *run, const struct violation *violation)
{
    if (run && run->state < RUN_ENDING) {
        run->result.violations_unlisted +=
            !violations_add(&run->arena, &run->result.violations, violation);
        if (run->follow_violations && !run->caller.out.length)
            (void)channel_post(&run->caller, &(struct outgoing){.type = MSG_VIOLATION,
                                                                .codec = violation_codec,
                                                                .data = violation});
    }
    if (!keeper->plan.stop_on_violation || keeper->state >= SANDBOX_DYING)
        return;
    each_run (other, keeper)
        if (other != run && other->state < RUN_ENDING)
            violations_add(&other->arena, &other->result.violations, violation);
    limiter_sample(&keeper->limiter);
    sandbox_end(keeper, SBX_VIOLATION, NULL);
}

/* What ordinary runtimes try at start-up, and do without. */
static bool is_harmless_probe(const char *name, const struct seccomp_data *call)
{
    int family = (int)call->args[0], protocol = (int)call->args[2];
    if (equal(name, "socket")) /* nscd and syslog; the lists of interfaces and sockets; libaudit. */
        return family == AF_UNIX || (family == AF_NETLINK &&
                                     (protocol == NETLINK_ROUTE || protocol == NETLINK_SOCK_DIAG ||
                                      protocol == NETLINK_AUDIT));
    return index_of(WORDS("clone3", "io_uring_setup", "get_mempolicy", "set_mempolicy", "mbind",
                          "membarrier", "rseq", "name_to_handle_at", "cachestat"),
                    name) >= 0;
}

static void answer(int listener, uint64_t id, int code, uint32_t flags)
{
    struct seccomp_notif_resp response = {.id = id, .error = -code, .flags = flags};
    (void)ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

static bool read_destination(const struct seccomp_notif *notice, size_t argument,
                             struct endpoint *endpoint)
{
    struct sockaddr_in6 given;
    size_t length = smaller((uint32_t)notice->data.args[argument + 1], sizeof given);
    uint64_t address = notice->data.arch == abis[0].audit ? notice->data.args[argument]
                                                          : (uint32_t)notice->data.args[argument];
    struct iovec here = {&given, length}, there = {(void *)(uintptr_t)address, length};
    return process_vm_readv((pid_t)notice->pid, &here, 1, &there, 1, 0) == (ssize_t)length &&
           endpoint_from_socket(&given, length, endpoint);
}

static int listener_of(const struct keeper *keeper, const struct run *run)
{
    return run && run->listener >= 0 ? run->listener : keeper->listener;
}

/* Returns true if the relay took the call over, and will answer it. */
static bool judge_destination(struct keeper *keeper, struct run *run,
                              const struct seccomp_notif *notice, const char *name)
{
    bool connecting = equal(name, "connect");
    struct endpoint destination;
    char ip[INET6_ADDRSTRLEN];
    if (!keeper->network || !read_destination(notice, connecting ? 1 : 4, &destination) ||
        (address_is_local(&destination.address) &&
         !rules_allow_localhost(&keeper->plan.allowed, destination.port)))
        return false;
    cleanup_borrowed int socket = borrowed_socket((pid_t)notice->pid, (int)notice->data.args[0]);
    int protocol = borrowed_protocol(socket);
    /* The thread may have died and its id been reused while we looked. */
    if (ioctl(listener_of(keeper, run), SECCOMP_IOCTL_NOTIF_ID_VALID, &notice->id) < 0)
        return false;
    /* Connecting a datagram socket sends nothing: libraries do it to learn their own address. */
    if (connecting && protocol == IPPROTO_UDP)
        return false;
    if (connecting && protocol == IPPROTO_TCP && keeper->plan.allowed.count) {
        network_connect(keeper->network, &socket, &destination,
                        (struct network_call){run ? run->id : UINT32_MAX, notice->id});
        return true;
    }
    if (!address_is_local(&destination.address))
        violation_record(keeper, run,
                         &(struct violation){.syscall = name,
                                             .ip = address_format(&destination.address, ip),
                                             .port = destination.port});
    return false;
}

/* A process that an ended command left behind belongs to none. */
static struct run *owner_of(struct keeper *keeper, pid_t pid)
{
    if (!plan_is_session(&keeper->plan))
        return keeper->runs;
    uint32_t id = scope_of(pid);
    return id ? run_find(keeper, id) : NULL;
}

static void serve(struct keeper *keeper, struct run *run, int listener)
{
    struct seccomp_notif notice = {0};
    char number[16];
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &notice) < 0)
        return;
    run = run ? run : owner_of(keeper, (pid_t)notice.pid);
    const char *name = syscall_name(notice.data.arch, notice.data.nr);
    snprintf(number, sizeof number, "%d", notice.data.nr);
    uint32_t verdict = program_run(&keeper->plan.filter, &notice.data);
    if (verdict == SECCOMP_RET_USER_NOTIF) {
        if (!judge_destination(keeper, run, &notice, name) && keeper->state < SANDBOX_DYING)
            answer(listener, notice.id, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE);
        return;
    }
    if (!is_harmless_probe(name, &notice.data))
        violation_record(keeper, run, &(struct violation){.syscall = name ? name : number});
    /* Unanswered, the caller cannot take another step before the kill arrives. */
    if (keeper->state < SANDBOX_DYING)
        answer(listener, notice.id,
               verdict & SECCOMP_RET_DATA ? (int)(verdict & SECCOMP_RET_DATA) : EPERM, 0);
}

void listener_step(struct keeper *keeper, struct run *run, const struct watch *watch)
{
    int *listener = run ? &run->listener : &keeper->listener;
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

struct run *run_find(struct keeper *keeper, uint32_t id)
{
    each_run (run, keeper)
        if (id ? run->id == id : run->state < RUN_ENDING)
            return run;
    return NULL;
}

static void relay_refused(void *keeper, uint32_t run, const struct violation *violation)
{
    violation_record(keeper, run_find(keeper, run), violation);
}

static void relay_answered(void *context, struct network_call call, int code)
{
    struct keeper *keeper = context;
    int listener = listener_of(keeper, run_find(keeper, call.run));
    if (keeper->state >= SANDBOX_DYING)
        return;
    if (code == CALL_CONTINUES)
        answer(listener, call.notice, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE);
    else
        answer(listener, call.notice, code, 0);
}

static void relay_wants_inside(void *context, uint16_t port)
{
    struct keeper *keeper = context;
    (void)channel_post(&keeper->init.channel,
                       &(struct outgoing){.type = MSG_CONNECT, .data = &port, .size = sizeof port});
}

const struct network_hooks keeper_network_hooks = {relay_refused, relay_answered,
                                                   relay_wants_inside};
