/* One of a connection's two sockets, with or without TLS. No call waits. */
#pragma once

#include "common/base/buf.h"
#include "relay/intercept/libraries.h"

/* One TLS record, and how much is worth one system call. */
enum { SIDE_INPUT_SIZE = 16 * 1024, SIDE_BATCH_SIZE = 128 * 1024 };

/* Bytes that somebody else holds. */
struct slice {
    const char *data;
    size_t size;
};

struct side {
    int socket;           /* The connection's, which closes it. */
    gnutls_session_t tls; /* Or NULL. */
    bool is_shaking_hands;
    int handshake_error; /* One of GnuTLS's, or 0. */

    char room[SIDE_INPUT_SIZE];
    struct slice input; /* What has been received into `room`, and not yet used. */
    bool has_ended;     /* Nothing more will be received. */
    bool was_cut;       /* That was by a reset or an error. */

    char batch[SIDE_BATCH_SIZE];
    struct slice unread; /* Of `batch`, which holds what has come from the socket. */

    struct buf output; /* For the caller to add to. */
    struct buf wire;   /* That, as the socket is to get it. */
    bool has_said_goodbye;
    bool is_broken;   /* Nothing more can be sent, and the output is dropped. */
    bool is_finished; /* The peer has been told that nothing more will come. */
    uint64_t received, sent;
};

int side_begin_as_server(struct side *side, gnutls_certificate_credentials_t credentials);
/* The handshake fails unless the peer's certificate is for `host`, which must outlast the side. */
int side_begin_as_client(struct side *side, gnutls_certificate_credentials_t roots,
                         const char *host, gnutls_typed_vdata_st checks[2]);
/* The next three return whether anything has changed. */
bool side_shake_hands(struct side *side);
/* It receives only when the earlier input has been used. */
bool side_receive(struct side *side);
bool side_send(struct side *side);
/* Ends the sending direction, once all output has gone. */
void side_finish(struct side *side);
void side_free(struct side *side);

static inline bool side_is_flushed(const struct side *side)
{
    return side->output.length == 0 && side->wire.length == 0;
}

/* No more output should be added until some has gone. */
static inline bool side_is_full(const struct side *side)
{
    return side->output.length + side->wire.length >= SIDE_BATCH_SIZE;
}

static inline void slice_skip(struct slice *slice, size_t size)
{
    slice->data += size;
    slice->size -= size;
}
