/* What the editors of both formats share. */
#include "admin/hosts/document.h"

#include "common/base/json.h"

void document_splice(struct buf *text, const char *start, const char *end, const char *replacement)
{
    struct buf edited = {.failed = text->failed};
    const char *old = buf_text(text);
    bool crlf = strstr(old, "\r\n");
    buf_add(&edited, old, (size_t)(start - old));
    for (const char *at = replacement; *at; at++)
        *at == '\n' && crlf ? buf_puts(&edited, "\r\n") : buf_add(&edited, at, 1);
    buf_puts(&edited, end);
    buf_free(text);
    *text = edited;
}

const char *document_string(struct arena *arena, const char *value)
{
    cleanup_json json_object *string = json_new_text(value);
    cleanup_free char *text = json_print(string, false);
    arena->failed |= !text;
    return text ? arena_copy(arena, text) : "";
}

const char *document_list(struct arena *arena, const strings *values)
{
    const char *text = "";
    each (value, *values)
        text =
            arena_printf(arena, "%s%s%s", text, *text ? ", " : "", document_string(arena, *value));
    return arena_printf(arena, "[%s]", text);
}

int document_error(const char *text, const char *at, const char *what, sbx_error **err)
{
    size_t line = 1;
    for (; text < at; text++)
        line += *text == '\n';
    return fail(err, EINVAL, "line %zu: %s", line, what);
}
