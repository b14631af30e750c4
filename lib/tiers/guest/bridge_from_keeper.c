/* Passes the keeper's commands and orders on to the guest. */
#include "common/base/file.h"
#include "tiers/guest/bridge_parts.h"

/* The standard streams come first, in order. Anything after them is a script's memory file. */
static int take_descriptors(struct bridge *bridge, struct arena *arena, struct guest_launch *wanted,
                            struct message *message, struct bridged_command *command)
{
    wanted->merged = fd_same_file(message->fds[1], message->fds[2]);
    for (int stream = 0; stream < 3 - wanted->merged; stream++)
        if (tunnel_add(&bridge->tunnel, command->id, stream, fd_take(&message->fds[stream]),
                       stream == STDIN_FILENO) < 0)
            return -1;
    for (size_t i = 0; i < SCRIPT_FILES_MAX && i + 3 < message->fd_count; i++) {
        command->files[i] = fd_take(&message->fds[i + 3]);
        command->numbers[i] = wanted->launch.fds.items[i + 3].number;
        *vec_push(arena, &wanted->files) =
            script_file_read(arena, command->files[i], command->numbers[i]);
    }
    return arena->failed ? -1 : 0;
}

static int start(struct bridge *bridge, struct message *message)
{
    cleanup_arena struct arena arena = {0};
    struct guest_launch wanted = {0};
    struct bridged_command *command = bridge_find(bridge, 0);
    if (!command)
        command = vec_push(&bridge->inside.arena, &bridge->commands);
    if (message_decode(message, launch_codec, &wanted.launch, &arena) < 0 ||
        bridge->inside.arena.failed)
        return fail_errno(&bridge->error, "cannot read the command");
    *command = (struct bridged_command){.id = wanted.launch.id, .files = {-1, -1, -1}};
    if (mirror_send(&bridge->mirror) < 0 ||
        take_descriptors(bridge, &arena, &wanted, message, command) < 0 ||
        channel_post(&bridge->link, &(struct outgoing){.type = LINK_START,
                                                       .codec = guest_launch_codec,
                                                       .data = &wanted}) < 0)
        return bridge->error ? -1 : fail_errno(&bridge->error, "cannot send the guest its command");
    bridge->turn = TURN_STARTING;
    bridge->turn_id = command->id;
    return 0;
}

int bridge_read_keeper(struct bridge *bridge)
{
    while (bridge->turn == TURN_FREE) {
        cleanup_message struct message message = {0};
        struct order order;
        int received = channel_receive(&bridge->inside.keeper, &message);
        if (received <= 0)
            return received;
        if (message.type == MSG_START) {
            if (start(bridge, &message) < 0)
                return -1;
            continue;
        }
        struct bridged_command *command = message_value(&message, &order, sizeof order) < 0
                                              ? NULL
                                              : bridge_find(bridge, order.id);
        if (command) {
            command->cut_short |= message.type == MSG_CANCEL;
            (void)channel_post(
                &bridge->link,
                &(struct outgoing){.type = message.type, .data = &order, .size = sizeof order});
        }
    }
    return 0;
}
