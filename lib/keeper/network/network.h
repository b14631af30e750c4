/*
 * The keeper's end of the sandbox's network. It does what needs rights, and leaves every byte of a
 * command's traffic to the relay, a process that it does not trust and never waits for.
 *
 * Where hosts are allowed, network_new starts the relay. Elsewhere the first lookup or published
 * connection does, and that relay makes no socket. A keeper with uid 0 needs CAP_SETUID, CAP_SETGID
 * and CAP_SETPCAP for the relay to leave root, and CAP_KILL to end it afterwards.
 *
 * A live sandbox with no hosts also starts a standby, which can connect out but gets no byte of a
 * command until a host is allowed. It then takes the other relay's place.
 *
 * Every function but network_new and the two for a connect does nothing with a NULL network.
 */
#pragma once

#include "common/base/watch.h"
#include "keeper/network/network_hooks.h"
#include "keeper/network/relay_process.h"

struct network;

/* One command's wait for the relay to report all that it has seen. All zero is "not begun". */
struct network_wait {
    bool begun;
    uint64_t sync;
};

/* Loads a relay before the plan has come. */
void network_preload_relay(struct relay_process *relay);
/* `message` is the caller's MSG_NETWORK, or empty. It takes over `preloaded`, which may be none. */
struct network *network_new(const struct plan *plan, const struct network_hooks *hooks,
                            void *context, struct message *message, struct relay_process *preloaded,
                            sbx_error **err);
/* Takes the sockets that init made inside. Any may be -1. */
void network_attach(struct network *network, int resolver, int listener4, int listener6);
void network_watch(const struct network *network, struct watch *watch);
void network_step(struct network *network, const struct watch *watch);

/* Answers the call through the hooks, now or later. It may take *socket, which is borrowed. */
void network_connect(struct network *network, int *socket, const struct endpoint *destination,
                     struct network_call call);
/* Has the relay judge a connect that the person was asked about. */
void network_resume_connect(struct network *network, uint64_t id);
/* The plan has got more hosts. */
void network_renew_rules(struct network *network);
/* Takes `socket`, which is -1 if nothing listens on that port. */
void network_connected_inside(struct network *network, uint16_t port, int socket);
/* Whether bytes have passed through a published port since the last call. */
bool network_take_port_use(struct network *network);

/*
 * Begins `wait` if it is new. True once the relay has judged and counted all that was sent before
 * that, or has had two seconds to. In the last case `result` says so.
 */
bool network_caught_up(struct network *network, struct network_wait *wait, struct result *result);
/* Moves the counts since the last call into `result`, and says there if the network is closed. */
void network_report(struct network *network, struct arena *arena, struct result *result);

/* Whether the relay may have something to pass on or to say, or a client could still connect. */
bool network_may_carry_bytes(const struct network *network);
/* The sandbox is gone. What it sent last still gets a short time to leave. */
void network_wind_down(struct network *network);
bool network_is_draining(const struct network *network);
/* Ends the relay and waits until it is gone, at the end of the keeper's life. */
void network_stop(struct network *network);
