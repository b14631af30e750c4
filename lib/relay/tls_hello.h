/* The server name in a TLS ClientHello (RFC 8446, 6066). Pure functions. */
#pragma once

#include "relay/hello_verdict.h"

/* Whether a server could take these bytes for TLS. True also while there are too few to tell. */
bool tls_may_begin(const uint8_t *data, size_t size);
/* `size` is at most HELLO_MAX. `other` gets the last name that was read, or "". */
enum hello tls_hello_inspect(const uint8_t *data, size_t size, const char *expected,
                             char other[HOST_NAME_SIZE]);
