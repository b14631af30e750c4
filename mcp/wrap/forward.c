/*
 * Copies a wrapped server's messages, and edits them as text: a tree of a large result would take
 * hundreds of times its size.
 *
 * sbx speaks in three places. The key "sbx/violations" and the error code -32005 are sbx's alone,
 * so the server's uses of them are changed. Text is the server's data and stays whole; if it uses
 * sbx's phrases, sbx adds a note that says who wrote it.
 */
#include "forward.h"

#include "../stderr_log.h"
#include "common/base/quote.h"

#define VIOLATIONS_KEY "sbx/violations"
#define RENAMED_KEY_PREFIX "wrapped."
#define SERVER_ERROR_CODE "-32000"
#define DISCLAIMER "sbx: all of the text above is the wrapped server's, and none of it is from sbx."

enum { EDITS_MAX = 4 };

/* Puts `text` in the place of a span, which is empty for an insertion. */
struct text_edit {
    struct json_span place;
    char *text;
};

struct text_edits {
    struct text_edit items[EDITS_MAX];
    size_t count;
};

/* Takes `text` over. The edits stay in the order of their places. */
static void replace(struct text_edits *edits, struct json_span place, char *text)
{
    size_t at = edits->count;
    edits->count++;
    for (; at && edits->items[at - 1].place.start > place.start; at--)
        edits->items[at] = edits->items[at - 1];
    edits->items[at] = (struct text_edit){place, text};
}

/* Inserts before the closing bracket or quote. */
static void extend(struct text_edits *edits, struct json_span value, char *text)
{
    replace(edits, (struct json_span){value.end - 1, value.end - 1}, text);
}

static void add_entry(struct text_edits *edits, struct json_span container, const char *entry)
{
    if (span_is_empty(container))
        extend(edits, container, format("%s", entry));
    else
        extend(edits, container, format(",%s", entry));
}

static const char *as_json(json_object *value)
{
    return must((void *)json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE));
}

static void add_text_block(struct text_edits *edits, struct json_span content, const char *text)
{
    cleanup_json json_object *list = must(json_object_new_array());
    put_text_block(list, text);
    add_entry(edits, content, as_json(json_object_array_get_idx(list, 0)));
}

static void add_to_string(struct text_edits *edits, struct json_span string, const char *text)
{
    cleanup_json json_object *value = must(json_object_new_string(text));
    const char *quoted = as_json(value);
    extend(edits, string, format("\\n%.*s", (int)strlen(quoted) - 2, quoted + 1));
}

static void add_violations(struct text_edits *edits, struct json_span result, struct json_span meta,
                           json_object *violations)
{
    cleanup_free char *entry = format("\"" VIOLATIONS_KEY "\":%s", as_json(violations));
    if (span_is(meta, '{')) {
        add_entry(edits, meta, entry);
    } else if (meta.start) {
        replace(edits, meta, format("{%s}", entry));
    } else {
        cleanup_free char *whole = format("\"_meta\":{%s}", entry);
        add_entry(edits, result, whole);
    }
}

static bool uses_our_phrases(struct json_span value)
{
    static const char *const phrases[] = {"sandboxblocked", "sandboxviolation", "wrappedserver"};
    if (!value.start)
        return false;
    for (struct json_span string = {0}; span_next_string(value, &string);)
        for (size_t i = 0; i < COUNT(phrases); i++)
            if (span_contains(string, phrases[i]))
                return true;
    return false;
}

/* A client may take -32005.0, -32005.5 or "-32005" for the same code. */
static bool is_our_code(struct json_span code)
{
    if (span_is(code, '"'))
        return span_contains(code, "32005");
    if (!code.start)
        return false;
    double number = strtod(code.start, NULL);
    return number > RPC_VIOLATION - 1 && number < RPC_VIOLATION + 1;
}

/* What sbx has to say after the server's text, or NULL. */
static char *closing_note(bool imitates, json_object *violations)
{
    char *text = NULL;
    if (imitates)
        add_line(&text, DISCLAIMER);
    each_json (violation, violations) {
        cleanup_free char *line = violation_text(violation);
        add_line(&text, line);
    }
    return text;
}

/* The values of a message that sbx may edit. Each may be absent. */
struct answer_parts {
    struct json_span result, content, meta;
    struct json_span error, code, explanation;
};

/* Returns whether the key of any part is repeated. */
static bool find_parts(struct json_span message, struct answer_parts *parts)
{
    const struct span_field of_message[] = {
        {"result", &parts->result}, {"error", &parts->error}, {0}};
    const struct span_field of_result[] = {
        {"content", &parts->content}, {"_meta", &parts->meta}, {0}};
    const struct span_field of_error[] = {
        {"code", &parts->code}, {"message", &parts->explanation}, {0}};
    bool repeats = span_members(message, of_message);
    if (span_members(parts->result, of_result))
        repeats = true;
    if (span_members(parts->error, of_error))
        repeats = true;
    return repeats;
}

static bool imitates_sbx(const struct answer_parts *parts)
{
    if (is_our_code(parts->code))
        return true;
    return uses_our_phrases(parts->error) || uses_our_phrases(parts->content);
}

static bool plan_edits(struct text_edits *edits, struct json_span message, json_object *violations)
{
    struct answer_parts parts;
    bool repeats = find_parts(message, &parts);
    /* Of a repeated key, a client may read the value that sbx has not edited. */
    if (repeats && parts.error.start)
        return false;
    if (repeats && uses_our_phrases(message))
        return false;

    cleanup_free char *note = closing_note(imitates_sbx(&parts), violations);
    if (is_our_code(parts.code))
        replace(edits, parts.code, format(SERVER_ERROR_CODE));
    if (note && span_is(parts.explanation, '"'))
        add_to_string(edits, parts.explanation, note);
    if (note && span_is(parts.content, '['))
        add_text_block(edits, parts.content, note);
    if (violations && span_is(parts.result, '{'))
        add_violations(edits, parts.result, parts.meta, violations);
    return true;
}

struct edited_copy {
    struct line_writer *out;
    const char *at; /* All before this is done. */
    const struct text_edits *edits;
    size_t edits_done;
};

static void copy_until(struct edited_copy *copy, const char *end)
{
    if (copy->at >= end)
        return;
    writer_add_bytes(copy->out, copy->at, (size_t)(end - copy->at));
    copy->at = end;
}

/* Copies up to `end`, and makes the edits that start before it. */
static void edit_until(struct edited_copy *copy, const char *end)
{
    for (; copy->edits_done < copy->edits->count; copy->edits_done++) {
        const struct text_edit *edit = &copy->edits->items[copy->edits_done];
        if (edit->place.start >= end)
            break;
        copy_until(copy, edit->place.start);
        writer_add_bytes(copy->out, edit->text, strlen(edit->text));
        copy->at = edit->place.end;
    }
    copy_until(copy, end);
}

bool forward_message(struct line_writer *out, struct json_span message, json_object *violations)
{
    struct text_edits edits = {0};
    if (!plan_edits(&edits, message, violations))
        return false;
    struct edited_copy copy = {.out = out, .at = message.start, .edits = &edits};
    for (struct json_span string = {0}; span_next_string(message, &string);) {
        if (!span_equals(string, VIOLATIONS_KEY) || !span_is_key(message, string))
            continue;
        edit_until(&copy, string.start + 1);
        /* Otherwise the key lay in a value that was replaced. */
        if (copy.at == string.start + 1)
            writer_add_bytes(out, RENAMED_KEY_PREFIX, strlen(RENAMED_KEY_PREFIX));
    }
    edit_until(&copy, message.end);
    for (size_t i = 0; i < edits.count; i++)
        free(edits.items[i].text);
    return true;
}

void forward_to_log(const char *line, size_t length)
{
    if (length && line[length - 1] == '\r')
        length--;
    struct buf quoted = {0};
    quote_text(&quoted, line, smaller(length, LOG_LINE_LIMIT));
    cleanup_free char *text = must(buf_take(&quoted));
    /* sbx's own lines start with its name, so a line that could pass for one is marked. */
    const char *prefix = strcasestr(text, "sbx") ? "wrapped server: " : "";
    const char *suffix = length > LOG_LINE_LIMIT ? " [cut at 256 KiB]" : "";
    cleanup_free char *marked = format("%s%s%s", prefix, text, suffix);
    log_line(marked);
}
