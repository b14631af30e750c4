/* UTF-8, the encodings of users' files, and spelling suggestions. */
#include "common/base/text.h"

#include "common/base/file.h"

#include <ctype.h>

int utf8_length(const char *text, size_t size)
{
    const unsigned char *bytes = (const unsigned char *)text;
    unsigned lead = bytes[0];
    if (lead < 0x80)
        return 1;
    if (lead < 0xc2 || lead > 0xf4)
        return 0;
    size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    /* The second byte rules out overlong forms, surrogates and values past U+10FFFF. */
    unsigned low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    unsigned high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    for (size_t i = 1; i < length; i++, low = 0x80, high = 0xbf) {
        if (i == size)
            return -1;
        if (bytes[i] < low || bytes[i] > high)
            return 0;
    }
    return (int)length;
}

static size_t valid_prefix(const char *text, size_t size)
{
    size_t at = 0;
    for (int length; at < size && text[at] && (length = utf8_length(text + at, size - at)) > 0;)
        at += (size_t)length;
    return at;
}

bool utf8_valid(const char *text, size_t size)
{
    return valid_prefix(text, size) == size;
}

void utf8_add_repaired(struct buf *out, const char *text, size_t size)
{
    for (size_t at = 0; at < size; at++) {
        size_t good = valid_prefix(text + at, size - at);
        buf_add(out, text + at, good);
        at += good;
        if (at < size)
            buf_puts(out, "\xef\xbf\xbd");
    }
}

static void add_code_point(struct buf *out, uint32_t point)
{
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    unsigned char bytes[4] = {(unsigned char)(leads[more] | point >> (6 * more))};
    for (int i = 1; i <= more; i++)
        bytes[i] = (unsigned char)(0x80 | ((point >> (6 * (more - i))) & 0x3f));
    buf_add(out, bytes, (size_t)more + 1);
}

/* An unpaired surrogate comes out as invalid UTF-8, which the caller refuses. */
static void add_utf16(struct buf *out, const unsigned char *data, size_t size, bool big)
{
    for (size_t at = 0; at + 1 < size; at += 2) {
        uint32_t unit = (uint32_t)data[at + !big] << 8 | data[at + big];
        uint32_t next = at + 3 < size ? (uint32_t)data[at + 2 + !big] << 8 | data[at + 2 + big] : 0;
        if ((unit & 0xfc00) == 0xd800 && (next & 0xfc00) == 0xdc00) {
            unit = 0x10000 + ((unit & 0x3ff) << 10 | (next & 0x3ff));
            at += 2;
        }
        add_code_point(out, unit);
    }
    if (size % 2)
        buf_puts(out, "\xff");
}

int text_decode(const char *data, size_t size, struct buf *out, sbx_error **err)
{
    const unsigned char *bytes = (const unsigned char *)data;
    cleanup_buf struct buf plain = {0};
    if (size >= 2 && ((bytes[0] == 0xff && bytes[1] == 0xfe) || (bytes[0] && !bytes[1])))
        add_utf16(&plain, bytes, size, false);
    else if (size >= 2 && ((bytes[0] == 0xfe && bytes[1] == 0xff) || (!bytes[0] && bytes[1])))
        add_utf16(&plain, bytes, size, true);
    else
        buf_add(&plain, data, size);
    while (after(buf_text(&plain), "\xef\xbb\xbf"))
        buf_drop(&plain, 3);

    const char *text = buf_text(&plain);
    size_t good = valid_prefix(text, plain.length), line = 1;
    for (size_t at = 0; at < good; at++) {
        if (text[at] == '\r' && text[at + 1] == '\n')
            continue;
        char byte = (char)(text[at] == '\r' ? '\n' : text[at]);
        line += byte == '\n';
        buf_add(out, &byte, 1);
    }
    if (plain.failed || out->failed)
        return fail_memory(err);
    if (good < plain.length)
        return fail(err, EILSEQ, "line %zu is neither UTF-8 nor UTF-16 text (save it as UTF-8)",
                    line);
    return 0;
}

int text_load(const char *path, struct buf *out, sbx_error **err)
{
    cleanup_buf struct buf raw = {0};
    cleanup_fd int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0 || fd_read_all(fd, &raw, TEXT_FILE_MAX) < 0) {
        if (errno == EFBIG)
            return fail(err, EFBIG, "%s is larger than the limit of 1 MiB", path);
        return fail_errno(err, "cannot read %s", path);
    }
    if (text_decode(buf_text(&raw), raw.length, out, err) < 0)
        return fail_context(err, "%s", path);
    return 0;
}

const char *text_trim(struct arena *arena, const char *text)
{
    text += strspn(text, " \t\r\n");
    size_t length = strlen(text);
    while (length && strchr(" \t\r\n", text[length - 1]))
        length--;
    return arena_slice(arena, text, length);
}

static size_t edit_distance(const char *a, const char *b)
{
    size_t row[65], width = strnlen(b, COUNT(row) - 1), height = strnlen(a, 64);
    for (size_t j = 0; j <= width; j++)
        row[j] = j;
    for (size_t i = 0; i < height; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= width; j++) {
            bool differs = tolower((unsigned char)a[i]) != tolower((unsigned char)b[j - 1]);
            size_t cost = smaller(diagonal + differs, smaller(row[j], row[j - 1]) + 1);
            diagonal = row[j];
            row[j] = cost;
        }
    }
    return row[width];
}

/* A word that starts with the candidate, or is its start, beats all but the closest typos. */
static size_t unlikeness(const char *word, const char *candidate)
{
    size_t distance = edit_distance(word, candidate);
    return after(word, candidate) || after(candidate, word) ? smaller(distance, 2) : distance;
}

void text_nearest(const char *word, const char *candidate, const char **best)
{
    if (!*best || unlikeness(word, candidate) < unlikeness(word, *best))
        *best = candidate;
}
