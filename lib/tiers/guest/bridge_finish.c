/* Fetches and commits the changes of each command that has ended, and then reports it cleared. */
#include "tiers/guest/bridge_parts.h"

#define FLUSH_TIMEOUT (100 * MILLISECOND)
/* Less than the keeper gives a guest to finish a command. */
#define DRAIN_TIMEOUT (3 * SECOND)

static int commit_fetched(struct bridge *bridge)
{
    cleanup_arena struct arena arena = {0};
    struct mirror *mirror = &bridge->mirror;
    if (bridge->turn != TURN_FETCHED)
        return 0;
    if (mirror_commit(mirror) < 0) {
        if (bridge->error)
            return -1;
        return fail(&bridge->error, EBADMSG, "the guest left a file unfinished");
    }
    struct bridged_command *command = bridge_find(bridge, bridge->turn_id);
    const char *staging = guest_staging_folder(bridge->inside.plan);
    enum note_kind kind = mirror->problem.count ? NOTE_LOSS : NOTE_PLAIN;
    bridge_add_note(command, kind, mirror_describe_turn(&arena, mirror, staging));
    mirror_clear_notes(mirror);
    command->done = true;
    command->give_up_at = clock_now() + FLUSH_TIMEOUT;
    if (!bridge->inside.plan->keeper.outlives_commands && !command->cut_short)
        command->drained_by = clock_now() + DRAIN_TIMEOUT;
    bridge->turn = TURN_FREE;
    if (arena.failed)
        return fail_memory(&bridge->error);
    return 0;
}

static struct bridged_command *find_unfetched(struct bridge *bridge)
{
    each (command, bridge->commands) {
        if (!command->id || command->done)
            continue;
        if (command->ended)
            return command;
    }
    return NULL;
}

static int fetch_next(struct bridge *bridge)
{
    if (bridge->turn != TURN_FREE)
        return 0;
    const struct bridged_command *command = find_unfetched(bridge);
    if (!command)
        return 0;
    bridge->turn = TURN_FETCHING;
    bridge->turn_id = command->id;
    struct outgoing fetch = {.type = LINK_FETCH, .data = &command->id, .size = sizeof command->id};
    if (channel_post(&bridge->link, &fetch) < 0)
        return log_explain(&bridge->log, "the guest ended unasked", &bridge->error);
    return 0;
}

/* Tells the keeper that the command is finished, and frees its slot. */
static int clear_command(struct bridge *bridge, struct bridged_command *command)
{
    if (bridge->network.was_full)
        bridge_add_note(command, NOTE_PLAIN,
                        "a connection was reset, because the guest had as many as it can have "
                        "(1,024, or the hard limit on open files)");
    bridge->network.was_full = false;
    if (command->notes.failed)
        return fail_memory(&bridge->error);
    struct event event = {.id = command->id, .status = command->status};
    if (bridge_send_event(bridge, MSG_CLEARED, event, NULL, buf_text(&command->notes)) < 0)
        return -1;
    for (size_t i = 0; i < SCRIPT_FILES_MAX; i++)
        fd_close(&command->files[i]);
    buf_free(&command->notes);
    command->id = 0;
    return 0;
}

/* The guest ends with its only command, and would take what that has sent last along. */
static bool waits_for_connections(struct bridge *bridge, struct bridged_command *command)
{
    if (!command->drained_by)
        return false;
    if (!link_sockets_delivered(&bridge->network.sockets) && !command->cut_short) {
        if (clock_now() < command->drained_by)
            return true;
        bridge_add_note(command, NOTE_PLAIN,
                        "the last bytes that the command sent on a connection were not taken in "
                        "time, and are lost");
    }
    command->drained_by = 0;
    return false;
}

int bridge_clear_finished(struct bridge *bridge)
{
    each (command, bridge->commands) {
        if (!command->id || !command->done)
            continue;
        if (waits_for_connections(bridge, command))
            continue;
        if (!tunnel_delivered(&bridge->tunnel, command->id)) {
            bool gives_up = command->cut_short && clock_now() >= command->give_up_at;
            if (!gives_up)
                continue;
            bridge_add_note(command, NOTE_LOSS,
                            "the end of the command's output was not read in time");
        }
        if (clear_command(bridge, command) < 0)
            return -1;
    }
    return 0;
}

int bridge_finish_commands(struct bridge *bridge)
{
    if (commit_fetched(bridge) < 0)
        return -1;
    if (bridge_clear_finished(bridge) < 0)
        return -1;
    return fetch_next(bridge);
}
