/*
 * What the bridge and the guest server say to each other, over one stream of bytes.
 *
 *   keeper --> bridge ==link==> guest server --> the guest's keeper --> init --> commands
 *
 * To its keeper the bridge looks like init, and to the guest's keeper the guest server looks like a
 * caller. The bridge trusts nothing that it reads from the link.
 */
#pragma once

#include "common/wire/messages.h"

enum link_type {
    /* To the guest. MSG_SIGNAL and MSG_CANCEL travel as they are. */
    LINK_HELLO = 100, /* struct link_hello. */
    LINK_START,       /* struct guest_launch. */

    /* To the host, after MSG_READY or MSG_FAILED. So does MSG_VIOLATION. */
    LINK_STARTED, /* A uint32_t id. */
    LINK_ENDED,   /* struct guest_result. */
    LINK_DONE,    /* A uint32_t id: the answer to LINK_FETCH is complete. */

    /* Either way: tunnel.h. */
    LINK_DATA,
    LINK_CREDIT,
    LINK_CLOSE,

    /* Either way: mirror.h. */
    LINK_ENTRY,
    LINK_CONTENT,
    LINK_PROBLEM, /* The turn lacks a file, or could not be taken whole. */
    LINK_HOLE,    /* A uint64_t length. */
    LINK_REFUSED, /* Send this path again. */
    LINK_CONFLICT,

    LINK_FETCH,  /* To the guest, a uint32_t id: that command has ended, so send what changed. */
    LINK_BOOTED, /* The guest's first message: its clock_now, a uint64_t. It asks for LINK_HELLO. */

    /* Either way: network/link_sockets.h. */
    LINK_LOOKUP,  /* A DNS packet: the guest's query, or the relay's answer. */
    LINK_OPEN,    /* struct link_open. */
    LINK_OPENED,  /* The guest has connected to the published port. */
    LINK_UNHEARD, /* Nothing listens there. */
    LINK_BYTES,
    LINK_WINDOW,
    LINK_SHUT,
    LINK_RESET
};

static inline bool link_is_about_network(uint32_t type)
{
    return type >= LINK_LOOKUP && type <= LINK_RESET;
}

struct link_hello {
    const char *plan; /* The guest's plan, encoded. */
    size_t plan_size;
    size_t mirrors;    /* How many trees are mirrored. */
    uint64_t time;     /* For the guest's clock, in microseconds since 1970. */
    uint64_t asked_at; /* What LINK_BOOTED held. */
    char seed[65];     /* For its random numbers. */
};

/* A memory file of a script. What the command writes into its spare room comes back. */
struct script_file {
    int number;
    uint64_t size;
    const char *text;
};

typedef VEC(struct script_file) script_files;

struct guest_launch {
    struct launch launch;
    script_files files;
    bool merged; /* Standard error is standard output. */
};

struct guest_result {
    uint32_t id;
    struct result result;
    script_files files;
};

codec_function hello_codec, guest_launch_codec, guest_result_codec;

/* Reads a memory file up to its first NUL. */
struct script_file script_file_read(struct arena *arena, int fd, int number);

/* Each decodes what a guest sent, and leaves only what is safe to act on and to print. */
int check_result(const struct message *message, struct arena *arena, struct guest_result *out);
int check_violation(const struct message *message, struct arena *arena, struct violation *out);
