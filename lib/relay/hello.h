/* Which host the first bytes of a connection name: a TLS hello's SNI, or HTTP's Host. */
#pragma once

#include "common/base/buf.h"
#include "relay/hello_verdict.h"

/* Reads up to HELLO_MAX bytes. With HELLO_OTHER_HOST, `other` is the name, or "" if unreadable. */
enum hello hello_inspect(const uint8_t *data, size_t size, const char *expected,
                         char other[HOST_NAME_SIZE]);

/*
 * What a connection has sent while it was undecided. Such bytes cannot be held back, since in
 * another protocol the client may be waiting for their answer.
 */
struct hello_stream {
    struct buf passed; /* The first HELLO_MAX bytes. */
    size_t matched;    /* How much of an HTTP version the last bytes were. */
};

/* The verdict on the stream with `data` added. With `ended`, the client will send no more. */
enum hello hello_judge(const struct hello_stream *stream, const uint8_t *data, size_t size,
                       bool ended, const char *expected, char other[HOST_NAME_SIZE]);
/* Adds bytes that were sent on under HELLO_UNDECIDED. */
void hello_pass(struct hello_stream *stream, const uint8_t *data, size_t size);
