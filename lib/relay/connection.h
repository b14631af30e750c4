/* The relay's state and its connections. Only this folder uses them. */
#pragma once

#include "common/network/proxy.h"
#include "relay/hello.h"
#include "relay/lookup.h"
#include "relay/relay.h"

enum { LINKS_MAX = 4096, LINK_CHUNK = 256 * 1024 };

enum link_state { LINK_RESOLVING, LINK_CONNECTING, LINK_ASKING_PROXY, LINK_OPEN, LINK_CLOSED };

/* One direction of a connection. */
struct flow {
    bool ended, broken;
    uint64_t bytes; /* Not yet counted in the relay's traffic. */
};

struct link {
    struct link *next;
    enum link_state state;
    int inside, outside;
    struct flow up, down;

    /* For a connection that a command makes. */
    char host[HOST_NAME_SIZE]; /* The name, or the address as text; "" for a published port. */
    struct endpoint destination;
    bool named, local, proxied, inspected, counted;
    struct hello_stream hello;
    struct relay_call call;
    int borrowed;       /* The command's socket, until the call is answered. */
    uint64_t answer_by; /* The call is then let through, whether or not the far end has answered. */
    uint64_t retry_at;  /* For the present step. */
    struct address_list addresses;
    size_t tried;
};

struct published {
    int listener;
    uint16_t port;
    bool asking;
    unsigned failures;
    uint64_t retry_at;
};

struct relay {
    const struct plan *plan;
    const struct relay_hooks *hooks;
    void *context;
    struct arena arena;
    struct proxy proxy;
    struct lookups lookups;

    int resolver, listeners[2], events;
    strings names; /* The made-up address of each is its place in this list. */
    VEC(struct published) published;
    struct link *links;
    size_t link_count;
    char *chunk;
    uint64_t sending_until;

    struct arena traffic_arena;
    traffic_list traffic;
};

/* link.c */
struct link *link_new(struct relay *relay);
/* Has the link woken when `fd` is ready. */
int link_watch(struct relay *relay, struct link *link, int fd);
/* Copies what can be copied. */
void link_pump(struct relay *relay, struct link *link);
/* With `reset`, both peers see a reset instead of an orderly end. */
void link_close(struct link *link, bool reset);
void link_refuse(struct relay *relay, const struct link *link, const char *host,
                 const char *reason);
void link_count(struct relay *relay, struct link *link);

/* dial.c */
void dial_advance(struct relay *relay, struct link *link);

/* resolver.c */
/* The name behind a made-up address, or NULL. */
const char *resolver_name(const struct relay *relay, const struct address *address);
