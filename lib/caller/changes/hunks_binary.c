/*
 * Prints git's binary hunks: a zlib stream, in lines of base 85.
 *
 * libgit2 can print such a hunk too, but only after it has built all of it in memory, several times
 * the size of the file. So zlib is called here, a piece at a time.
 */
#include "caller/changes/hunks.h"
#include "common/base/dynamic.h"

#include <endian.h>
#define ZLIB_CONST
#include <zlib.h>

#define FUNCTIONS(X) X(deflateInit_) X(deflate) X(deflateEnd)

enum { LINE_BYTES = 52, LINES_PER_PIECE = 256, GROUP_BYTES = 4, GROUP_DIGITS = 5 };

struct zlib_calls {
    FUNCTIONS(DYNAMIC_FIELD)
};

/* A line's first letter gives its number of bytes: A to Z, then a to z. */
static void print_line(struct printer *out, const unsigned char *bytes, size_t count)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                 "!#$%&()*+-;<=>?@^_`{|}~";
    const char *letters = digits + 10;
    char line[1 + LINE_BYTES / GROUP_BYTES * GROUP_DIGITS] = {letters[count - 1]};
    size_t length = 1;
    for (size_t done = 0; done < count; done += GROUP_BYTES) {
        uint32_t group = 0;
        memcpy(&group, bytes + done, smaller(GROUP_BYTES, count - done));
        group = be32toh(group);
        for (size_t place = GROUP_DIGITS; place > 0; place--) {
            line[length + place - 1] = digits[group % 85];
            group /= 85;
        }
        length += GROUP_DIGITS;
    }
    printer_line(out, "", line, length);
}

static int print_stream(struct printer *out, const struct zlib_calls *zlib, z_stream *stream,
                        sbx_error **err)
{
    unsigned char piece[LINES_PER_PIECE * LINE_BYTES];
    int status = Z_OK;
    while (status == Z_OK && !out->code) {
        stream->next_out = piece;
        stream->avail_out = sizeof piece;
        status = zlib->deflate(stream, Z_FINISH);
        if (status != Z_OK && status != Z_STREAM_END)
            return fail(err, EIO, "zlib cannot encode a file (status %d)", status);
        size_t size = sizeof piece - stream->avail_out;
        for (size_t at = 0; at < size; at += LINE_BYTES)
            print_line(out, piece + at, smaller(LINE_BYTES, size - at));
    }
    return 0;
}

int hunks_binary(struct printer *out, const struct buf *contents, sbx_error **err)
{
    static const char *const names[] = {FUNCTIONS(DYNAMIC_NAME) NULL};
    struct zlib_calls zlib;
    /* view_read refuses a file whose length would not fit. */
    z_stream stream = {.next_in = (const Bytef *)buf_text(contents),
                       .avail_in = (uInt)contents->length};
    if (dynamic_load("libz.so.1", names, &zlib, err) < 0)
        return fail_advice(err, "a patch to a binary file needs the package zlib1g");
    /* Compressing would take a minute for the largest file that a command can put in a patch. */
    if (zlib.deflateInit_(&stream, Z_NO_COMPRESSION, ZLIB_VERSION, sizeof stream) != Z_OK)
        return fail_memory(err);
    printer_format(out, "GIT binary patch");
    printer_format(out, "literal %zu", contents->length);
    int result = print_stream(out, &zlib, &stream, err);
    printer_line(out, "", "", 0);
    zlib.deflateEnd(&stream);
    return result;
}
