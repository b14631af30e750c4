/* Parses a large body on another thread, so that the loop goes on serving. One at a time. */
#pragma once

#include "../incoming.h"

#include <pthread.h>

struct parser {
    int done; /* An eventfd, readable once parser_finish would not wait. */
    pthread_t thread;
    bool threaded;
    struct bytes body;
    struct incoming result;
};

/* Returns -1 with errno if there is no descriptor to be had. */
int parser_init(struct parser *parser);
/* Takes the body over. */
void parser_start(struct parser *parser, struct bytes *body);
struct incoming parser_finish(struct parser *parser);
