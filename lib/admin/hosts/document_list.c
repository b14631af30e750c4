/* Gives a list new items, and keeps the comments in it. The text has been checked before. */
#include "admin/hosts/document_text.h"

enum token_kind { TOKEN_COMMENT, TOKEN_SPACE, TOKEN_COMMA, TOKEN_OF_ITEM };

struct token {
    const char *start, *end;
    enum token_kind kind;
    int depth; /* Of the lists and objects that are open after it, within the item. */
};

static const char *skip_string(const char *at, const char *end)
{
    bool has_escapes = *at == '"';
    const char *triple = has_escapes ? "\"\"\"" : "'''";
    const char *quote = after(at, triple) ? triple : triple + 2;
    for (at += strlen(quote); at < end && !after(at, quote); at++)
        if (has_escapes && *at == '\\')
            at++;
    return at < end ? at + strlen(quote) : end;
}

/* Outside a string, neither format has another use for the other's comment signs. */
static bool next_token(struct token *token, const char *end)
{
    const char *at = token->end;
    if (at >= end)
        return false;
    *token = (struct token){at, at + 1, TOKEN_OF_ITEM, token->depth};
    if (*at == '#' || after(at, "//")) {
        token->kind = TOKEN_COMMENT;
        token->end = at + strcspn(at, "\r\n");
    } else if (after(at, "/*") && strstr(at + 2, "*/")) {
        token->kind = TOKEN_COMMENT;
        token->end = strstr(at + 2, "*/") + 2;
    } else if (document_is_quote(*at)) {
        token->end = skip_string(at, end);
    } else if (strchr("[{", *at)) {
        token->depth++;
    } else if (strchr("]}", *at)) {
        token->depth--;
    } else if (strchr(" \t\r\n", *at)) {
        token->kind = TOKEN_SPACE;
    } else if (*at == ',' && !token->depth) {
        token->kind = TOKEN_COMMA;
    }
    return true;
}

static long count_items(const char *start, const char *end, bool *has_comment)
{
    long count = 0;
    bool in_item = false;
    for (struct token token = {.end = start}; next_token(&token, end);) {
        if (token.kind == TOKEN_COMMENT)
            *has_comment = true;
        if (token.kind == TOKEN_COMMA)
            in_item = false;
        if (token.kind == TOKEN_OF_ITEM && !in_item) {
            in_item = true;
            count++;
        }
    }
    return count;
}

/* document_splice puts the carriage returns back. */
static void copy_token(struct buf *text, const struct token *token)
{
    for (const char *at = token->start; at < token->end; at++)
        if (*at != '\r')
            buf_add(text, at, 1);
}

static const char *item_of(struct arena *arena, json_object *list, long index, const char *sign)
{
    return document_value(arena, json_object_array_get_idx(list, (size_t)index), sign);
}

/* `index` is that of the new item for the first old one. Old ones before 0 are dropped. */
static void replace_items(struct arena *arena, struct buf *text, const char *start, const char *end,
                          json_object *list, long index, const char *sign)
{
    bool in_item = false;
    for (struct token token = {.end = start}; next_token(&token, end);) {
        if (token.kind == TOKEN_OF_ITEM) {
            if (!in_item && index >= 0)
                buf_puts(text, item_of(arena, list, index, sign));
            in_item = true;
        } else if (token.kind == TOKEN_COMMA) {
            if (index >= 0)
                buf_puts(text, ",");
            else if (*token.end == ' ')
                token.end++;
            in_item = false;
            index++;
        } else if (!token.depth) {
            copy_token(text, &token);
        } else if (token.kind == TOKEN_COMMENT) {
            buf_puts(text, " ");
            copy_token(text, &token);
            buf_puts(text, "\n");
        }
    }
}

const char *document_value_for(struct arena *arena, const char *start, const char *end,
                               json_object *value, const char *sign)
{
    cleanup_buf struct buf text = {0};
    bool has_comment = false;
    long old_count = 0;
    if (*start == '[' && json_object_is_type(value, json_type_array))
        old_count = count_items(start + 1, end - 1, &has_comment);
    if (!has_comment)
        return document_value(arena, value, sign);
    /* Wrapping adds words at the front, so the lists are matched from their ends. */
    long count = (long)json_length(value);
    long added = count - old_count;
    buf_puts(&text, "[");
    for (long i = 0; i < added; i++)
        buf_printf(&text, "%s%s", item_of(arena, value, i, sign), i + 1 < count ? ", " : "");
    replace_items(arena, &text, start + 1, end - 1, value, added, sign);
    buf_puts(&text, "]");
    if (text.failed)
        arena->failed = true;
    return arena_copy(arena, buf_text(&text));
}
