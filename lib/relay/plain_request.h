/* Turns a command's HTTP request into one for a proxy. Pure functions. */
#pragma once

#include "common/network/proxy.h"

enum request_stage {
    REQUEST_HEAD,
    REQUEST_BODY,
    REQUEST_CHUNK_SIZE,
    REQUEST_CHUNK,
    REQUEST_CHUNK_END,
    REQUEST_LAST_LINE,
    REQUEST_DONE
};

struct plain_request {
    const struct proxy *proxy;
    const char *host; /* The request goes here, whatever it names. */
    uint16_t port;
    enum request_stage stage;
    uint64_t left; /* Of the body or the chunk. */
};

/*
 * Takes the next part of the request from `data`, and adds to `out` what the proxy is to get.
 * Returns how many bytes it took, 0 if it needs more, or -1 if they cannot be passed on.
 */
ssize_t request_translate(struct plain_request *request, const char *data, size_t size,
                          struct buf *out);
