/* What the files of the bridge share. */
#pragma once

#include "tiers/guest/bridge.h"

/* bridge_commands.c */
/* The command with this id, or NULL. The id 0 finds a free slot. */
struct bridged_command *bridge_find(struct bridge *bridge, uint32_t id);
/* Sends the keeper an event, then `result` unless it is NULL, then `notes`. */
int bridge_send_event(struct bridge *bridge, uint32_t type, struct event event,
                      struct result *result, const char *notes);
/* Adds a line to the command's notes, unless `text` is empty. */
void bridge_add_note(struct bridged_command *command, enum note_kind kind, const char *text);
/* The tunnel's `lost` function. Its context is the bridge. */
void bridge_note_lost_output(void *context, uint32_t id, int stream);

/* bridge_from_guest.c */
/* Handles the messages that have arrived, without waiting for more. */
int bridge_read_guest(struct bridge *bridge);
/* The mirror's `flush` function. Its context is the bridge. */
int bridge_flush_link(void *context);

/* bridge_from_keeper.c: handles the keeper's messages, until one of them begins a turn. */
int bridge_read_keeper(struct bridge *bridge);

/* bridge_finish.c: takes each command that has ended as far towards MSG_CLEARED as it can go. */
int bridge_finish_commands(struct bridge *bridge);
/* Only the last step of that. */
int bridge_clear_finished(struct bridge *bridge);
