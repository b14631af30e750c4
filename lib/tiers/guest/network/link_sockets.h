/*
 * TCP connections over the link, with a socket at each end of it. Each direction has a window of
 * its own, so a stalled connection holds up no other. Half-close and resets pass.
 */
#pragma once

#include "common/base/watch.h"
#include "tiers/guest/link.h"

enum { LINK_SOCKETS_MAX = 1024, LOOKUP_SIZE_MAX = 4096 };

/* Either end numbers the connections that it opens. The host's have this bit. */
#define OPENED_BY_HOST 0x80000000U

/* LINK_OPEN. From the host, only the port counts. */
struct link_open {
    uint32_t id;
    struct address address;
    uint32_t port;
};

struct link_socket {
    uint32_t id; /* 0 marks a free slot. */
    int fd;
    bool waits;      /* It is not connected yet. */
    bool read_all;   /* The socket has no more to send, and the peer has been told. */
    bool peer_done;  /* Nothing will follow what is held. */
    bool wrote_all;  /* That has been written too, and the socket is shut for writing. */
    bool is_broken;  /* A write has failed. What can still be read goes before the reset. */
    uint32_t credit; /* How much more may be sent. */
    struct buf held; /* What has arrived and is not written yet. */
};

struct link_sockets {
    struct channel *link;
    struct arena arena;
    VEC(struct link_socket) slots;
    size_t count;
    size_t first; /* The slot that may send first, so that a full link starves none. */
};

/* Takes `fd`, which must not block. Returns NULL without memory, and then has reset it. */
struct link_socket *link_sockets_add(struct link_sockets *sockets, uint32_t id, int fd);
/* NULL if there is none. The pointer holds until the next is added. */
struct link_socket *link_sockets_find(const struct link_sockets *sockets, uint32_t id);
/* A socket that waited is connected now. */
void link_sockets_resume(struct link_sockets *sockets, struct link_socket *socket);
/* Resets a connection at both ends. This end need not have it. */
void link_sockets_reset(struct link_sockets *sockets, uint32_t id);
/* Sends a message that holds only an id. */
void link_sockets_tell(struct link_sockets *sockets, uint32_t type, uint32_t id);
/* The id that a message is about, or 0. */
uint32_t link_sockets_id_in(const struct message *message);

void link_sockets_watch(const struct link_sockets *sockets, struct watch *watch);
void link_sockets_step(struct link_sockets *sockets, const struct watch *watch);
/* LINK_BYTES, LINK_WINDOW, LINK_SHUT or LINK_RESET. Fails if the peer breaks the rules. */
int link_sockets_receive(struct link_sockets *sockets, const struct message *message);
/* Whether the peer has ended each connection, and all that it sent has been written. */
bool link_sockets_delivered(const struct link_sockets *sockets);
void link_sockets_close(struct link_sockets *sockets);
