/* Turns a proxy's reply to an HTTP request into one for the command. Pure functions. */
#pragma once

#include "common/base/buf.h"

enum reply_stage {
    REPLY_HEAD,
    REPLY_BODY, /* It lasts until the proxy closes the connection. */
    REPLY_DONE  /* The body is withheld. */
};

struct plain_reply {
    bool has_password; /* The request carried the proxy's. */
    enum reply_stage stage;
    unsigned status; /* Once the head has passed. */
};

/* As request_translate, for the other direction. */
ssize_t reply_translate(struct plain_reply *reply, const char *data, size_t size, struct buf *out);
