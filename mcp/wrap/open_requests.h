/* The client's requests that a wrapped server has not answered yet. */
#pragma once

#include "../rpc.h"

enum { OPEN_REQUESTS_MAX = 16384 };

struct pending_request {
    struct pending_request *next, *previous; /* In the order of arrival. */
    char *id;                                /* As JSON, in one spelling. */
    size_t copies;                           /* A client may use an id twice. */
    bool initializes;
};

struct open_requests {
    void *by_id; /* A balanced tree, so that no choice of ids makes it slow. */
    struct pending_request *first, *last;
    size_t count;
};

void requests_open(struct open_requests *open, json_object *id, bool initializes);
/* Returns whether it was open. `id` may be NULL. */
bool requests_close(struct open_requests *open, json_object *id, bool *initializes);
/* Closes the oldest and returns its id, or NULL if there is none. */
json_object *requests_take_oldest(struct open_requests *open);
