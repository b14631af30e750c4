/* What the readers of a connection's first bytes can conclude. */
#pragma once

#include "common/network/address.h"

enum { HELLO_MAX = 32 * 1024 };

/* Only HELLO_FINE and HELLO_OTHER_HOST are final: no bytes that follow would change them. */
enum hello {
    HELLO_INCOMPLETE, /* TLS or HTTP has begun. Hold the bytes until there are more. */
    HELLO_UNDECIDED,  /* The bytes name no other host and may pass, but look at the next too. */
    HELLO_FINE,       /* Another protocol, no name, or the expected one. */
    HELLO_OTHER_HOST  /* Another name, or TLS or HTTP that cannot be read. */
};
