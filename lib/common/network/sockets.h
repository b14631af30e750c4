/* Questions about a socket, and ways to end one. */
#pragma once

#include "common/network/address.h"

/* The value of a SOL_SOCKET option, or -1. */
int socket_option(int socket, int option);
bool socket_local_end(int socket, struct endpoint *endpoint);
/* False if the socket is not connected. */
bool socket_peer(int socket, struct endpoint *endpoint);
bool socket_is_connected(int socket);
/* Closes *socket if it is open, so that its peer sees a reset instead of an orderly end. */
void socket_reset(int *socket);
/* A non-blocking stream socket that listens at `address`. */
int socket_listen(const struct sockaddr *address, socklen_t length);
