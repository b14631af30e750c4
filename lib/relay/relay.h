/*
 * The keeper's side of the sandbox's network: the stub resolver, and the relay that makes allowed
 * connections on a command's behalf.
 *
 * An allowed name resolves to a made-up address. When a command connects, the listener hands the
 * call here. The relay makes the real connection outside, connects the command's own socket to
 * itself over the sandbox's loopback, and copies bytes. It decides on its own copy of the address,
 * and a call that it does not take over meets a namespace with no route.
 */
#pragma once

#include "common/base/watch.h"
#include "common/wire/messages.h"

struct relay;

/* A connect that waits for its answer. */
struct relay_call {
    uint32_t run;
    uint64_t notice;
};

struct relay_hooks {
    /* `run` is 0 if it is not known. */
    void (*refused)(void *context, uint32_t run, const struct violation *violation);
    /* The connect returns 0 or fails with `code`. */
    void (*answered)(void *context, struct relay_call call, int code);
    /* Asks for a connection to a port inside; the answer is relay_connected_inside. */
    void (*wants_inside)(void *context, uint16_t port);
};

/* `network` is the caller's MSG_NETWORK, or empty. */
struct relay *relay_new(const struct plan *plan, const struct relay_hooks *hooks, void *context,
                        struct message *network, sbx_error **err);
/* Takes the sockets that init made inside; any may be -1. */
void relay_attach(struct relay *relay, int resolver, int listener4, int listener6);
void relay_watch(struct relay *relay, struct watch *watch);
void relay_step(struct relay *relay, const struct watch *watch);
void relay_answer_lookups(struct relay *relay);

/* Returns true if it took *socket and will answer the call. */
bool relay_connect(struct relay *relay, int *socket, const struct endpoint *destination,
                   struct relay_call call);
/* Takes `socket`, which is -1 if nothing listens on that port. */
void relay_connected_inside(struct relay *relay, uint16_t port, int socket);

/* The sandbox is gone. What it sent last still gets a short time to leave. */
void relay_wind_down(struct relay *relay);
bool relay_sending(const struct relay *relay);
/* Moves the counts since the last call into `traffic`. */
void relay_take_traffic(struct relay *relay, struct arena *arena, traffic_list *traffic);
