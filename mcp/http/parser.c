/* The thread touches only `body` and `result`, and the loop touches neither until it has ended. */
#include "parser.h"

#include <sys/eventfd.h>

int parser_init(struct parser *parser)
{
    *parser = (struct parser){.done = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    return parser->done < 0 ? -1 : 0;
}

static void *parse(void *argument)
{
    struct parser *parser = argument;
    parser->result = incoming_parse(parser->body.data, parser->body.end);
    free(parser->body.data);
    eventfd_write(parser->done, 1);
    return NULL;
}

void parser_start(struct parser *parser, struct bytes *body)
{
    parser->body = *body;
    *body = (struct bytes){0};
    parser->threaded = pthread_create(&parser->thread, NULL, parse, parser) == 0;
    /* At a limit on processes, a late answer is better than none. */
    if (!parser->threaded)
        parse(parser);
}

struct incoming parser_finish(struct parser *parser)
{
    eventfd_t count;
    if (parser->threaded)
        pthread_join(parser->thread, NULL);
    eventfd_read(parser->done, &count);
    return parser->result;
}
