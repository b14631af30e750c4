/* How the keeper's end of the network calls back into the rest of the keeper. */
#pragma once

#include "common/wire/messages.h"

/* A connect that waits for its answer. */
struct network_call {
    uint32_t run;
    uint64_t notice;
};

/* In place of an errno: the kernel runs the call, and it meets a namespace with no route. */
enum { CALL_CONTINUES = -1 };

struct network_hooks {
    /* `run` is 0 if it is not known. Returns true if the sandbox is being killed. */
    bool (*refused)(void *context, uint32_t run, const struct violation *violation);
    /* `code` is 0, an errno or CALL_CONTINUES. */
    void (*answered)(void *context, struct network_call call, int code);
    /* Asks for a connection to a port inside. The answer is network_connected_inside. */
    void (*wants_inside)(void *context, uint16_t port);
    /* With --ask, a connect to a host that is not listed. It waits for network_resume_connect. */
    void (*asks)(void *context, uint64_t id, struct network_call call, const char *host,
                 uint16_t port);
};
