/* Encodes the requests to a live sandbox. */
#include "common/live/live_protocol.h"

void live_request_codec(struct codec *codec, void *structure)
{
    struct live_request *request = structure;
    codec_value(codec, request->protocol);
    codec_strings(codec, &request->words);
    codec_text(codec, &request->script);
    codec_text(codec, &request->shell);
    codec_text(codec, &request->workdir);
    codec_strings(codec, &request->variables);
    codec_value(codec, request->timeout);
    codec_value(codec, request->terminal);
    codec_value(codec, request->has_wide_terminal);
    codec_value(codec, request->saves);
    codec_value(codec, request->caller.is_shell);
    codec_value(codec, request->caller.follows_cd);
    codec_value(codec, request->caller.umask);
    codec_text(codec, &request->caller.policy_file);
}

int live_request_send(struct channel *channel, enum live_message type, struct live_request request,
                      const int *fds, size_t fd_count)
{
    request.protocol = LIVE_PROTOCOL;
    struct outgoing message = {.type = type,
                               .codec = live_request_codec,
                               .data = &request,
                               .fds = fds,
                               .fd_count = fd_count};
    return channel_send_blocking(channel, &message);
}
