/* Escapes the bytes that could move a cursor, end a line or reorder what a reader sees. */
#include "common/base/quote.h"

#include "common/base/text.h"

static uint32_t code_point(const unsigned char *bytes, size_t length)
{
    static const unsigned char lead_bits[] = {0, 0x7f, 0x1f, 0x0f, 0x07};
    uint32_t point = bytes[0] & lead_bits[length];
    for (size_t i = 1; i < length; i++)
        point = point << 6 | (bytes[i] & 0x3fU);
    return point;
}

/* The ranges are in ascending order. */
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
    for (size_t i = 0; i < COUNT(ranges); i++)
        if (point <= ranges[i].last)
            return point >= ranges[i].first;
    return false;
}

/* The length of the character at `text`, or 0 if its first byte must be escaped. */
static size_t plain_length(const char *text, size_t size)
{
    int length = utf8_length(text, size);
    if (length <= 0)
        return 0;
    if (is_deceptive(code_point((const unsigned char *)text, (size_t)length)))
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
        if (at == size)
            return;
        buf_printf(out, "\\%03o", (unsigned char)text[at]);
        at++;
    }
}

static void add_in_quotes(struct buf *out, const char *prefix, const char *text, size_t size)
{
    buf_printf(out, "\"%s", prefix);
    for (size_t at = 0; at < size; at++) {
        unsigned char byte = (unsigned char)text[at];
        if (byte < ' ' || byte >= 0x7f)
            buf_printf(out, "\\%03o", byte);
        else if (byte == '"' || byte == '\\')
            buf_printf(out, "\\%c", byte);
        else
            buf_add(out, &byte, 1);
    }
    buf_puts(out, "\"");
}

void quote_path(struct buf *out, const char *prefix, const char *path)
{
    if (quote_is_plain(path, strlen(path)) && !strpbrk(path, "\t\"\\"))
        buf_printf(out, "%s%s", prefix, path);
    else
        add_in_quotes(out, prefix, path, strlen(path));
}

static const char *keep(struct arena *arena, const struct buf *quoted)
{
    if (quoted->failed)
        arena->failed = true;
    return arena_copy(arena, buf_text(quoted));
}

const char *quote_name(struct arena *arena, const char *name)
{
    cleanup_buf struct buf quoted = {0};
    quote_path(&quoted, "", name);
    return keep(arena, &quoted);
}

bool quote_is_word(const char *word)
{
    size_t length = strspn(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                 "0123456789_-+./:@");
    if (length == 0 || length > QUOTE_WORD_MAX)
        return false;
    return word[length] == '\0' && word[0] != '-';
}

const char *quote_word(struct arena *arena, const char *word)
{
    if (quote_is_word(word))
        return arena_copy(arena, word);
    cleanup_buf struct buf quoted = {0};
    size_t length = strnlen(word, QUOTE_WORD_MAX);
    add_in_quotes(&quoted, "", word, length);
    if (word[length])
        buf_puts(&quoted, "...");
    return keep(arena, &quoted);
}

const char *quote_line(struct arena *arena, const char *text)
{
    cleanup_buf struct buf quoted = {0};
    size_t length = strnlen(text, QUOTE_LINE_MAX);
    quote_text(&quoted, text, length);
    if (text[length])
        buf_puts(&quoted, "...");
    return keep(arena, &quoted);
}

static void add_json_escape(struct buf *out, uint32_t point)
{
    if (point < 0x10000) {
        buf_printf(out, "\\u%04x", point);
        return;
    }
    point -= 0x10000;
    buf_printf(out, "\\u%04x\\u%04x", 0xd800 + (point >> 10), 0xdc00 + (point & 0x3ff));
}

void quote_json(struct buf *out, const char *json)
{
    enum { REPLACEMENT_CHARACTER = 0xfffd };
    const char *end = json + strlen(json);
    while (json < end) {
        size_t plain = plain_span(json, (size_t)(end - json));
        buf_add(out, json, plain);
        json += plain;
        if (json == end)
            return;
        int length = utf8_length(json, (size_t)(end - json));
        if (length > 0) {
            add_json_escape(out, code_point((const unsigned char *)json, (size_t)length));
            json += length;
        } else {
            add_json_escape(out, REPLACEMENT_CHARACTER);
            json++;
        }
    }
}

void quote_shell_word(struct buf *out, const char *word)
{
    buf_puts(out, "'");
    while (*word) {
        size_t plain = strcspn(word, "'");
        buf_add(out, word, plain);
        word += plain;
        if (*word) {
            buf_puts(out, "'\\''");
            word++;
        }
    }
    buf_puts(out, "'");
}
