/* Tells text from pictures and other bytes, and finds a range of its lines. */
#include "common/base/excerpt.h"

#include "common/base/text.h"

static bool has_at(const char *data, size_t size, size_t at, const char *mark)
{
    size_t length = strlen(mark);
    return size >= at + length && memcmp(data + at, mark, length) == 0;
}

const char *picture_type(const char *data, size_t size)
{
    enum { RIFF_FORM = 8 };
    /* A text may well start with "GIF89a". */
    if (utf8_valid(data, size))
        return NULL;
    if (has_at(data, size, 0, "\x89PNG\r\n\x1a\n"))
        return "image/png";
    if (has_at(data, size, 0, "\xff\xd8\xff"))
        return "image/jpeg";
    if (has_at(data, size, 0, "GIF87a") || has_at(data, size, 0, "GIF89a"))
        return "image/gif";
    if (has_at(data, size, 0, "RIFF") && has_at(data, size, RIFF_FORM, "WEBP"))
        return "image/webp";
    return NULL;
}

/* With its newline, if it has one. */
static size_t line_length(const char *line, size_t size)
{
    const char *newline = memchr(line, '\n', size);
    if (!newline)
        return size;
    return (size_t)(newline + 1 - line);
}

static struct excerpt choose_lines(const char *data, size_t size, uint64_t first, uint64_t count,
                                   size_t size_max)
{
    struct excerpt part = {.type = EXCERPT_TEXT, .first = first};
    size_t length;
    for (size_t at = 0; at < size; at += length) {
        length = line_length(data + at, size - at);
        part.total++;
        bool is_next = part.total == first + part.count && part.count < count;
        if (!is_next || part.line_is_cut)
            continue;
        if (part.count == 0)
            part.start = at;
        if (part.size + length <= size_max) {
            part.size += length;
            part.count++;
        } else if (part.count == 0) {
            part.size = utf8_valid_prefix(data + at, size_max);
            part.count = 1;
            part.line_is_cut = true;
        }
    }
    return part;
}

static struct excerpt choose_bytes(size_t size, uint64_t first, uint64_t count)
{
    struct excerpt part = {.type = EXCERPT_BYTES, .first = first, .total = size};
    part.start = smaller(first - 1, size);
    part.size = smaller(count, size - part.start);
    part.count = part.size;
    return part;
}

struct excerpt excerpt_choose(const char *data, size_t size, uint64_t first, uint64_t count,
                              size_t size_max)
{
    first = larger(first, 1);
    if (count == 0)
        count = UINT64_MAX;
    if (utf8_valid(data, size))
        return choose_lines(data, size, first, count, size_max);
    const char *picture = picture_type(data, size);
    if (picture)
        return (struct excerpt){
            .type = picture, .first = 1, .count = size, .total = size, .size = size};
    /* As base64, three bytes take four. */
    return choose_bytes(size, first, smaller(count, size_max / 4 * 3));
}
