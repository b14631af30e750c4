/* A client's request, from its arrival until its answer. */
#pragma once

#include "revision.h"

#define HANDLE_SIZE 48

/* A client as the server sees it: the one client on stdio, or one POST. */
struct peer {
    struct line_writer out;
    enum revision revision;         /* The revision of the requests that name none. */
    bool initialized;               /* It has agreed on `revision`. */
    bool stateless;                 /* It has named a revision in a request, with no handshake. */
    bool can_ask;                   /* In its handshake, it offered to ask the person. */
    struct client *owner;           /* It may use only the sessions and jobs of this owner. */
    char conversation[HANDLE_SIZE]; /* A request's id is unique within one conversation. */
    size_t open;                    /* The number of its requests that have no answer yet. */
    int refusal;                    /* The code of the last error from the protocol, or 0. */
};

/* The requests of a batch are answered together, when the last of them is done. */
struct batch {
    json_object *responses;
    size_t waiting;
};

/* Where the answer to one request goes. Answer it, or drop it, exactly once. */
struct request {
    struct peer *peer;
    json_object *id;
    enum revision revision;
    struct batch *batch; /* Or NULL. */
    bool text_only;      /* Its result gets no structuredContent. */
    bool can_ask;        /* It is stateless, and its client offers to ask the person. */
    char ignored[64];    /* The names of arguments that it gave to a tool which takes none. */
};

/* The caller counts as a member of the new batch until it calls batch_leave. */
struct batch *batch_new(void);
/* When the last member leaves, the responses are sent and the batch is freed. */
void batch_leave(struct peer *peer, struct batch *batch);

/* An `id` that is not valid becomes NULL. `batch` may be NULL. */
struct request request_open(struct peer *peer, json_object *id, struct batch *batch);
/* Each of these three ends the request, and leaves it all zero. */
void answer(struct request *request, json_object *result);
void request_refuse(struct request *request, int code, const char *message);
/* Sends a whole response. With NULL it drops the request, which may have ended already. */
void answer_with(struct request *request, json_object *response);

/* Whether the request has this id in the peer's conversation. A NULL `id` matches all its own. */
bool request_matches(const struct request *request, const struct peer *peer, json_object *id);
