/* Many streams over the link. Each has a window of its own, so a slow reader holds up no other. */
#pragma once

#include "common/base/watch.h"
#include "tiers/guest/link.h"

struct tunnel {
    struct channel *link;
    struct tunnel_stream *streams;
    /* Told, with errno set, when what arrived cannot be written. May be NULL. */
    void (*lost)(void *context, uint32_t run, int number);
    void *context;
};

/* Takes `fd`: with `sending` it is read and sent, and otherwise written with what arrives. */
int tunnel_add(struct tunnel *tunnel, uint32_t run, int number, int fd, bool sending);
void tunnel_watch(const struct tunnel *tunnel, struct watch *watch);
void tunnel_step(struct tunnel *tunnel, const struct watch *watch);
/* LINK_DATA, LINK_CREDIT or LINK_CLOSE. Fails if the peer breaks the rules. */
int tunnel_receive(struct tunnel *tunnel, const struct message *message);

/* The command has ended: sends what its pipes still hold, whatever the window. */
void tunnel_drain(struct tunnel *tunnel, uint32_t run);
/* Whether all that has arrived for a command has been written. */
bool tunnel_delivered(const struct tunnel *tunnel, uint32_t run);
/* Ends one stream of a command. */
void tunnel_close(struct tunnel *tunnel, uint32_t run, int number);
