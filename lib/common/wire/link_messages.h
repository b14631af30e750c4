/* What a live sandbox's keeper and its caller say about hosts, on the channel of MSG_LINK. */
#pragma once

#include "common/base/codec.h"

/* A question shows at most so many bytes of its command. */
enum { COMMAND_LABEL_SIZE = 640 };

/* A connect that waits for the person. */
struct host_question {
    uint64_t id;
    uint64_t tag;        /* Of the command that made it, or 0 if that has ended. */
    const char *command; /* NULL in that case. */
    const char *host;
    uint16_t port;
};

enum host_verdict {
    VERDICT_YES,
    VERDICT_NO,
    VERDICT_SILENCE,      /* From the keeper: the time is up. Later from the caller too. */
    VERDICT_NOT_ORDINARY, /* It is no public host, so nobody was asked. */
    VERDICT_TOO_MANY,
    VERDICT_WITHDRAWN, /* From the keeper: the connect no longer waits. */
    HOST_VERDICTS
};

struct host_answer {
    uint64_t id;
    uint64_t verdict;
};

static inline void host_question_codec(struct codec *codec, void *structure)
{
    struct host_question *question = structure;
    codec_value(codec, question->id);
    codec_value(codec, question->tag);
    codec_text(codec, &question->command);
    codec_text(codec, &question->host);
    codec_value(codec, question->port);
}
