/* Escapes the bytes that could move a cursor, end a line or reorder what a reader sees. */
#include "base/quote.h"

#include "base/text.h"

static uint32_t code_point(const unsigned char *bytes, size_t length)
{
    static const unsigned char lead_bits[] = {0, 0x7f, 0x1f, 0x0f, 0x07};
    uint32_t point = bytes[0] & lead_bits[length];
    for (size_t i = 1; i < length; i++)
        point = point << 6 | (bytes[i] & 0x3fU);
    return point;
}

static bool is_deceptive(uint32_t point)
{
    static const struct {
        uint32_t first, last;
    } ranges[] = {
        {0x00, 0x08},       /* The controls, but for the tab. */
        {0x0a, 0x1f},       /* The rest of them. */
        {0x7f, 0x9f},       /* DEL and the 8-bit controls. */
        {0x061c, 0x061c},   /* The Arabic direction mark. */
        {0x200b, 0x200b},   /* A space of no width. */
        {0x200e, 0x200f},   /* Direction marks. */
        {0x2028, 0x202e},   /* Line separators and direction overrides. */
        {0x2060, 0x2069},   /* Invisible operators and direction isolates. */
        {0xfeff, 0xfeff},   /* The byte order mark. */
        {0xe0000, 0xe007f}, /* Tags, which a model reads and a person does not see. */
    };
    for (size_t i = 0; i < COUNT(ranges) && point >= ranges[i].first; i++)
        if (point <= ranges[i].last)
            return true;
    return false;
}

/* The length of the character at `text`, or 0 if its first byte must be escaped. */
static size_t plain_length(const char *text, size_t size)
{
    int length = utf8_length(text, size);
    if (length <= 0 || is_deceptive(code_point((const unsigned char *)text, (size_t)length)))
        return 0;
    return (size_t)length;
}

/* The length of the start of `text` that needs no escape. */
static size_t plain_span(const char *text, size_t size)
{
    size_t at = 0;
    while (at < size) {
        size_t length = plain_length(text + at, size - at);
        if (length == 0)
            break;
        at += length;
    }
    return at;
}

bool quote_is_plain(const char *text, size_t size)
{
    return plain_span(text, size) == size;
}

void quote_text(struct buf *out, const char *text, size_t size)
{
    size_t at = 0;
    while (at < size) {
        size_t plain = plain_span(text + at, size - at);
        buf_add(out, text + at, plain);
        at += plain;
        if (at < size)
            buf_printf(out, "\\%03o", (unsigned char)text[at++]);
    }
}

void quote_path(struct buf *out, const char *prefix, const char *path)
{
    if (quote_is_plain(path, strlen(path)) && !strpbrk(path, "\t\"\\")) {
        buf_printf(out, "%s%s", prefix, path);
        return;
    }
    buf_printf(out, "\"%s", prefix);
    for (const unsigned char *at = (const unsigned char *)path; *at; at++) {
        if (*at < ' ' || *at >= 0x7f)
            buf_printf(out, "\\%03o", *at);
        else if (*at == '"' || *at == '\\')
            buf_printf(out, "\\%c", *at);
        else
            buf_add(out, at, 1);
    }
    buf_puts(out, "\"");
}

const char *quote_name(struct arena *arena, const char *name)
{
    cleanup_buf struct buf quoted = {0};
    quote_path(&quoted, "", name);
    if (quoted.failed)
        arena->failed = true;
    return arena_copy(arena, buf_text(&quoted));
}
