/*
 * What the keeper and the relay say to each other.
 *
 * The keeper sends orders over a channel, with descriptors attached. The relay reads a command's
 * bytes and may be taken over by them, so it can answer only with records of one size, through a
 * pipe, which carries no descriptor. A record holds numbers, names and paths, and never a sentence.
 *
 * A connection is a destination (RELAY_CONNECT) and a stream (RELAY_STREAM) with the same id. The
 * relay does not know where the stream comes from, and takes it at any time after the destination.
 */
#pragma once

#include "common/network/host_rules.h"

/* The keeper's executable is the relay's too, when it is started under this name. */
#define RELAY_NAME "sbx-relay"

/* The descriptors that the relay starts with. */
enum { RELAY_ORDERS_FD = 3, RELAY_REPORTS_FD, RELAY_RECEIPTS_FD, RELAY_FIRST_FREE_FD };

enum { RELAY_CONNECTIONS_MAX = 4096 };

/* How long the last bytes of an ended sandbox may take to leave. */
#define RELAY_DRAIN_TIME (2 * SECOND)

enum relay_order {
    /*
     * Comes first. With a file of struct relay_settings, the relay may connect out. Into a second
     * file it writes struct trust_files, and then sends REPORT_READY.
     */
    RELAY_SETUP = 1,
    /* host_rules, in place of the earlier ones. Connections that they forbid are reset. */
    RELAY_RULES,
    RELAY_RESOLVER, /* The socket on which the sandbox's lookups arrive. */
    RELAY_CONNECT,  /* struct relay_destination. The reply is REPORT_ANSWER. */
    RELAY_STREAM,   /* A uint64_t id, with its stream. Without one, the connection is given up. */
    RELAY_JOIN,     /* Two streams to copy between, unread: the sandbox's, then the client's. */
    RELAY_SYNC,     /* Judge all that has arrived, send the counts, then REPORT_SYNCED. */
    RELAY_DRAIN,    /* The sandbox is gone. Send on its last bytes, the counts, REPORT_DRAINED. */
    RELAY_ASK /* Give names that are not listed an address too, so that their connects come. */
};

struct relay_destination {
    uint64_t id;
    uint64_t patience; /* After this long, the answer is yes although the far end is silent. */
    uint32_t run;      /* Comes back in a refusal. */
    struct endpoint endpoint;
    bool may_ask; /* If it is not listed, the reply is REPORT_QUESTION. */
};

enum report_type {
    REPORT_ANSWER = 1,
    /* The relay then waits for a receipt of one byte, so the keeper acts before the command can. */
    REPORT_REFUSAL,
    REPORT_TRAFFIC,
    REPORT_SYNCED,
    REPORT_DRAINED,
    REPORT_PROXY, /* The operator's proxy did not carry an allowed connection. */
    REPORT_READY,
    REPORT_REQUEST,         /* Once when it is judged, and again with its status. */
    REPORT_REFUSED_REQUEST, /* Waits for a receipt, like REPORT_REFUSAL. */
    REPORT_FAILURE,         /* The relay could not start, and exits. */
    REPORT_QUESTION,
    REPORT_PORT_USED /* Bytes have passed through a published port. */
};

/* An answer's code is 0, an errno, or this: the rules do not list the destination. */
enum { ANSWER_NOT_LISTED = -1 };

struct relay_answer {
    uint64_t id;
    int32_t code;
};

struct relay_question {
    uint64_t id;
    char host[HOST_NAME_SIZE];
};

enum refusal_kind {
    REFUSED_NAME,            /* The name is not listed. For a lookup, the port is 0. */
    REFUSED_ADDRESS,         /* The address, which `host` spells, is not listed. */
    REFUSED_PRIVATE_NAME,    /* The name leads only to private addresses, such as `address`. */
    REFUSED_PRIVATE_ADDRESS, /* The address is in a listed range, but it is the host's own. */
    REFUSED_OTHER_HOST,      /* The first bytes sent to `host` named `other`. */
    REFUSED_UNREADABLE,      /* The first bytes sent to `host` could not be read. */
    REFUSAL_KINDS
};

struct relay_refusal {
    uint32_t kind;
    uint32_t run; /* 0 if it is not known. */
    uint16_t port;
    struct address address;
    char host[HOST_NAME_SIZE];
    char other[HOST_NAME_SIZE];
};

struct relay_traffic {
    uint64_t connections, sent, received;
    uint16_t port;
    char host[HOST_NAME_SIZE];
};

enum proxy_trouble {
    PROXY_SILENT,             /* It cannot be reached, or gave no answer in HTTP. */
    PROXY_REFUSED_TUNNEL,     /* It answered CONNECT with `status`. */
    PROXY_REFUSED_REQUEST,    /* A plain request got `status`, from the proxy or from the host. */
    TROUBLE_BAD_CERTIFICATE,  /* The rest are about a connection whose requests are read. */
    TROUBLE_NO_TLS,           /* The handshake with the server failed for another reason. */
    TROUBLE_NOT_TRUSTED,      /* The one with the command did. */
    TROUBLE_UNREADABLE_REPLY, /* It could not be searched for secrets, or was no HTTP. */
    TROUBLE_NOT_FILLED,       /* A placeholder was sent as it is. */
    PROXY_TROUBLES
};

struct relay_proxy_trouble {
    uint32_t kind;
    uint32_t status;
    uint16_t port;
    char host[HOST_NAME_SIZE];
};

enum { METHOD_SIZE = 16, LOGGED_PATH_SIZE = 512, LOGGED_REF_SIZE = 128, LOGGED_NAMES_SIZE = 256 };

/* The texts have only the bytes that request_words.h lets through. */
struct relay_request {
    uint64_t id;
    uint32_t run;
    uint32_t status;  /* 0 until the server has answered. */
    uint32_t verdict; /* An enum request_verdict. */
    uint16_t port;
    uint8_t over_tls;
    char host[HOST_NAME_SIZE];
    char method[METHOD_SIZE];
    char path[LOGGED_PATH_SIZE];     /* Without the query. */
    char ref[LOGGED_REF_SIZE];       /* Of a push, the one that was refused. */
    char secrets[LOGGED_NAMES_SIZE]; /* The names of those that were put in, with commas. */
};

enum relay_step {
    STEP_SETUP,
    STEP_IDENTITY,
    STEP_RIGHTS,
    STEP_LANDLOCK,
    STEP_FILTER,
    STEP_LIBRARIES,
    STEP_AUTHORITY,
    RELAY_STEPS
};

struct relay_failure {
    uint32_t step;
    int32_t code;
};

struct relay_report {
    uint32_t type;
    union {
        struct relay_refusal refusal;
        struct relay_answer answer;
        struct relay_question question;
        struct relay_traffic traffic;
        struct relay_failure failure;
        struct relay_proxy_trouble proxy;
        struct relay_request request;
        uint32_t open_connections; /* With REPORT_SYNCED. */
    };
};

_Static_assert(sizeof(struct relay_report) <= PIPE_BUF, "a pipe must take a record whole");
