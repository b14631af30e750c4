/* Cuts output to size and, for text, makes it what a terminal would finally show. */
#include "caller/run/capture.h"

#include "common/base/text.h"

#include <inttypes.h>

enum {
    LINE_MAX_HELD = 16 * 1024,
    LAST_LINE_MAX = 400,
    ESCAPE_MAX = 4096,
    MARK_ROOM = 48,
    BINARY_RUN = 64
};

static size_t half(const struct capture *capture)
{
    return capture->limit / 2;
}

static void keep(struct capture *capture, const char *data, size_t size)
{
    size_t into_head = smaller(size, half(capture) - capture->head.length);
    size_t room = capture->limit - half(capture);
    buf_add(&capture->head, data, into_head);
    data += into_head;
    size -= into_head;
    if (size > room) {
        capture->dropped += capture->tail.length + size - room;
        buf_truncate(&capture->tail, 0);
    }
    buf_add(&capture->tail, data + size - smaller(size, room), smaller(size, room));
    /* Trimming only at twice the size keeps the cost for each byte constant. */
    if (capture->tail.length / 2 > room) {
        capture->dropped += capture->tail.length - room;
        buf_drop(&capture->tail, capture->tail.length - room);
    }
}

static void summarize_binary(struct capture *capture)
{
    char note[64];
    if (capture->binary)
        keep(capture, note,
             (size_t)snprintf(note, sizeof note, "[%" PRIu64 " bytes of binary data]\n",
                              capture->binary));
    capture->binary = 0;
}

/* A stray byte in text is repaired. Where they are dense, and the piece is not tiny, it is data. */
static bool looks_binary(const char *data, size_t size)
{
    size_t odd = 0;
    for (size_t at = 0; at < size;) {
        unsigned char byte = (unsigned char)data[at];
        int length = byte < 0x80 ? 1 : utf8_length(data + at, size - at);
        odd += length == 0 || (byte < ' ' && !(byte >= '\a' && byte <= '\r') && byte != '\033');
        at += length > 0 ? (size_t)length : 1;
    }
    return size >= BINARY_RUN && odd * 4 > size;
}

/* The length of a character that is cut short at the end. */
static size_t partial_at_end(const char *data, size_t size)
{
    for (size_t back = 1; back <= smaller(3, size); back++)
        if (utf8_length(data + size - back, back) < 0)
            return back;
    return 0;
}

static void remember_line(struct capture *capture, const char *line, size_t length)
{
    length = smaller(length, LAST_LINE_MAX);
    length -= partial_at_end(line, length);
    if (length) {
        buf_truncate(&capture->last_line, 0);
        utf8_add_repaired(&capture->last_line, line, length);
    }
}

static void commit(struct capture *capture, size_t length, bool newline)
{
    cleanup_buf struct buf repaired = {0};
    const char *line = buf_text(&capture->line);
    utf8_add_repaired(&repaired, line, length);
    keep(capture, buf_text(&repaired), repaired.length);
    keep(capture, "\n", newline);
    remember_line(capture, line, length);
    buf_drop(&capture->line, length);
}

/* ECMA-48: control sequences end with a byte from 0x40 up, strings with BEL or ESC \. */
static void skip_escape(struct capture *capture, unsigned char byte)
{
    enum escape_state state = capture->escape;
    if (state == ESCAPE_START)
        state = byte == '['                     ? ESCAPE_CSI
                : byte && strchr("]PX^_", byte) ? ESCAPE_STRING
                : byte >= ' ' && byte <= '/'    ? ESCAPE_START
                                                : ESCAPE_NONE;
    else if (state == ESCAPE_CSI)
        state = byte >= '@' ? ESCAPE_NONE : ESCAPE_CSI;
    else
        state = byte == '\a' || state == ESCAPE_STRING_END ? ESCAPE_NONE
                : byte == '\033'                           ? ESCAPE_STRING_END
                                                           : ESCAPE_STRING;
    /* Back to the first column, as progress bars do in place of a carriage return. */
    capture->redraw |= capture->escape == ESCAPE_CSI && byte == 'G' && capture->escape_length <= 2;
    capture->escape = ++capture->escape_length > ESCAPE_MAX ? ESCAPE_NONE : state;
}

static void add_control(struct capture *capture, unsigned char byte)
{
    struct buf *line = &capture->line;
    if (byte == '\n') {
        commit(capture, line->length, true);
        capture->redraw = false;
        capture->escape = ESCAPE_NONE;
    } else if (byte == '\r') {
        capture->redraw = true;
    } else if (byte == '\033') {
        capture->escape = ESCAPE_START;
        capture->escape_length = 0;
    } else if (byte == '\b' && line->length) {
        size_t length = line->length - 1;
        while (length && (line->data[length] & 0xc0) == 0x80)
            length--;
        buf_truncate(line, length);
    }
}

static bool is_control(unsigned char byte)
{
    return (byte < ' ' && byte != '\t' && byte != '\0') || byte == 0x7f;
}

static void add_text(struct capture *capture, const char *data, size_t size)
{
    for (size_t at = 0; at < size;) {
        unsigned char byte = (unsigned char)data[at];
        size_t run = 0;
        if (capture->escape && byte != '\n') {
            skip_escape(capture, byte);
        } else if (is_control(byte)) {
            add_control(capture, byte);
        } else {
            while (at + run < size && run < LINE_MAX_HELD &&
                   !is_control((unsigned char)data[at + run]))
                run++;
            if (capture->redraw)
                buf_truncate(&capture->line, 0);
            capture->redraw = false;
            buf_add(&capture->line, data + at, run);
        }
        at += run ? run : 1;
        if (capture->line.length >= LINE_MAX_HELD)
            commit(capture,
                   capture->line.length - partial_at_end(capture->line.data, capture->line.length),
                   false);
    }
}

/* UTF-8 with no control but tabs and newlines. Fixed blocks let the compiler use vectors. */
static bool is_plain(const char *data, size_t size)
{
    enum { BLOCK = 64 };
    unsigned char controls = 0, all = 0, last[BLOCK];
    memset(last, ' ', BLOCK);
    memcpy(last, data + size - size % BLOCK, size % BLOCK);
    for (size_t at = 0; at < size && !controls; at += BLOCK) {
        const unsigned char *block = size - at < BLOCK ? last : (const unsigned char *)data + at;
        for (size_t i = 0; i < BLOCK; i++) {
            controls |= (unsigned char)(((block[i] < ' ') | (block[i] == 0x7f)) &
                                        (block[i] != '\n') & (block[i] != '\t'));
            all |= block[i];
        }
    }
    return !controls && (all < 0x80 || utf8_valid(data, size));
}

/* Bulk output is mostly plain, and then only its two ends need a close look. */
static void add_in_bulk(struct capture *capture, const char *data, size_t size)
{
    size_t start = 0, end = size > 2 * LAST_LINE_MAX ? size - LAST_LINE_MAX : 0;
    while (start < end && (data[start] & 0xc0) == 0x80)
        start++;
    add_text(capture, data, start);
    /* Ending after a newline leaves the last line whole, for a redraw that may follow. */
    const char *newline = memrchr(data + start, '\n', end - start);
    end = newline ? (size_t)(newline + 1 - data) : end - partial_at_end(data + start, end - start);
    if (end > start && !capture->redraw && !capture->escape && (newline || size > 4 * KIB) &&
        is_plain(data + start, end - start)) {
        commit(capture, capture->line.length, false);
        keep(capture, data + start, end - start);
        start = end;
    }
    add_text(capture, data + start, size - start);
}

/* The whole lines of text before binary data. */
static size_t text_before(const char *data, size_t size)
{
    size_t kept = 0;
    for (const char *end; (end = memchr(data + kept, '\n', size - kept)) &&
                          utf8_valid(data + kept, (size_t)(end - data) - kept);)
        kept = (size_t)(end + 1 - data);
    return kept;
}

/* The plain lines after it. */
static size_t text_behind(const char *data, size_t size)
{
    const char *start = data + size;
    while (start > data &&
           ((start[-1] >= ' ' && start[-1] < 0x7f) || start[-1] == '\n' || start[-1] == '\t'))
        start--;
    size_t length = (size_t)(data + size - start);
    return length >= 4 && data[size - 1] == '\n' ? length : 0;
}

void capture_add(struct capture *capture, const char *data, size_t size)
{
    if (!capture->text) {
        keep(capture, data, size);
    } else if (looks_binary(data, smaller(size, 2048)) ||
               looks_binary(data + size - smaller(size, 2048), smaller(size, 2048))) {
        size_t before = capture->binary ? 0 : text_before(data, size);
        add_text(capture, data, before);
        if (capture->line.length)
            commit(capture, capture->line.length, true);
        size_t behind = text_behind(data + before, size - before);
        capture->binary += size - before - behind;
        if (behind)
            summarize_binary(capture);
        add_text(capture, data + size - behind, behind);
    } else {
        summarize_binary(capture);
        add_in_bulk(capture, data, size);
    }
}

static void join_with_mark(struct capture *capture, struct buf *out)
{
    size_t spare = smaller(MARK_ROOM / 2, half(capture)),
           room = capture->limit - half(capture) - spare;
    size_t head = capture->head.length - smaller(spare, capture->head.length);
    size_t skip = capture->tail.length - smaller(capture->tail.length, room);
    if (capture->text) {
        head -= partial_at_end(buf_text(&capture->head), head);
        while (skip < capture->tail.length && (capture->tail.data[skip] & 0xc0) == 0x80)
            skip++;
    }
    buf_add(out, capture->head.data, head);
    buf_printf(out, "\n[... %" PRIu64 " bytes omitted ...]\n",
               capture->dropped + capture->head.length - head + skip);
    buf_add(out, buf_text(&capture->tail) + skip, capture->tail.length - skip);
    capture->ever_cut = true;
}

char *capture_take(struct capture *capture, bool final, size_t *size)
{
    struct buf out = {0};
    if (capture->text) {
        summarize_binary(capture);
        size_t length = capture->line.length;
        commit(capture, final ? length : length - partial_at_end(buf_text(&capture->line), length),
               false);
    }
    if (capture->dropped || capture->head.length + capture->tail.length > capture->limit) {
        join_with_mark(capture, &out);
    } else {
        buf_add(&out, capture->head.data, capture->head.length);
        buf_add(&out, capture->tail.data, capture->tail.length);
    }
    buf_free(&capture->head);
    buf_free(&capture->tail);
    capture->dropped = 0;
    if (size)
        *size = out.length;
    return buf_take(&out);
}

const char *capture_last_line(struct capture *capture)
{
    remember_line(capture, buf_text(&capture->line), capture->line.length);
    return buf_text(&capture->last_line);
}

void capture_peek_tail(const struct capture *capture, struct buf *out, size_t limit)
{
    const struct buf *parts[] = {&capture->head, &capture->tail, &capture->line};
    for (size_t i = 0; i < COUNT(parts); i++)
        buf_add_tail(out, buf_text(parts[i]), parts[i]->length, limit);
}

bool capture_was_cut(const struct capture *capture)
{
    return capture->ever_cut || capture->dropped ||
           capture->head.length + capture->tail.length + capture->line.length > capture->limit;
}

void capture_free(struct capture *capture)
{
    buf_free(&capture->head);
    buf_free(&capture->tail);
    buf_free(&capture->line);
    buf_free(&capture->last_line);
}
