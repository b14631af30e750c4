/*
 * The channels from a live pool to the keepers of its sandboxes, for hosts and questions.
 * Any thread may add a link. Only the thread that serves the pool uses them afterwards.
 */
#pragma once

#include "common/live/live_socket.h"
#include "common/wire/link_messages.h"
#include "common/wire/messages.h"

#include <pthread.h>
#include <stdatomic.h>

struct link {
    struct link *next;
    uint64_t id;
    struct channel channel;
    bool is_session, takes_hosts, takes_limits;
    struct limits limits; /* Those that its sandbox has now. */
    enum enforcement enforcement;
};

struct links {
    char name[LIVE_NAME_MAX + 1];
    bool is_server;
    int events; /* An epoll descriptor, readable when links_receive has work to do. */
    atomic_uint_fast64_t last_tag;

    pthread_mutex_t lock; /* For the rest. */
    struct link *first;
    uint64_t last_id;
    bool is_closed;
    struct arena arena;
    /* A sandbox that was planned before a grant gets these when it is added. */
    host_rules granted;
    struct limits limits;
};

/* NULL with errno. */
struct links *links_new(const char *name, bool is_server);
/* Ends every link, and makes no more. */
void links_close(struct links *links);
void links_free(struct links *links);
/* Sends `keeper` a link, if its sandbox needs one. `links` may be NULL. */
int links_add(struct links *links, const struct plan *plan, struct channel *keeper);

/* Gives `rules` and `limits` to every sandbox that can take them, now and later. */
int links_grant(struct links *links, const host_rules *rules, const struct limits *limits);
void links_answer(struct links *links, uint64_t link, struct host_answer answer);
/* 1 with a message of *link, -1 if that link has just ended, and 0 if there is no news. */
int links_receive(struct links *links, uint64_t *link, struct message *message);

struct link_counts {
    size_t sessions;
    /* Those of them that cannot take a host, or the limit that is wanted. */
    size_t without_hosts, without_memory, without_pids;
};

struct link_counts links_count(struct links *links, const struct limits *wanted);

/* A number that no other command of the pool has. */
uint64_t links_new_tag(struct links *links);
/* A command as a question shows it: both of its ends, if it is long. */
const char *links_label(struct arena *arena, const strings *argv);

/* Has the epoll descriptor `events` wait for what `channel` needs now. */
int channel_watch(int events, const struct channel *channel);
/* Closes a channel that `events` may be watching. */
void channel_close_watched(int events, struct channel *channel);
