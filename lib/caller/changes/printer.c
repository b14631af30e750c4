/* Buffers, escapes and folds the lines of a patch or a review. */
#include "caller/changes/printer.h"

#include "common/base/file.h"
#include "common/base/quote.h"
#include "common/base/text.h"

#include <stdarg.h>

enum { FLUSH_AT = 64 * 1024, TAB_STOP = 8, PIECE = 4096, CONTINUATION_BYTES_MAX = 3 };
/* Starts the rest of a folded line. */
#define FOLD_MARK ">"

int printer_flush(struct printer *printer)
{
    struct buf *pending = &printer->pending;
    if (!printer->code && pending->failed)
        printer->code = ENOMEM;
    if (!printer->code && fd_write_all(printer->fd, pending->data, pending->length) < 0)
        printer->code = errno;
    buf_truncate(pending, 0);
    if (printer->code)
        return fail_with(printer->code);
    return 0;
}

void printer_free(struct printer *printer)
{
    buf_free(&printer->pending);
}

static void put(struct printer *printer, const char *data, size_t size)
{
    for (size_t at = 0; at < size && !printer->code; at += FLUSH_AT) {
        buf_add(&printer->pending, data + at, smaller(FLUSH_AT, size - at));
        if (printer->pending.length >= FLUSH_AT)
            (void)printer_flush(printer);
    }
}

/* The most columns that a terminal may give a character. */
static size_t columns_of(char first_byte, size_t column)
{
    if (first_byte == '\t')
        return TAB_STOP - column % TAB_STOP;
    if ((unsigned char)first_byte < 0x80)
        return 1;
    return 2;
}

/* If the terminal wrapped a long line, the command would choose what the next row starts with. */
static void put_folded(struct printer *printer, const struct buf *text, size_t *column)
{
    for (size_t at = 0; at < text->length;) {
        const char *character = text->data + at;
        int length = utf8_length(character, text->length - at);
        size_t size = 1;
        if (length > 0)
            size = (size_t)length;
        if (*column + columns_of(*character, *column) > printer->width) {
            put(printer, "\n" FOLD_MARK, 1 + strlen(FOLD_MARK));
            *column = strlen(FOLD_MARK);
        }
        put(printer, character, size);
        *column += columns_of(*character, *column);
        at += size;
    }
}

static bool continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* The length of a bounded start of `text` that does not end inside a character. */
static size_t next_piece(const char *text, size_t size)
{
    size_t length = smaller(size, PIECE);
    size_t limit = smaller(size, PIECE + CONTINUATION_BYTES_MAX);
    while (length < limit && continues_character(text[length]))
        length++;
    return length;
}

static void put_escaped(struct printer *printer, const char *text, size_t size, size_t column)
{
    cleanup_buf struct buf escaped = {0};
    for (size_t at = 0; at < size && !printer->code;) {
        size_t length = next_piece(text + at, size - at);
        buf_truncate(&escaped, 0);
        quote_text(&escaped, text + at, length);
        put_folded(printer, &escaped, &column);
        at += length;
    }
    if (escaped.failed)
        printer->code = ENOMEM;
}

void printer_line(struct printer *printer, const char *mark, const char *text, size_t size)
{
    put(printer, mark, strlen(mark));
    if (printer->width)
        put_escaped(printer, text, size, strlen(mark));
    else
        put(printer, text, size);
    put(printer, "\n", 1);
}

void printer_lines(struct printer *printer, const struct buf *lines)
{
    if (lines->failed) {
        printer->code = ENOMEM;
        return;
    }
    for (size_t at = 0; at < lines->length;) {
        size_t length = strcspn(lines->data + at, "\n");
        printer_line(printer, "", lines->data + at, length);
        at += length + 1;
    }
}

void printer_format(struct printer *printer, const char *format, ...)
{
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    printer_line(printer, "", line, strlen(line));
}
