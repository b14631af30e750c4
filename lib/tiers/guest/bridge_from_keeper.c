/* Passes the keeper's commands and orders on to the guest. */
#include "common/base/file.h"
#include "tiers/guest/bridge_parts.h"

/* The standard streams come first, in order. Anything after them is a script's memory file. */
enum { FIRST_SCRIPT_FILE = 3 };

static int take_streams(struct bridge *bridge, struct guest_launch *wanted, struct message *message)
{
    wanted->merged = fd_same_file(message->fds[STDOUT_FILENO], message->fds[STDERR_FILENO]);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (stream == STDERR_FILENO && wanted->merged)
            break;
        bool sending = stream == STDIN_FILENO;
        int fd = fd_take(&message->fds[stream]);
        if (tunnel_add(&bridge->tunnel, wanted->launch.id, stream, fd, sending) < 0)
            return -1;
    }
    return 0;
}

static void take_script_files(struct bridged_command *command, struct arena *arena,
                              struct guest_launch *wanted, struct message *message)
{
    for (size_t i = 0; i < SCRIPT_FILES_MAX; i++) {
        size_t position = FIRST_SCRIPT_FILE + i;
        if (position >= message->fd_count)
            return;
        command->files[i] = fd_take(&message->fds[position]);
        command->numbers[i] = wanted->launch.fds.items[position].number;
        *vec_push(arena, &wanted->files) =
            script_file_read(arena, command->files[i], command->numbers[i]);
    }
}

/* The host's changes go first, so that the command sees them. */
static int send_command(struct bridge *bridge, struct bridged_command *command, struct arena *arena,
                        struct guest_launch *wanted, struct message *message)
{
    if (mirror_send(&bridge->mirror) < 0)
        return -1;
    if (take_streams(bridge, wanted, message) < 0)
        return -1;
    take_script_files(command, arena, wanted, message);
    if (arena->failed)
        return fail_with(ENOMEM);
    struct outgoing start = {.type = LINK_START, .codec = guest_launch_codec, .data = wanted};
    return channel_post(&bridge->link, &start);
}

static int start_command(struct bridge *bridge, struct message *message)
{
    cleanup_arena struct arena arena = {0};
    struct guest_launch wanted = {0};
    struct bridged_command *command = bridge_find(bridge, 0);
    if (!command)
        command = vec_push(&bridge->inside.arena, &bridge->commands);
    if (bridge->inside.arena.failed)
        return fail_errno(&bridge->error, "cannot read the command");
    if (message_decode(message, launch_codec, &wanted.launch, &arena) < 0)
        return fail_errno(&bridge->error, "cannot read the command");
    *command = (struct bridged_command){.id = wanted.launch.id, .files = {-1, -1, -1}};
    if (send_command(bridge, command, &arena, &wanted, message) < 0) {
        if (bridge->error)
            return -1;
        return fail_errno(&bridge->error, "cannot send the guest its command");
    }
    bridge->turn = TURN_STARTING;
    bridge->turn_id = command->id;
    return 0;
}

/* MSG_SIGNAL or MSG_CANCEL. An order for a command that is gone is dropped. */
static void pass_order(struct bridge *bridge, const struct message *message)
{
    struct order order;
    if (message_value(message, &order, sizeof order) < 0)
        return;
    struct bridged_command *command = bridge_find(bridge, order.id);
    if (!command)
        return;
    if (message->type == MSG_CANCEL)
        command->cut_short = true;
    struct outgoing copy = {.type = message->type, .data = &order, .size = sizeof order};
    (void)channel_post(&bridge->link, &copy);
}

static int obey(struct bridge *bridge, struct message *message)
{
    switch (message->type) {
    case MSG_START:
        return start_command(bridge, message);
    case MSG_DIAL:
    case MSG_CONNECT:
        if (bridge_network_from_keeper(&bridge->network, message) < 0)
            return fail_errno(&bridge->error, "cannot pass a connection to the guest");
        return 0;
    default:
        pass_order(bridge, message);
        return 0;
    }
}

int bridge_read_keeper(struct bridge *bridge)
{
    while (bridge->turn == TURN_FREE) {
        cleanup_message struct message message = {0};
        int received = channel_receive(&bridge->inside.keeper, &message);
        if (received <= 0)
            return received;
        if (obey(bridge, &message) < 0)
            return -1;
    }
    return 0;
}
