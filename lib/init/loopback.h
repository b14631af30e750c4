/* The sandbox's own network: nothing but lo, and the sockets through which the keeper serves it. */
#pragma once

#include "init/init.h"

struct network_maker {
    pid_t pid;
    int socket; /* In the new namespace, once it is made. */
};

/* Making the namespace is the slowest single step, so a helper does it while init mounts. */
void network_begin(struct inside *inside, struct network_maker *maker);
/* Enters it with lo up. Hands over the resolver's socket and, if hosts are allowed, the relay's. */
int network_enter(struct inside *inside, struct network_maker *maker, sbx_error **err);
/* A connection to a port of the sandbox, or -1. */
int loopback_connect(uint16_t port);

/* For the two ends of a guest's network. Each returns -1 if it fails, and no socket blocks. */
/* Brings lo up in this process's namespace. */
int loopback_raise(void);
int loopback_listen(const char *address, uint16_t port);
/* The socket becomes writable when it is known whether the connection was made. */
int loopback_start_connecting(const char *address, uint16_t port);
/* The socket on which lookups arrive. */
int loopback_open_resolver(void);
/* A socket that is connected to that one. */
int loopback_reach_resolver(void);
