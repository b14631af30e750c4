/* The relay's state, which the files of this folder share. */
#pragma once

#include "common/base/watch.h"
#include "common/network/interception.h"
#include "common/network/relay_protocol.h"
#include "common/network/traffic.h"
#include "relay/hello.h"
#include "relay/lookup.h"
#include "relay/plain_reply.h"
#include "relay/plain_request.h"

enum { CHUNK_SIZE = 256 * 1024 };

enum connection_state {
    CONNECTION_RESOLVING,
    CONNECTION_CONNECTING,
    CONNECTION_ASKING_PROXY,
    CONNECTION_OPEN,
    CONNECTION_CLOSED
};

enum target_kind {
    TARGET_PUBLISHED, /* A client of a published port. No rule applies, and nothing is read. */
    TARGET_NAME,
    TARGET_ADDRESS,
    TARGET_LOCALHOST
};

/* What a command wants to reach. */
struct target {
    enum target_kind kind;
    char host[HOST_NAME_SIZE]; /* The name, or the address as text. */
    struct endpoint endpoint;
    uint32_t run;
};

static inline struct far_end target_far_end(const struct target *target)
{
    return (struct far_end){target->kind == TARGET_NAME ? target->host : NULL, target->endpoint};
}

/* One direction of a connection. */
struct flow {
    bool ended;
    bool broken;    /* Its receiver is gone. */
    uint64_t bytes; /* Not yet counted in the relay's traffic. */
};

/* A connection through a proxy that gives no tunnel. */
struct plain_http {
    unsigned tunnel_status; /* The proxy's answer to CONNECT. It is 0 for any other connection. */
    bool has_stream;
    struct plain_request request;
    struct plain_reply reply;
    struct buf to_proxy, to_command; /* Translated, and not yet sent. */
};

struct connection {
    struct connection *next;
    enum connection_state state;
    int inside, outside;
    struct flow up, down;

    /* The rest is for a connection that a command makes. */
    uint64_t id;
    struct target target;
    bool proxied;
    bool owes_answer;   /* The command's connect still waits. */
    bool failed;        /* It was never made, so it is no traffic. */
    bool counted;       /* It is among the traffic's connections. */
    uint64_t answer_by; /* The connect then succeeds, whether or not the far end has answered. */
    uint64_t retry_at;  /* For the present step. */
    struct address_list vetted;    /* The target's addresses that may be reached. */
    struct address_list addresses; /* Those to try: the vetted ones, or the proxy's. */
    size_t tried;
    bool inspected;
    struct hello_stream hello;
    struct plain_http plain;
    bool is_intercepted;       /* Its host has a secret or a rule on requests. */
    struct exchange *exchange; /* For such a one, once it is open. */
};

/* A lookup of the sandbox. */
struct query {
    struct dns_question question;
    uint8_t packet[DNS_PACKET_MAX];
    struct sockaddr_storage sender;
    socklen_t sender_length;
};

enum { WAITING_QUERIES_MAX = 64 };

struct relay {
    struct channel orders;
    int events; /* An epoll set. */
    struct arena arena;
    struct proxy proxy;
    struct interception interception;
    struct interceptor *interceptor; /* NULL unless that has a secret or a rule. */
    struct lookups lookups;

    struct arena rules_arena;
    host_rules rules;
    bool asks; /* After RELAY_ASK. */

    int resolver;
    strings names; /* The made-up address of each is its place in this list. */
    struct query waiting[WAITING_QUERIES_MAX]; /* For a real name server. */
    size_t waiting_count;

    struct connection *connections; /* The newest first. */
    size_t connection_count, connections_max;
    char *chunk; /* CHUNK_SIZE bytes, through which every connection copies. */

    struct arena traffic_arena;
    traffic_list traffic;

    uint64_t port_use_told_at;
    unsigned syncs_owed;
    uint64_t drain_until; /* NEVER, unless the keeper waits for REPORT_DRAINED. */
};
