/* Spells values, and splices them into a text. */
#include "admin/hosts/document_text.h"

void document_splice(struct buf *text, const char *start, const char *end, const char *replacement)
{
    struct buf edited = {.failed = text->failed};
    const char *old = buf_text(text);
    bool crlf = strstr(old, "\r\n");
    buf_add(&edited, old, (size_t)(start - old));
    for (const char *at = replacement; *at; at++) {
        if (*at == '\n' && crlf)
            buf_puts(&edited, "\r");
        buf_add(&edited, at, 1);
    }
    buf_puts(&edited, end);
    buf_free(text);
    *text = edited;
}

void document_cut(struct buf *text, const char *start, const char *end)
{
    const char *line = start;
    while (line > buf_text(text) && strchr(" \t", line[-1]))
        line--;
    const char *line_end = end + strspn(end, " \t\r");
    bool starts_line = line == buf_text(text) || line[-1] == '\n';
    if (starts_line && *line_end == '\n')
        document_splice(text, line, line_end + 1, "");
    else
        document_splice(text, start, end + strspn(end, " "), "");
}

static const char *printed(struct arena *arena, json_object *value)
{
    cleanup_free char *text = json_print(value, false);
    if (!text) {
        arena->failed = true;
        return "";
    }
    return arena_copy(arena, text);
}

const char *document_string(struct arena *arena, const char *value)
{
    cleanup_json json_object *string = json_new_text(value);
    return printed(arena, string);
}

const char *document_value(struct arena *arena, json_object *value, const char *sign)
{
    cleanup_buf struct buf text = {0};
    const char *separator = "";
    if (json_object_is_type(value, json_type_array)) {
        buf_puts(&text, "[");
        each_json (item, value) {
            buf_printf(&text, "%s%s", separator, document_value(arena, item, sign));
            separator = ", ";
        }
        buf_puts(&text, "]");
    } else if (json_object_is_type(value, json_type_object)) {
        buf_puts(&text, "{");
        json_object_object_foreach (value, key, member) {
            buf_printf(&text, "%s%s%s%s", separator, document_string(arena, key), sign,
                       document_value(arena, member, sign));
            separator = ", ";
        }
        buf_puts(&text, "}");
    } else {
        return printed(arena, value);
    }
    if (text.failed)
        arena->failed = true;
    return arena_copy(arena, buf_text(&text));
}

int document_error(const char *text, const char *at, const char *what, sbx_error **err)
{
    size_t line = 1;
    for (; text < at; text++)
        if (*text == '\n')
            line++;
    return fail(err, EINVAL, "line %zu: %s", line, what);
}
