/* Cuts output to size: half of the limit is for its start, and half for its end. */
#include "caller/run/capture_parts.h"
#include "caller/run/kept_output.h"
#include "common/base/text.h"

#include <inttypes.h>

/* The mark of a cut counts towards the limit. */
enum { MARK_SIZE = 48 };

static size_t head_limit(const struct capture *capture)
{
    return capture->limit / 2;
}

static size_t tail_limit(const struct capture *capture)
{
    return capture->limit - head_limit(capture);
}

static void add_to_tail(struct capture *capture, const char *data, size_t size)
{
    struct buf *tail = &capture->tail;
    size_t limit = tail_limit(capture);
    if (size > limit) {
        capture->dropped += tail->length + size - limit;
        buf_truncate(tail, 0);
        data += size - limit;
        size = limit;
    }
    buf_add(tail, data, size);
    /* Trimming only at twice the size keeps the cost for each byte constant. */
    if (tail->length / 2 > limit) {
        capture->dropped += tail->length - limit;
        buf_drop(tail, tail->length - limit);
    }
}

/* Up to the limit, the head and the tail have every byte. So no file is needed before that. */
static void keep_in_store(struct capture *capture, const char *data, size_t size)
{
    size_t held = capture->head.length + capture->tail.length;
    bool is_uncut = !capture->dropped && held <= capture->limit;
    if (is_uncut && held + size > capture->limit) {
        capture->kept = kept_begin(capture->store);
        if (!capture->kept)
            return;
        kept_add(capture->kept, capture->head.data, capture->head.length);
        kept_add(capture->kept, capture->tail.data, capture->tail.length);
    }
    if (capture->kept)
        kept_add(capture->kept, data, size);
}

void capture_keep(struct capture *capture, const char *data, size_t size)
{
    capture_look_at(capture, data, size);
    if (capture->store)
        keep_in_store(capture, data, size);
    size_t into_head = smaller(size, head_limit(capture) - capture->head.length);
    buf_add(&capture->head, data, into_head);
    add_to_tail(capture, data + into_head, size - into_head);
}

size_t partial_character_length(const char *data, size_t size)
{
    for (size_t length = 1; length <= smaller(3, size); length++)
        if (utf8_length(data + size - length, length) < 0)
            return length;
    return 0;
}

static void join_with_mark(const struct capture *capture, struct buf *out)
{
    const struct buf *head = &capture->head;
    const struct buf *tail = &capture->tail;
    size_t half_mark = smaller(MARK_SIZE / 2, head_limit(capture));
    size_t head_end = head->length - smaller(half_mark, head->length);
    size_t tail_start = tail->length - smaller(tail->length, tail_limit(capture) - half_mark);
    if (capture->text) {
        head_end -= partial_character_length(buf_text(head), head_end);
        while (tail_start < tail->length && continues_character(tail->data[tail_start]))
            tail_start++;
    }
    uint64_t omitted = capture->dropped + (head->length - head_end) + tail_start;
    buf_add(out, head->data, head_end);
    buf_printf(out, "\n[... %" PRIu64 " bytes omitted ...]\n", omitted);
    buf_add(out, buf_text(tail) + tail_start, tail->length - tail_start);
}

void capture_take_ends(struct capture *capture, struct buf *out)
{
    if (capture->dropped || capture->head.length + capture->tail.length > capture->limit) {
        join_with_mark(capture, out);
        capture->ever_cut = true;
    } else {
        buf_add(out, capture->head.data, capture->head.length);
        buf_add(out, capture->tail.data, capture->tail.length);
    }
    buf_free(&capture->head);
    buf_free(&capture->tail);
    capture->dropped = 0;
    capture->kept_id = capture->kept ? kept_finish(capture->kept) : 0;
    capture->kept = NULL;
}
