/* The state of a connection whose requests are read, which the files of this folder share. */
#pragma once

#include "relay/intercept/authority.h"
#include "relay/intercept/compression.h"
#include "relay/intercept/message_reader.h"
#include "relay/intercept/ranges.h"
#include "relay/intercept/websocket.h"
#include "relay/relay_state.h"

/* One for the relay. */
struct interceptor {
    const struct interception *settings;
    struct authority authority;
    gnutls_certificate_credentials_t roots; /* NULL until the first connection with TLS. */
    struct scrub_list scrub;
    uint64_t last_request_id;
};

enum exchange_stage {
    EXCHANGE_NEW,       /* The command's first byte will tell whether it speaks TLS. */
    EXCHANGE_HANDSHAKE, /* With both peers at once. */
    EXCHANGE_HTTP,      /* One request and its response at a time. */
    EXCHANGE_WEBSOCKET,
    EXCHANGE_CLOSING, /* The command gets what is queued and an orderly end. Its input is dropped.
                       */
    EXCHANGE_CUTTING  /* It gets what is queued and a reset, since a response is not whole. */
};

/* A push is held back until it has named all its refs. */
struct held_push {
    struct buf request; /* As it is to be sent. */
    struct buf body;    /* Unpacked. */
    size_t checked;
    bool is_packed;
    struct unpacker unpacker;
};

enum request_progress { REQUEST_AWAITED, REQUEST_HELD, REQUEST_FLOWING, REQUEST_SENT };

struct request {
    struct message_reader reader;
    enum request_progress progress;
    struct request_facts facts;
    struct relay_request record;
    struct byte_range range; /* Only for a host with a secret. */
    struct held_push push;
};

struct response {
    struct message_reader reader;
    bool is_done;
    bool is_chunked, closes; /* Toward the command. */
    enum coding coding;
    struct unpacker unpacker;
    struct packer packer;
    struct range_cut cut;
    struct buf held; /* By the scrubber. */
};

struct exchange {
    struct interceptor *interceptor;
    const struct target *target;
    struct far_end far;
    bool has_rules, has_secrets;
    enum exchange_stage stage;

    struct side command, server;
    gnutls_certificate_credentials_t certificate; /* Shown to the command. */
    gnutls_typed_vdata_st checks[2];              /* Of the server's. */

    struct request request;
    struct response response;
    struct frame_scrubber frames;
};

/* request_flow.c and response_flow.c. Each step returns whether it has got further. */
bool request_step(struct exchange *exchange);
void request_reset(struct request *request);
bool response_step(struct exchange *exchange);
void response_reset(struct response *response);

/* request_head.c */
/* Fills the request's facts and record from its head, and judges it. */
enum request_verdict request_head_judge(struct exchange *exchange);
/* Writes the head for the server, with the secrets in it. */
void request_head_write(struct exchange *exchange, bool keeps_expect, struct buf *out);

/* own_answers.c: the relay's own responses, after which it closes the connection. */
void answer_with_refusal(struct exchange *exchange, enum request_verdict verdict);
void answer_other_host(struct exchange *exchange, const char *other);
void answer_with_trouble(struct exchange *exchange, enum proxy_trouble kind);
void tell_request(const struct exchange *exchange);
