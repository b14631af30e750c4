/* Turns output into the lines that a terminal would finally show. */
#include "caller/run/capture_parts.h"
#include "common/base/text.h"

enum {
    LINE_HELD_MAX = 16 * 1024, /* A longer line is kept piece by piece, and cannot be redrawn. */
    LAST_LINE_MAX = 400,
    ESCAPE_LENGTH_MAX = 4096, /* A sequence that never ends must not swallow all the output. */
    ESC = 0x1b,
    DEL = 0x7f
};

static void remember_line(struct capture *capture, const char *line, size_t length)
{
    length = smaller(length, LAST_LINE_MAX);
    length -= partial_character_length(line, length);
    if (!length)
        return;
    buf_truncate(&capture->last_line, 0);
    utf8_add_repaired(&capture->last_line, line, length);
}

const char *capture_last_line(struct capture *capture)
{
    remember_line(capture, buf_text(&capture->line), capture->line.length);
    return buf_text(&capture->last_line);
}

void capture_flush_line(struct capture *capture, bool final)
{
    cleanup_buf struct buf repaired = {0};
    const char *line = buf_text(&capture->line);
    size_t length = capture->line.length;
    if (!final)
        length -= partial_character_length(line, length);
    utf8_add_repaired(&repaired, line, length);
    capture_keep(capture, buf_text(&repaired), repaired.length);
    remember_line(capture, line, length);
    buf_drop(&capture->line, length);
}

void capture_end_line(struct capture *capture)
{
    capture_flush_line(capture, true);
    capture_keep(capture, "\n", 1);
}

/* ECMA-48: the byte after ESC says what kind of sequence this is. */
static enum escape_state kind_of_escape(unsigned char byte)
{
    switch (byte) {
    case '[':
        return ESCAPE_CSI;
    case ']':
    case 'P':
    case 'X':
    case '^':
    case '_':
        return ESCAPE_STRING;
    default:
        if (byte >= ' ' && byte <= '/')
            return ESCAPE_START;
        return ESCAPE_NONE;
    }
}

/* A control sequence ends with a byte from "@" up, and a string with BEL or ESC \. */
static enum escape_state next_escape_state(enum escape_state state, unsigned char byte)
{
    switch (state) {
    case ESCAPE_START:
        return kind_of_escape(byte);
    case ESCAPE_CSI:
        return byte >= '@' ? ESCAPE_NONE : ESCAPE_CSI;
    case ESCAPE_STRING:
        if (byte == '\a')
            return ESCAPE_NONE;
        return byte == ESC ? ESCAPE_STRING_END : ESCAPE_STRING;
    default:
        return ESCAPE_NONE;
    }
}

static void skip_escape(struct capture *capture, unsigned char byte)
{
    /* Progress bars go back to the first column with ESC [ 1 G, in place of a carriage return. */
    bool sets_column = capture->escape == ESCAPE_CSI && byte == 'G';
    if (sets_column && capture->escape_length <= 2)
        capture->redraw = true;
    capture->escape = next_escape_state(capture->escape, byte);
    capture->escape_length++;
    if (capture->escape_length > ESCAPE_LENGTH_MAX)
        capture->escape = ESCAPE_NONE;
}

static void erase_character(struct buf *line)
{
    if (!line->length)
        return;
    size_t length = line->length - 1;
    while (length && continues_character(line->data[length]))
        length--;
    buf_truncate(line, length);
}

static void obey_control(struct capture *capture, unsigned char byte)
{
    switch (byte) {
    case '\n':
        capture_end_line(capture);
        capture->redraw = false;
        capture->escape = ESCAPE_NONE;
        break;
    case '\r':
        capture->redraw = true;
        break;
    case ESC:
        capture->escape = ESCAPE_START;
        capture->escape_length = 0;
        break;
    case '\b':
        erase_character(&capture->line);
        break;
    default:
        break;
    }
}

/* A NUL stays in the line, where it is later replaced like any byte that is not UTF-8. */
static bool is_control(unsigned char byte)
{
    if (byte >= ' ')
        return byte == DEL;
    return byte != '\t' && byte != '\0';
}

/* Adds the bytes before the next control to the line, and returns how many those are. */
static size_t add_printable(struct capture *capture, const char *data, size_t size)
{
    size_t limit = smaller(size, LINE_HELD_MAX);
    size_t length = 0;
    while (length < limit && !is_control((unsigned char)data[length]))
        length++;
    if (capture->redraw)
        buf_truncate(&capture->line, 0);
    capture->redraw = false;
    buf_add(&capture->line, data, length);
    return length;
}

void capture_add_text(struct capture *capture, const char *data, size_t size)
{
    for (size_t at = 0; at < size;) {
        unsigned char byte = (unsigned char)data[at];
        if (capture->escape != ESCAPE_NONE && byte != '\n') {
            skip_escape(capture, byte);
            at++;
        } else if (is_control(byte)) {
            obey_control(capture, byte);
            at++;
        } else {
            at += add_printable(capture, data + at, size - at);
        }
        if (capture->line.length >= LINE_HELD_MAX)
            capture_flush_line(capture, false);
    }
}

/*
 * Whether `data` is UTF-8 with no control but tabs and newlines. All bulk output passes here. The
 * inner loop has a fixed length and no branch, so that the compiler turns it into vector code.
 */
static bool is_plain(const char *data, size_t size)
{
    enum { BLOCK = 64 };
    unsigned char controls = 0;
    unsigned char all_bits = 0;
    unsigned char padded_end[BLOCK];
    memset(padded_end, ' ', BLOCK);
    memcpy(padded_end, data + size - size % BLOCK, size % BLOCK);
    for (size_t at = 0; at < size; at += BLOCK) {
        const unsigned char *block = (const unsigned char *)data + at;
        if (size - at < BLOCK)
            block = padded_end;
        for (size_t i = 0; i < BLOCK; i++) {
            unsigned char byte = block[i];
            controls |=
                (unsigned char)(((byte < ' ') | (byte == DEL)) & (byte != '\n') & (byte != '\t'));
            all_bits |= byte;
        }
        if (controls)
            return false;
    }
    return all_bits < 0x80 || utf8_valid(data, size);
}

/* How many of the first `limit` bytes, out of a piece of `piece_size`, can be kept as they are. */
static size_t plain_length(const struct capture *capture, const char *data, size_t limit,
                           size_t piece_size)
{
    size_t length = 0;
    if (capture->redraw || capture->escape != ESCAPE_NONE)
        return 0;
    /* Ending after a newline leaves the last line whole, for a redraw that may follow. */
    const char *newline = memrchr(data, '\n', limit);
    if (newline)
        length = (size_t)(newline + 1 - data);
    else if (piece_size > 4 * KIB)
        length = limit - partial_character_length(data, limit);
    if (length && is_plain(data, length))
        return length;
    return 0;
}

/*
 * Only the two ends of plain text need a close look: its start may complete a character, and its
 * end holds the last line.
 */
void capture_add_bulk_text(struct capture *capture, const char *data, size_t size)
{
    if (size <= 2 * LAST_LINE_MAX) {
        capture_add_text(capture, data, size);
        return;
    }
    size_t start = 0;
    size_t end = size - LAST_LINE_MAX;
    while (start < end && continues_character(data[start]))
        start++;
    capture_add_text(capture, data, start);
    size_t plain = plain_length(capture, data + start, end - start, size);
    if (plain) {
        capture_flush_line(capture, true);
        capture_keep(capture, data + start, plain);
        start += plain;
    }
    capture_add_text(capture, data + start, size - start);
}
