/* Finds the bridge's commands, keeps their notes, and sends their events to the keeper. */
#include "tiers/guest/bridge_parts.h"

struct bridged_command *bridge_find(struct bridge *bridge, uint32_t id)
{
    each (command, bridge->commands)
        if (command->id == id)
            return command;
    return NULL;
}

int bridge_send_event(struct bridge *bridge, uint32_t type, struct event event,
                      struct result *result, const char *notes)
{
    cleanup_buf struct buf body = {0};
    event.time = clock_now();
    buf_add(&body, &event, sizeof event);
    if (result)
        result_codec(&(struct codec){.out = &body}, result);
    buf_puts(&body, notes);
    if (body.failed)
        return -1;
    return channel_send_blocking(
        &bridge->inside.keeper,
        &(struct outgoing){.type = type, .data = body.data, .size = body.length});
}

void bridge_add_note(struct bridged_command *command, enum note_kind kind, const char *text)
{
    if (*text)
        buf_printf(&command->notes, "%c%s\n", kind, text);
}

void bridge_note_lost_output(void *context, uint32_t id, int stream)
{
    cleanup_error sbx_error *error = NULL;
    const char *name = stream == STDERR_FILENO ? "error" : "output";
    error_set_errno(&error, "cannot write the command's standard %s", name);
    struct bridged_command *command = bridge_find(context, id);
    if (command)
        bridge_add_note(command, NOTE_LOSS, error_message(error));
}

void bridge_pass_violation(struct bridge *bridge, const struct violation *violation)
{
    if (bridge_network_takes_attempt(&bridge->network, violation))
        return;
    (void)channel_send_blocking(
        &bridge->inside.keeper,
        &(struct outgoing){.type = MSG_VIOLATION, .codec = violation_codec, .data = violation});
}
