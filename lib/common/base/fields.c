/* Writes and reads lists of netstrings. */
#include "common/base/fields.h"

#include "common/base/file.h"

#include <inttypes.h>

#define VERSION "1"
#define TERMINATOR ",\n"
#define FILE_MAX GIB
enum { DIGITS_MAX = 10 };

static void add_netstring(struct buf *out, const void *data, size_t size)
{
    buf_printf(out, "%zu:", size);
    if (size)
        buf_add(out, data, size);
    buf_puts(out, TERMINATOR);
}

void fields_add(struct buf *out, const void *data, size_t size)
{
    if (!out->length)
        add_netstring(out, VERSION, strlen(VERSION));
    add_netstring(out, data, size);
}

void fields_add_text(struct buf *out, const char *text)
{
    fields_add(out, text, strlen(text));
}

void fields_add_number(struct buf *out, uint64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, number);
    fields_add_text(out, text);
}

uint64_t field_number(const struct field *field)
{
    return strtoull(field->data, NULL, 10);
}

/* Takes the field at *offset, and moves *offset past it. */
static int take_field(struct arena *arena, const struct buf *text, size_t *offset,
                      struct field *field)
{
    const char *start = text->data + *offset;
    size_t digits = strspn(start, "0123456789");
    if (digits == 0 || digits > DIGITS_MAX || start[digits] != ':')
        return fail_with(EBADMSG);
    size_t content = *offset + digits + 1;
    uint64_t size = strtoull(start, NULL, 10);
    if (size > text->length - content || !after(text->data + content + size, TERMINATOR))
        return fail_with(EBADMSG);
    *field = (struct field){arena_slice(arena, text->data + content, size), size};
    *offset = content + size + strlen(TERMINATOR);
    if (arena->failed)
        return fail_with(ENOMEM);
    return 0;
}

int fields_parse(struct arena *arena, const struct buf *text, field_list *fields)
{
    struct field field;
    size_t offset = 0;
    if (!text->length)
        return 0;
    if (take_field(arena, text, &offset, &field) < 0)
        return -1;
    if (!equal(field.data, VERSION))
        return fail_with(EPROTONOSUPPORT);
    while (offset < text->length) {
        if (take_field(arena, text, &offset, &field) < 0)
            return -1;
        *vec_push(arena, fields) = field;
    }
    if (arena->failed)
        return fail_with(ENOMEM);
    return 0;
}

int fields_load(struct arena *arena, int dir, const char *name, field_list *fields)
{
    cleanup_buf struct buf text = {0};
    if (file_read(dir, name, &text, FILE_MAX) == 0)
        return fields_parse(arena, &text, fields);
    if (errno == ENOENT)
        return 0;
    return -1;
}

int fields_save(int dir, const char *name, const struct buf *text)
{
    if (text->failed)
        return fail_with(ENOMEM);
    if (text->length)
        return file_replace(dir, name, text->data, text->length, 0600);
    if (unlinkat(dir, name, 0) < 0 && errno != ENOENT)
        return -1;
    return 0;
}
