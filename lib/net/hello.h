/* Which host the first bytes of a connection name: a TLS hello's SNI, or HTTP's Host. */
#pragma once

#include "policy/rules.h"

enum { HELLO_MAX = 32 * 1024 };

enum hello {
    HELLO_INCOMPLETE, /* More bytes are needed. */
    HELLO_FINE,       /* Another protocol, no name, or the expected one. */
    HELLO_FOREIGN     /* Another name, or TLS or HTTP that cannot be read. */
};

/* Looks at up to HELLO_MAX bytes. With HELLO_FOREIGN, `other` is the name, or "" if unreadable. */
enum hello hello_inspect(const uint8_t *data, size_t size, const char *expected,
                         char other[HOST_NAME_SIZE]);
