/* A client's request, from its arrival until its answer. */
#pragma once

#include "revision.h"

#define HANDLE_SIZE 48

/* Whom the server talks to: the one client on stdio, or one POST. */
struct peer {
    struct line_writer out;
    enum revision revision; /* For the requests that name none. */
    bool initialized, met_stateless;
    const void *owner;              /* Of the sessions and jobs that it may use. */
    char conversation[HANDLE_SIZE]; /* Within which a request's id is unique. */
    size_t open;                    /* Its requests that have no answer yet. */
    int refusal;                    /* The code of the last that the protocol itself refused. */
};

/* Where the answer to one request goes. Answer it, or drop it, exactly once. */
struct request {
    struct peer *peer;
    json_object *id;
    enum revision revision;
    struct batch *batch;
    char ignored[64]; /* The arguments that it gave to a tool which has none, for a note. */
};

struct batch {
    json_object *responses;
    size_t waiting;
};

struct request request_open(struct peer *peer, json_object *id, struct batch *batch);
void batch_leave(struct peer *peer, struct batch *batch);
void answer(struct request *request, json_object *result);
/* Sends a whole response, or with NULL none. */
void answer_with(struct request *request, json_object *response);
void request_refuse(struct request *request, int code, const char *message);
/* Whether a cancellation means this request: see tasks_cancel. */
bool request_matches(const struct request *request, const struct peer *peer, json_object *id);
