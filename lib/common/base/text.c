/* Loads and decodes the text files that users write. */
#include "common/base/text.h"

#include "common/base/file.h"
#include "common/base/lookup_log.h"

#include <iconv.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* UTF-16 shows itself by a byte order mark, or by the zero half of an ASCII first character. */
static const char *utf16_variant(const char *data, size_t size)
{
    if (size < 2)
        return NULL;
    if (memcmp(data, "\xff\xfe", 2) == 0)
        return "UTF-16LE";
    if (memcmp(data, "\xfe\xff", 2) == 0)
        return "UTF-16BE";
    if (data[0] && !data[1])
        return "UTF-16LE";
    if (!data[0] && data[1])
        return "UTF-16BE";
    return NULL;
}

/* At damaged input the result ends in a byte that is not UTF-8, so the caller can name the line. */
static int add_as_utf8(struct buf *out, const char *encoding, const char *data, size_t size,
                       sbx_error **err)
{
    size_t room = 2 * size; /* Two bytes of UTF-16 become at most three of UTF-8. */
    char *start = buf_reserve(out, room);
    if (!start)
        return fail_memory(err);
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1) {
        error_set_errno(err, "cannot load the C library's converter for %s", encoding);
        return fail_advice(err, "save the file as UTF-8");
    }
    char *input = (char *)data;
    char *end = start;
    size_t result = iconv(converter, &input, &size, &end, &room);
    iconv_close(converter);
    buf_commit(out, (size_t)(end - start));
    if (result == (size_t)-1)
        buf_puts(out, "\xff");
    return 0;
}

/* Appends `text` with LF for each CR LF and each lone CR. Returns how many lines it ended. */
static size_t add_with_plain_line_ends(struct buf *out, const char *text, size_t size)
{
    size_t line_ends = 0;
    for (size_t at = 0; at < size; at++) {
        if (text[at] == '\r' && text[at + 1] == '\n')
            continue;
        if (text[at] == '\r' || text[at] == '\n') {
            buf_puts(out, "\n");
            line_ends++;
        } else {
            buf_add(out, text + at, 1);
        }
    }
    return line_ends;
}

int text_decode(const char *data, size_t size, struct buf *out, sbx_error **err)
{
    cleanup_buf struct buf utf8 = {0};
    const char *encoding = utf16_variant(data, size);
    if (!encoding)
        buf_add(&utf8, data, size);
    else if (add_as_utf8(&utf8, encoding, data, size, err) < 0)
        return -1;
    while (after(buf_text(&utf8), BYTE_ORDER_MARK))
        buf_drop(&utf8, strlen(BYTE_ORDER_MARK));

    size_t valid = utf8_valid_prefix(buf_text(&utf8), utf8.length);
    size_t line = 1 + add_with_plain_line_ends(out, buf_text(&utf8), valid);
    if (utf8.failed || out->failed)
        return fail_memory(err);
    if (valid < utf8.length)
        return fail(err, EILSEQ, "line %zu is neither UTF-8 nor UTF-16 text (save it as UTF-8)",
                    line);
    return 0;
}

static int read_whole(const char *path, struct buf *out)
{
    lookup_note(AT_FDCWD, path, LOOKUP_BYTES);
    cleanup_fd int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return -1;
    return fd_read_all(fd, out, TEXT_FILE_MAX);
}

int text_load(const char *path, struct buf *out, sbx_error **err)
{
    cleanup_buf struct buf raw = {0};
    if (read_whole(path, &raw) < 0) {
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

/* FNV-1a. Files are named by it, so it must never change. */
uint64_t text_hash(const char *text)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    return hash;
}
