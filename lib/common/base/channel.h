/*
 * Framed messages over a stream socket, with descriptors attached, or a non-blocking device.
 *
 * Nothing here blocks unless its name says so: a peer that is suspended in the middle of a
 * message cannot hold up the other side's deadlines.
 */
#pragma once

#include "common/base/codec.h"

enum { MESSAGE_FDS_MAX = 200 };

struct channel {
    int fd;
    bool bulk;               /* It carries streams, so it reads more at a time. */
    size_t write_max;        /* The most bytes in one write, or 0 for no limit. */
    struct buf in, in_fds;   /* Received bytes, and the descriptors that came with them. */
    struct buf out, out_fds; /* What waits to be sent; empty once the socket has it all. */
    size_t sent;             /* How much at the front of `out` is sent already. */
};

struct message {
    uint32_t type;
    struct buf body;
    int fds[MESSAGE_FDS_MAX];
    size_t fd_count;
};

/* What to send. Everything but the type is optional; the descriptors stay the sender's. */
struct outgoing {
    uint32_t type;
    codec_function *codec; /* Describes `data`; without it, `size` bytes travel as they are. */
    const void *data;
    size_t size;
    const int *fds;
    size_t fd_count;
};

int channel_pair(int fds[2]);
void channel_close(struct channel *channel);

/* Queues a message and sends what the socket takes at once. */
int channel_post(struct channel *channel, const struct outgoing *message);
/* Sends more of what is queued. */
int channel_flush(struct channel *channel);
int channel_flush_blocking(struct channel *channel);
int channel_send_blocking(struct channel *channel, const struct outgoing *message);
/* The poll events that the channel waits for. */
short channel_events(const struct channel *channel);

/* 1 with a message to free, 0 if none is complete yet, -1 at the end or on an error. */
int channel_receive(struct channel *channel, struct message *message);
/* The same, after sending what is queued. */
int channel_flush_and_receive(struct channel *channel, struct message *message);
int channel_receive_blocking(struct channel *channel, struct message *message);

/* Takes the next attached descriptor, or -1. */
int message_take_fd(struct message *message);
int message_decode(const struct message *message, codec_function *function, void *structure,
                   struct arena *arena);
/* Copies out a body that must be exactly `size` bytes. */
int message_value(const struct message *message, void *value, size_t size);
void message_free(struct message *message);

#define cleanup_message __attribute__((cleanup(message_free)))
#define cleanup_channel __attribute__((cleanup(channel_close)))
