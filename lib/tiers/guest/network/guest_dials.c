/* Hands the bridge's sockets to the keeper's network, and acts on the relay's refusals. */
#include "tiers/guest/network/guest_dials.h"

#include "keeper/network/borrowed_socket.h"
#include "tiers/guest/network/bridge_network.h"

#include <signal.h>

static void answer_dial(void *context, struct network_call call, int code)
{
    struct keeper *keeper = context;
    struct dial answer;
    memset(&answer, 0, sizeof answer);
    answer.id = (uint32_t)call.notice;
    answer.code = code;
    (void)channel_post(
        &keeper->init.channel,
        &(struct outgoing){.type = MSG_DIAL, .data = &answer, .size = sizeof answer});
}

void guest_dial(struct keeper *keeper, struct message *message)
{
    struct dial request;
    cleanup_borrowed int socket = message_take_fd(message);
    if (message_value(message, &request, sizeof request) < 0)
        return;
    struct network_call call = {.notice = request.id};
    if (keeper->network && borrowed_protocol(socket) == IPPROTO_TCP)
        network_connect(keeper->network, &socket, &request.destination, call);
    else
        answer_dial(keeper, call, ENETUNREACH);
}

static bool stops_on_refusal(const struct plan *plan)
{
    return plan->stop_on_violation || plan->keeper.cancels_on_refusal;
}

/* A connect in a guest does not wait for the relay, so its command may have ended by now. */
static void add_to_ended_run(struct keeper *keeper, const struct violation *violation)
{
    each_run (run, keeper) {
        struct result *result = &run->result;
        if (run->state == RUN_REPORTED)
            continue;
        if (!violations_add(&run->arena, &result->violations, violation))
            result->violations_unlisted++;
        bool ended_by_itself = result->outcome == SBX_EXITED || result->outcome == SBX_SIGNALED;
        if (ended_by_itself && stops_on_refusal(&keeper->plan)) {
            result->outcome = SBX_VIOLATION;
            result->signal = SIGSYS;
            result->exit_code = status_of_signal(SIGSYS);
        }
        return;
    }
}

/* The guest is asked, so that its changes come back. The sandbox ends when they have. */
static void cancel_runs(struct keeper *keeper, const struct run *blamed,
                        const struct violation *violation)
{
    bool awaits_guest = false;
    each_run (run, keeper) {
        if (run != blamed && run->state < RUN_ENDING)
            violations_add(&run->arena, &run->result.violations, violation);
        run_end(keeper, run, SBX_VIOLATION, NULL);
        if (run->state == RUN_ENDING)
            awaits_guest = true;
    }
    keeper->ends_when_cleared = true;
    if (!awaits_guest)
        sandbox_end(keeper, SBX_VIOLATION, NULL);
}

/* The guest does not say whose connection it is, so the newest command is blamed. */
static bool record_refusal(void *context, uint32_t id, const struct violation *violation)
{
    struct keeper *keeper = context;
    struct run *run = run_find(keeper, 0);
    (void)id;
    if (!run)
        add_to_ended_run(keeper, violation);
    violation_record(keeper, run, violation);
    if (keeper->plan.keeper.cancels_on_refusal)
        cancel_runs(keeper, run, violation);
    if (keeper->state == SANDBOX_GONE)
        return false;
    return keeper->state == SANDBOX_DYING || keeper->ends_when_cleared;
}

static void ask_for_port(void *context, uint16_t port)
{
    keeper_network_hooks.wants_inside(context, port);
}

/* These tiers refuse --ask, so they need no hook for it. */
const struct network_hooks guest_network_hooks = {
    .refused = record_refusal, .answered = answer_dial, .wants_inside = ask_for_port};
