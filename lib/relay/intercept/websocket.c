/*
 * Follows the frames of RFC 6455. A whole message keeps its frame. The end of a fragment could be
 * the start of a secret, so it moves into the next fragment.
 */
#include "relay/intercept/websocket.h"

#include <endian.h>

/* In the first byte of a head, and then in the second. */
enum { IS_FINAL = 0x80, EXTENSION_BITS = 0x70, IS_CONTROL = 0x08 };
enum { IS_MASKED = 0x80, LENGTH_BITS = 0x7f, IN_TWO_BYTES = 126, IN_EIGHT_BYTES = 127 };

static size_t head_size_needed(const struct frame_scrubber *frames)
{
    uint8_t length = frames->head[1] & LENGTH_BITS;
    if (frames->head_size < 2 || length < IN_TWO_BYTES)
        return 2;
    return length == IN_TWO_BYTES ? 2 + sizeof(uint16_t) : 2 + sizeof(uint64_t);
}

static uint64_t payload_length(const struct frame_scrubber *frames)
{
    uint64_t length = 0;
    if (frames->head_size == 2)
        return frames->head[1] & LENGTH_BITS;
    for (size_t i = 2; i < frames->head_size; i++)
        length = length << CHAR_BIT | frames->head[i];
    return length;
}

static void write_head(uint8_t first, uint64_t length, struct buf *out)
{
    uint16_t in_two = htobe16((uint16_t)length);
    uint64_t in_eight = htobe64(length);
    if (length < IN_TWO_BYTES) {
        buf_add(out, (uint8_t[]){first, (uint8_t)length}, 2);
    } else if (length <= UINT16_MAX) {
        buf_add(out, (uint8_t[]){first, IN_TWO_BYTES}, 2);
        buf_add(out, &in_two, sizeof in_two);
    } else {
        buf_add(out, (uint8_t[]){first, IN_EIGHT_BYTES}, 2);
        buf_add(out, &in_eight, sizeof in_eight);
    }
}

static struct buf *held_for_frame(struct frame_scrubber *frames)
{
    return frames->head[0] & IS_CONTROL ? &frames->control : &frames->message;
}

static int begin_payload(struct frame_scrubber *frames, const struct scrub_list *list,
                         struct buf *out)
{
    frames->to_read = payload_length(frames);
    if ((frames->head[0] & EXTENSION_BITS) || (frames->head[1] & IS_MASKED) ||
        frames->to_read > INT64_MAX)
        return -1;
    frames->to_write = held_for_frame(frames)->length + frames->to_read;
    if (!(frames->head[0] & IS_FINAL))
        frames->to_write -= smaller(frames->to_write, list->longest - 1);
    write_head(frames->head[0], frames->to_write, out);
    frames->is_in_payload = true;
    return 0;
}

static int pass_payload(struct frame_scrubber *frames, const struct scrub_list *list,
                        struct slice *input, struct buf *out)
{
    struct buf *held = held_for_frame(frames);
    size_t size = smaller(input->size, frames->to_read);
    size_t ready = scrub_add(list, held, input->data, size);
    if (held->failed)
        return -1;
    slice_skip(input, size);
    frames->to_read -= size;
    if (frames->to_read == 0) {
        ready = held->length;
        frames->is_in_payload = false;
        frames->head_size = 0;
    }
    ready = smaller(ready, frames->to_write);
    buf_add(out, buf_text(held), ready);
    buf_drop(held, ready);
    frames->to_write -= ready;
    return 0;
}

int frames_scrub(struct frame_scrubber *frames, const struct scrub_list *list, struct slice *input,
                 struct buf *out)
{
    while (input->size) {
        if (!frames->is_in_payload) {
            frames->head[frames->head_size++] = (uint8_t)*input->data;
            slice_skip(input, 1);
            if (frames->head_size < head_size_needed(frames))
                continue;
            if (begin_payload(frames, list, out) < 0)
                return -1;
        }
        if (pass_payload(frames, list, input, out) < 0)
            return -1;
    }
    return 0;
}

void frames_free(struct frame_scrubber *frames)
{
    buf_free(&frames->message);
    buf_free(&frames->control);
}
