/*
 * Sockets borrowed from a command. The command can make any call on one block, even close, so each
 * is cut short by a timer: the keeper's deadlines must not wait. A socket that has been sent to the
 * relay is closed in the same way.
 */
#pragma once

#include "common/network/address.h"

/* A duplicate of descriptor `fd` of the thread `tid`, or -1. */
int borrowed_socket(pid_t tid, int fd);
/* IPPROTO_TCP and the like, or -1. */
int borrowed_protocol(int socket);
/* Connects it to `listener`, a socket of the sandbox's loopback. Returns the other end, or -1. */
int borrowed_connect(int socket, int listener);
void borrowed_close(int *socket);

#define cleanup_borrowed __attribute__((cleanup(borrowed_close)))
