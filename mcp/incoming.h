/* A client's message, parsed within the bounds that keep the server small. */
#pragma once

#include "json_span.h"
#include "rpc.h"

/* An empty object costs json-c 770 bytes, so this many values take at most 25 MB. */
enum { VALUES_MAX = 32768, DEPTH_MAX = 256, BATCH_MAX = 100 };

struct incoming {
    json_object *message;
    int refusal;     /* An rpc_error if the message is refused, else 0. */
    char *reason;    /* Why it is refused. */
    json_object *id; /* The id of a refused request, if that could be found. */
};

/* Makes malloc give a large message's memory back to the kernel. Call it once, at the start. */
void incoming_limit_heap(void);
/* A NULL `text` stands for one that was too long. Any thread may call it. */
struct incoming incoming_parse(const char *text, size_t length);
void incoming_free(struct incoming *incoming);

#define cleanup_incoming __attribute__((cleanup(incoming_free)))

/* Like span_check, and the text must be UTF-8 too. */
const char *incoming_check(const char *text, size_t length, struct json_span *whole,
                           size_t *values);
/* NULL unless the value is one that rpc_is_id takes. */
json_object *incoming_id(struct json_span id);
