/* Captures a stream. Where text is wanted, a count of bytes takes the place of binary data. */
#include "caller/run/capture_parts.h"
#include "caller/run/kept_output.h"
#include "common/base/text.h"

#include <inttypes.h>

enum {
    BINARY_SIZE_MIN = 64, /* A shorter piece is always taken for text. */
    SAMPLE_SIZE = 2048,   /* So much of each end of a piece is looked at. */
    TEXT_BEHIND_MIN = 4   /* Fewer plain bytes at the end of binary data are there by chance. */
};

/* Text has only the controls from BEL to CR, and ESC. */
static bool is_binary_control(unsigned char byte)
{
    if (byte >= ' ' || byte == '\033')
        return false;
    return byte < '\a' || byte > '\r';
}

/* A stray byte in text is repaired. If more than a quarter are stray, the sample is no text. */
static bool is_binary_sample(const char *data, size_t size)
{
    size_t stray = 0;
    if (size < BINARY_SIZE_MIN)
        return false;
    for (size_t at = 0; at < size;) {
        unsigned char byte = (unsigned char)data[at];
        int length = 1;
        if (byte >= 0x80)
            length = utf8_length(data + at, size - at);
        if (length == 0 || is_binary_control(byte))
            stray++;
        at += length > 0 ? (size_t)length : 1;
    }
    return stray * 4 > size;
}

static bool looks_binary(const char *data, size_t size)
{
    size_t sample = smaller(size, SAMPLE_SIZE);
    return is_binary_sample(data, sample) || is_binary_sample(data + size - sample, sample);
}

/* The length of the whole lines of UTF-8 at the start of `data`. */
static size_t text_before(const char *data, size_t size)
{
    size_t length = 0;
    for (;;) {
        const char *line = data + length;
        const char *newline = memchr(line, '\n', size - length);
        if (!newline || !utf8_valid(line, (size_t)(newline - line)))
            return length;
        length = (size_t)(newline + 1 - data);
    }
}

static bool is_plain_ascii(unsigned char byte)
{
    if (byte < ' ')
        return byte == '\n' || byte == '\t';
    return byte < 0x7f;
}

/* The length of the lines of plain ASCII at the end of `data`. */
static size_t text_behind(const char *data, size_t size)
{
    size_t start = size;
    while (start > 0 && is_plain_ascii((unsigned char)data[start - 1]))
        start--;
    if (size - start < TEXT_BEHIND_MIN || data[size - 1] != '\n')
        return 0;
    return size - start;
}

static void summarize_binary(struct capture *capture)
{
    char note[64];
    if (!capture->binary)
        return;
    snprintf(note, sizeof note, "[%" PRIu64 " bytes of binary data]\n", capture->binary);
    capture_keep(capture, note, strlen(note));
    capture->binary = 0;
}

/* Counts the binary data, and keeps the lines of text that the piece has before and behind it. */
static void add_binary(struct capture *capture, const char *data, size_t size)
{
    size_t before = 0;
    if (!capture->binary)
        before = text_before(data, size);
    capture_add_text(capture, data, before);
    if (capture->line.length)
        capture_end_line(capture);
    size_t behind = text_behind(data + before, size - before);
    capture->binary += size - before - behind;
    if (!behind)
        return;
    summarize_binary(capture);
    capture_add_text(capture, data + size - behind, behind);
}

void capture_add(struct capture *capture, const char *data, size_t size)
{
    if (!capture->text) {
        capture_keep(capture, data, size);
    } else if (looks_binary(data, size)) {
        add_binary(capture, data, size);
    } else {
        summarize_binary(capture);
        capture_add_bulk_text(capture, data, size);
    }
}

char *capture_take(struct capture *capture, bool final, size_t *size)
{
    struct buf out = {0};
    if (capture->text) {
        summarize_binary(capture);
        capture_flush_line(capture, final);
    }
    capture_take_ends(capture, &out);
    if (size)
        *size = out.length;
    return buf_take(&out);
}

void capture_peek_tail(const struct capture *capture, struct buf *out, size_t limit)
{
    const struct buf *parts[] = {&capture->head, &capture->tail, &capture->line};
    if (capture->is_file)
        return;
    for (size_t i = 0; i < COUNT(parts); i++)
        buf_add_tail(out, buf_text(parts[i]), parts[i]->length, limit);
}

bool capture_was_cut(const struct capture *capture)
{
    if (capture->ever_cut || capture->dropped)
        return true;
    return capture->head.length + capture->tail.length + capture->line.length > capture->limit;
}

void capture_free(struct capture *capture)
{
    buf_free(&capture->head);
    buf_free(&capture->tail);
    buf_free(&capture->line);
    buf_free(&capture->last_line);
    buf_free(&capture->awaited);
    buf_free(&capture->recent);
    kept_discard(capture->kept);
    outputs_release(capture->store);
}
