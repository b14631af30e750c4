/* Looks for a text in the output that has not been taken, also in the part that is cut. */
#include "caller/run/capture_parts.h"
#include "caller/run/kept_output.h"

/* So much of what was cut before the watch began is searched. The caller waits for that. */
#define LOOK_BACK_MAX (16 * MIB)

static bool holds_awaited(const struct capture *capture, const struct buf *text)
{
    return memmem(buf_text(text), text->length, capture->awaited.data, capture->awaited.length);
}

void capture_look_at(struct capture *capture, const char *data, size_t size)
{
    struct buf *recent = &capture->recent;
    if (!capture->awaited.length || capture->saw_awaited)
        return;
    buf_add(recent, data, size);
    capture->saw_awaited = holds_awaited(capture, recent);
    /* The text may have begun in these bytes. */
    buf_drop(recent, recent->length - smaller(recent->length, capture->awaited.length - 1));
}

int capture_await(struct capture *capture, const char *text)
{
    buf_free(&capture->awaited);
    buf_free(&capture->recent);
    buf_puts(&capture->awaited, text);
    capture->saw_awaited = false;
    if (capture->awaited.failed)
        return -1;
    if (!*text)
        return 0;
    if (capture->kept)
        capture->saw_awaited = kept_holds(capture->kept, text, LOOK_BACK_MAX);
    capture_look_at(capture, capture->head.data, capture->head.length);
    if (capture->dropped)
        buf_truncate(&capture->recent, 0);
    capture_look_at(capture, capture->tail.data, capture->tail.length);
    return 0;
}

/* A prompt has no newline after it, so it is still in the line that may be redrawn. */
bool capture_saw_awaited(const struct capture *capture)
{
    cleanup_buf struct buf newest = {0};
    if (!capture->awaited.length || capture->saw_awaited)
        return capture->saw_awaited;
    buf_add(&newest, capture->recent.data, capture->recent.length);
    buf_add(&newest, capture->line.data, capture->line.length);
    return holds_awaited(capture, &newest);
}
