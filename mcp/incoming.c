/* Measures a message before json-c builds its tree. */
#include "incoming.h"

#include <malloc.h>

/* Once it has freed a large block, glibc would put later ones in its heap, and keep their pages. */
void incoming_limit_heap(void)
{
    mallopt(M_MMAP_THRESHOLD, (int)MIB);
    mallopt(M_TRIM_THRESHOLD, (int)(2 * MIB));
    /* And each thread would get a heap of its own, which keeps what the thread has freed. */
    mallopt(M_ARENA_MAX, 1);
}

const char *incoming_check(const char *text, size_t length, struct json_span *whole, size_t *values)
{
    *whole = (struct json_span){0};
    if (memchr(text, '\0', length))
        return "it holds a NUL byte";
    if (!is_utf8(text, length))
        return "it is not valid UTF-8";
    return span_check(text, length, whole, values);
}

/* The text has been checked. json-c's own strict mode refuses all but ASCII in version 0.18. */
static enum json_tokener_error build(struct json_span text, json_object **value)
{
    json_tokener *tokener = must(json_tokener_new_ex(DEPTH_MAX));
    *value = json_tokener_parse_ex(tokener, text.start, (int)span_length(text));
    /* Only a NUL tells json-c that a number has ended. */
    if (json_tokener_get_error(tokener) == json_tokener_continue)
        *value = json_tokener_parse_ex(tokener, "", 1);
    enum json_tokener_error error = json_tokener_get_error(tokener);
    json_tokener_free(tokener);
    return error;
}

json_object *incoming_id(struct json_span id)
{
    cleanup_json json_object *value = NULL;
    /* Each byte of an id may be written as an escape, and two quotes surround them. */
    size_t longest_spelling = ID_MAX * strlen("\\u0000") + 2;
    if (!id.start || span_length(id) > longest_spelling)
        return NULL;
    build(id, &value);
    if (!rpc_is_id(value))
        return NULL;
    return json_object_get(value);
}

static struct incoming refused(int code, char *reason, struct json_span whole)
{
    return (struct incoming){
        .refusal = code, .reason = reason, .id = incoming_id(span_member(whole, "id"))};
}

static bool is_large_batch(struct json_span whole)
{
    struct json_span item = {0};
    for (size_t count = 1; span_next_item(whole, &item); count++)
        if (count > BATCH_MAX)
            return true;
    return false;
}

struct incoming incoming_parse(const char *text, size_t length)
{
    struct json_span whole = {0};
    size_t values = 0;
    if (!text)
        return refused(RPC_INVALID_REQUEST, format(LINE_TOO_LONG_TEXT), whole);
    const char *problem = incoming_check(text, length, &whole, &values);
    if (problem)
        return refused(RPC_PARSE_ERROR, format("Parse error: the line is not JSON: %s", problem),
                       whole);
    if (values > VALUES_MAX)
        return refused(RPC_INVALID_REQUEST,
                       format("Invalid request: the message has %zu JSON values, and the limit is "
                              "%d (send bulk data as one string)",
                              values, VALUES_MAX),
                       whole);
    if (is_large_batch(whole))
        return refused(RPC_INVALID_REQUEST,
                       format("Invalid request: a batch has at most %d messages", BATCH_MAX),
                       whole);
    json_object *message = NULL;
    enum json_tokener_error error = build(whole, &message);
    if (error == json_tokener_error_depth)
        return refused(RPC_PARSE_ERROR,
                       format("Parse error: the nesting is deeper than the limit of %d", DEPTH_MAX),
                       whole);
    if (error != json_tokener_success)
        return refused(RPC_PARSE_ERROR, format("Parse error: %s", json_tokener_error_desc(error)),
                       whole);
    return (struct incoming){.message = message};
}

void incoming_free(struct incoming *incoming)
{
    json_object_put(incoming->message);
    json_object_put(incoming->id);
    free(incoming->reason);
    *incoming = (struct incoming){0};
}
