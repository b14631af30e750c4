/* The state of the keeper's end of the network, which the files of this folder share. */
#pragma once

#include "keeper/network/network_hooks.h"
#include "keeper/network/relay_process.h"
#include "keeper/network/request_log.h"

enum network_state {
    NETWORK_IDLE,     /* Nothing has needed the relay yet. */
    NETWORK_RUNNING,  /* The relay has been started. */
    NETWORK_DRAINING, /* The sandbox is gone, and the relay sends on its last bytes. */
    NETWORK_ENDED,    /* That is done. */
    NETWORK_LOST      /* The relay died or failed. It is not started again. */
};

struct published_listener {
    int socket;
    uint16_t port; /* Inside. */
    bool asking;   /* Init has been asked for a connection to the port. */
    unsigned failures;
    uint64_t retry_at; /* Or 0. */
};

struct network {
    const struct plan *plan;
    const struct network_hooks *hooks;
    void *context;
    struct arena arena;

    enum network_state state;
    struct relay_process relay;
    struct relay_process standby; /* It may connect out, and waits for the first allowed host. */
    int trust_file;               /* For the relay to write, if it reads requests. Otherwise -1. */
    const char *failure;          /* Why the relay could not start, as a note, or NULL. */

    /* On the sandbox's loopback. */
    int resolver, listener4, listener6;

    struct waiting_connect *connects;
    size_t connect_count;
    uint64_t last_connect_id;
    VEC(struct published_listener) published;

    bool owes_receipt; /* The relay waits for it until the sandbox is gone. */
    bool port_was_used;
    bool has_connections; /* The relay may have some, or counts that it has not sent. */
    uint64_t syncs_asked, syncs_done;
    uint64_t sync_deadline; /* For the oldest that is not done. */
    bool relay_is_late;     /* That deadline has passed. */
    uint64_t drain_deadline;
    struct request_log requests;
    struct arena traffic_arena;
    traffic_list traffic;
    strings proxy_notes; /* They lie in `traffic_arena`, and leave with the traffic. */
};
