/* Acts on the guest's messages. The guest may be hostile, so each must come in its turn. */
#include "common/base/quote.h"
#include "common/base/random.h"
#include "tiers/guest/bridge_parts.h"

/* Past this, a guest that talks and does not listen is not listened to either. */
#define BACKLOG_MAX (32 * MIB)

/* So that a flood of messages does not keep the keeper's orders waiting. */
enum { MESSAGES_PER_STEP = 64 };

/* Copies a script's memory file back. Only one that is sealed against growing takes anything. */
static void return_file(const struct bridged_command *command, const struct script_file *file)
{
    for (size_t i = 0; i < SCRIPT_FILES_MAX; i++) {
        if (command->files[i] < 0 || command->numbers[i] != file->number)
            continue;
        int seals = fcntl(command->files[i], F_GET_SEALS);
        if (seals < 0 || !(seals & F_SEAL_GROW))
            continue;
        if (pwrite(command->files[i], file->text, strlen(file->text), 0) < 0)
            return;
    }
}

/* The guest has taken the host's changes, or has failed to, and then has not run the command. */
static void end_starting_turn(struct bridge *bridge, struct bridged_command *command,
                              struct arena *arena, struct result *refusal)
{
    struct mirror *mirror = &bridge->mirror;
    if (bridge->turn != TURN_STARTING || bridge->turn_id != command->id)
        return;
    bridge->turn = TURN_FREE;
    if (refusal && mirror->problem.count)
        refusal->message =
            arena_printf(arena, "the command was not run, because the VM's copy is not whole: %s",
                         mirror_describe_problem(arena, mirror));
    mirror->problem.count = 0;
    bridge_add_note(command, NOTE_PLAIN, mirror_describe_turn(arena, mirror, NULL));
    mirror_clear_notes(mirror);
}

static int take_result(struct bridge *bridge, const struct message *message)
{
    cleanup_arena struct arena arena = {0};
    struct guest_result reported;
    if (check_result(message, &arena, &reported) < 0)
        return -1;
    /* The id 0 would find a free slot. */
    if (!reported.id)
        return -1;
    struct bridged_command *command = bridge_find(bridge, reported.id);
    if (!command || command->ended)
        return -1;
    command->ended = true;
    if (reported.result.outcome == SBX_TIMEOUT)
        command->cut_short = true;
    command->status = reported.result.exit_code;
    end_starting_turn(bridge, command, &arena, &reported.result);
    each (file, reported.files)
        return_file(command, file);
    tunnel_close(&bridge->tunnel, command->id, STDIN_FILENO);
    /* gVisor logs a call before it returns, so by now the log has all of the command's. */
    log_read(&bridge->log);
    return bridge_send_event(bridge, MSG_ENDED, (struct event){.id = command->id}, &reported.result,
                             "");
}

/* Whether a message is the one that ends this turn. */
static bool ends_turn(const struct bridge *bridge, const struct message *message,
                      enum bridge_turn turn)
{
    uint32_t id = 0;
    if (message_value(message, &id, sizeof id) < 0)
        return false;
    return bridge->turn == turn && bridge->turn_id == id;
}

static int take_started(struct bridge *bridge, const struct message *message)
{
    cleanup_arena struct arena arena = {0};
    if (!ends_turn(bridge, message, TURN_STARTING))
        return -1;
    end_starting_turn(bridge, bridge_find(bridge, bridge->turn_id), &arena, NULL);
    return bridge_send_event(bridge, MSG_STARTED, (struct event){.id = bridge->turn_id}, NULL, "");
}

/*
 * The guest may write only when it is asked to. Before the first command, the guards over protected
 * files are not mounted yet.
 */
static bool is_in_turn(const struct bridge *bridge, uint32_t type)
{
    if (type == LINK_REFUSED || type == LINK_CONFLICT)
        return bridge->turn == TURN_STARTING;
    if (type == LINK_PROBLEM && bridge->turn == TURN_STARTING)
        return true;
    return bridge->turn == TURN_FETCHING;
}

static int take_mirrored(struct bridge *bridge, const struct message *message)
{
    if (!is_in_turn(bridge, message->type))
        return -1;
    if (mirror_receive(&bridge->mirror, message) == 0)
        return 0;
    if (!bridge->mirror.turn.arena.failed)
        return -1;
    return fail(&bridge->error, ENOMEM,
                "the list of the command's changes outgrew memory or its bound of 256 MiB, so no "
                "file was replaced or removed");
}

/* The greeting holds the time, so it waits for the end of a boot of any length. */
static int greet(struct bridge *bridge, const struct message *booted)
{
    const struct plan *plan = bridge->inside.plan;
    struct timespec now;
    struct link_hello hello = {.plan = plan->monitor.guest_plan,
                               .plan_size = plan->monitor.guest_plan_size,
                               .mirrors = plan->monitor.mirrored.count};
    if (bridge->greeted)
        return -1;
    bridge->greeted = true;
    if (message_value(booted, &hello.asked_at, sizeof hello.asked_at) < 0)
        return -1;
    if (random_token(hello.seed, sizeof hello.seed) < 0)
        return fail_errno(&bridge->error, "cannot greet the guest");
    clock_gettime(CLOCK_REALTIME, &now);
    hello.time = (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec / 1000;
    struct outgoing greeting = {.type = LINK_HELLO, .codec = hello_codec, .data = &hello};
    /* If the monitor has failed, its log says why. */
    (void)channel_post(&bridge->link, &greeting);
    return 0;
}

int bridge_handle_message(struct bridge *bridge, const struct message *message)
{
    cleanup_arena struct arena arena = {0};
    struct violation violation;
    if (link_is_about_network(message->type) && bridge->ready)
        return bridge_network_from_guest(&bridge->network, message);
    switch (message->type) {
    case MSG_FAILED:
        failure_from(message, &bridge->error);
        return fail(&bridge->error, EIO, "the guest failed, and says %s",
                    quote_word(&arena, error_message(bridge->error)));
    case LINK_BOOTED:
        return greet(bridge, message);
    case MSG_READY:
        if (bridge->ready)
            return -1;
        bridge->ready = true;
        return init_announce(&bridge->inside, &bridge->error);
    case MSG_VIOLATION:
        if (check_violation(message, &arena, &violation) < 0)
            return -1;
        bridge_pass_violation(bridge, &violation);
        return 0;
    case LINK_STARTED:
        return take_started(bridge, message);
    case LINK_DONE:
        if (!ends_turn(bridge, message, TURN_FETCHING))
            return -1;
        bridge->turn = TURN_FETCHED;
        return 0;
    case LINK_ENDED:
        return take_result(bridge, message);
    case LINK_DATA:
    case LINK_CREDIT:
    case LINK_CLOSE:
        return tunnel_receive(&bridge->tunnel, message);
    case LINK_ENTRY:
    case LINK_CONTENT:
    case LINK_HOLE:
    case LINK_PROBLEM:
    case LINK_REFUSED:
    case LINK_CONFLICT:
        return take_mirrored(bridge, message);
    default:
        return -1;
    }
}

static int fail_for_closed_link(struct bridge *bridge)
{
    if (bridge->ready)
        return log_explain(&bridge->log, "the guest ended unasked", &bridge->error);
    return log_explain(&bridge->log, "the guest did not start", &bridge->error);
}

static int fail_for_broken_rule(struct bridge *bridge)
{
    if (bridge->error)
        return -1;
    return fail(&bridge->error, EBADMSG, "the guest broke the rules of its channel");
}

int bridge_read_guest(struct bridge *bridge)
{
    /* Bytes that are read already would wake no poll, so they are handled past the bound. */
    for (int count = 0; count < MESSAGES_PER_STEP || bridge->link.in.length > 0; count++) {
        cleanup_message struct message message = {0};
        int received = channel_flush_and_receive(&bridge->link, &message);
        if (received == 0)
            break;
        if (received < 0)
            return fail_for_closed_link(bridge);
        if (bridge->link.out.length > BACKLOG_MAX)
            return fail_for_broken_rule(bridge);
        if (bridge_handle_message(bridge, &message) < 0)
            return fail_for_broken_rule(bridge);
    }
    return 0;
}

int bridge_flush_link(void *context)
{
    struct bridge *bridge = context;
    while (bridge->link.out.length) {
        fd_ready(bridge->link.fd, POLLIN | POLLOUT, NEVER);
        if (bridge_read_guest(bridge) < 0)
            return -1;
    }
    return 0;
}
