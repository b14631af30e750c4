/*
 * Sockets borrowed from a command. The command can make any call on one block, even close, so each
 * is cut short by a timer: the keeper's deadlines must not wait.
 */
#pragma once

#include "common/network/host_rules.h"

/* A duplicate of descriptor `fd` of the thread `tid`, or -1. */
int borrowed_socket(pid_t tid, int fd);
/* IPPROTO_TCP and the like, or -1. */
int borrowed_protocol(int socket);
/* Starts connecting it to `endpoint`. Returns its own port, or -1. */
int borrowed_connect(int socket, const struct endpoint *endpoint);
void borrowed_close(int *socket);

#define cleanup_borrowed __attribute__((cleanup(borrowed_close)))

int socket_option(int socket, int option);
/* The near or the far end of a socket. */
bool socket_end(int socket, bool far, struct endpoint *endpoint);
