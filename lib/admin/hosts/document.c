/* What the editors of both formats share. */
#include "admin/hosts/document.h"

#include "common/base/json.h"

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

const char *document_string(struct arena *arena, const char *value)
{
    cleanup_json json_object *string = json_new_text(value);
    cleanup_free char *text = json_print(string, false);
    if (!text) {
        arena->failed = true;
        return "";
    }
    return arena_copy(arena, text);
}

const char *document_list(struct arena *arena, const strings *values)
{
    const char *text = "";
    const char *separator = "";
    each (value, *values) {
        text = arena_printf(arena, "%s%s%s", text, separator, document_string(arena, *value));
        separator = ", ";
    }
    return arena_printf(arena, "[%s]", text);
}

int document_error(const char *text, const char *at, const char *what, sbx_error **err)
{
    size_t line = 1;
    for (; text < at; text++)
        if (*text == '\n')
            line++;
    return fail(err, EINVAL, "line %zu: %s", line, what);
}
