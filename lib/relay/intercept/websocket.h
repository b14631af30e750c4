/* Takes secrets out of the frames that a server sends on a WebSocket. */
#pragma once

#include "relay/intercept/scrub.h"
#include "relay/intercept/side.h"

enum { FRAME_HEAD_MAX = 10 };

/* It starts as all zero. */
struct frame_scrubber {
    uint8_t head[FRAME_HEAD_MAX];
    size_t head_size;
    bool is_in_payload;
    uint64_t to_read, to_write; /* Of this frame's payload. */
    struct buf message;         /* What is held back, also from one fragment to the next. */
    struct buf control;         /* A control frame's payload, which may come between fragments. */
};

/* Uses all of `input`. Fails for a frame that is masked or compressed, since it cannot be searched.
 */
int frames_scrub(struct frame_scrubber *frames, const struct scrub_list *list, struct slice *input,
                 struct buf *out);
void frames_free(struct frame_scrubber *frames);
