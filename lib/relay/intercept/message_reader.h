/* Turns a stream into the parts of HTTP/1 messages, one at a time. http-parser does the parsing. */
#pragma once

#include "relay/http_fields.h"
#include "relay/intercept/side.h"

/* A lower status is followed by another response. */
enum { HTTP_FIRST_FINAL = 200 };

enum message_part { PART_NONE, PART_HEAD, PART_BODY, PART_END, PART_MALFORMED };

struct message_reader {
    http_parser parser;
    enum message_part part;
    bool has_begun, has_head;
    bool answers_head; /* The response has no body, whatever its fields say. */

    /* From PART_HEAD until the reader is reset. The first line is the target, or the reason. */
    struct arena arena;
    struct http_fields head;
    bool is_chunked, has_body, keeps_alive;

    struct slice body; /* With PART_BODY. It lies in the input. */

    struct buf line, name, value;
    bool is_in_value;
    char last_byte; /* Of the head so far. */
};

/* Makes it ready for a message. It must be all zero the first time. */
void message_reader_reset(struct message_reader *reader, enum http_parser_type type);
/* Uses `input` up to the next part. PART_NONE means that it needs more. */
enum message_part message_reader_next(struct message_reader *reader, struct slice *input);
/* The stream has ended: PART_END if that ends the message, and otherwise PART_MALFORMED. */
enum message_part message_reader_end(struct message_reader *reader);
/* How many fields have this name. *value is the last one's, or NULL. */
size_t message_field(const struct message_reader *reader, const char *name, const char **value);
void message_reader_free(struct message_reader *reader);
/* Appends a part of a body, as a chunk if `is_chunked`. */
void message_add_body(struct buf *out, bool is_chunked, const char *data, size_t size);
#define LAST_CHUNK "0\r\n\r\n"
