/* Builds and sends JSON-RPC messages. */
#include "rpc.h"

#include "common/base/text.h"

#include <ctype.h>
#include <stdarg.h>

char *format(const char *pattern, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, pattern);
    int length = vasprintf(&text, pattern, arguments);
    va_end(arguments);
    if (length < 0)
        out_of_memory();
    return text;
}

void add_line(char **text, const char *line)
{
    if (!*text) {
        *text = must(strdup(line));
        return;
    }
    char *longer = format("%s\n%s", *text, line);
    free(*text);
    *text = longer;
}

/* Most messages are all ASCII. Passing over that a word at a time keeps 16 MiB quick to check. */
bool is_utf8(const char *text, size_t length)
{
    const uint64_t high_bits = UINT64_C(0x8080808080808080);
    size_t ascii = 0;
    while (length - ascii >= sizeof high_bits) {
        uint64_t word;
        memcpy(&word, text + ascii, sizeof word);
        if (word & high_bits)
            break;
        ascii += sizeof word;
    }
    return utf8_valid(text + ascii, length - ascii);
}

const char *member_text(json_object *object, const char *key)
{
    json_object *value = json_member(object, key);
    if (!json_object_is_type(value, json_type_string))
        return NULL;
    return json_object_get_string(value);
}

json_object *put(json_object *container, const char *key, json_object *value)
{
    return must(json_put(container, key, value));
}

json_object *put_object(json_object *container, const char *key)
{
    return put(container, key, json_object_new_object());
}

json_object *put_list(json_object *container, const char *key)
{
    return put(container, key, json_object_new_array());
}

static char *as_ascii(const char *text)
{
    char *plain = must(strdup(text));
    for (char *at = plain; *at; at++)
        if (!isascii(*at))
            *at = '?';
    return plain;
}

/* A path of the host may be any bytes, and a message must be UTF-8. */
void put_text(json_object *container, const char *key, const char *text)
{
    if (is_utf8(text, strlen(text))) {
        put(container, key, json_object_new_string(text));
        return;
    }
    cleanup_free char *plain = as_ascii(text);
    put(container, key, json_object_new_string(plain));
}

void put_number(json_object *container, const char *key, int64_t number)
{
    put(container, key, json_object_new_int64(number));
}

void put_flag(json_object *container, const char *key, bool flag)
{
    put(container, key, json_object_new_boolean(flag));
}

void put_text_block(json_object *content, const char *text)
{
    json_object *block = put_object(content, NULL);
    put_text(block, "type", "text");
    put_text(block, "text", text);
}

bool rpc_is_id(json_object *id)
{
    if (json_object_is_type(id, json_type_string))
        return json_object_get_string_len(id) <= ID_MAX;
    return json_object_is_type(id, json_type_int);
}

static json_object *response(json_object *id)
{
    json_object *message = must(json_object_new_object());
    put_text(message, "jsonrpc", "2.0");
    /* An unknown id is null, which `put` would take for a failed allocation. */
    if (json_object_object_add(message, "id", json_object_get(id)) < 0)
        out_of_memory();
    return message;
}

json_object *rpc_result(json_object *id, json_object *result)
{
    json_object *message = response(id);
    put(message, "result", result);
    return message;
}

json_object *rpc_error(json_object *id, int code, const char *text, json_object *data)
{
    json_object *message = response(id);
    json_object *error = put_object(message, "error");
    put_number(error, "code", code);
    put_text(error, "message", text);
    if (data)
        put(error, "data", data);
    return message;
}

/* The name of the blocked syscall without its prefix, or NULL if a host was blocked. */
static const char *syscall_of(json_object *violation)
{
    const char *name = member_text(violation, "syscall");
    if (!name)
        return NULL;
    return name + strlen("sys_");
}

static char *violation_error_text(json_object *violation)
{
    const char *name = syscall_of(violation);
    if (name)
        return format("Security Sandbox Violation: Syscall '%s' blocked by seccomp policy.", name);
    return format("Security Sandbox Violation: Host '%s' blocked by network policy.",
                  member_text(violation, "destination_host"));
}

json_object *rpc_violation(json_object *id, json_object *violations)
{
    json_object *first = json_object_array_get_idx(violations, 0);
    cleanup_free char *text = violation_error_text(first);
    return rpc_error(id, RPC_VIOLATION, text, json_object_get(first));
}

char *violation_text(json_object *violation)
{
    const char *name = syscall_of(violation);
    const char *ip = member_text(violation, "destination_ip");
    const char *remedy = member_text(violation, "remediation");
    if (name && ip)
        return format("The sandbox blocked %s to %s (%s).", name, ip, remedy);
    const char *subject = text_or(name, member_text(violation, "destination_host"));
    return format("The sandbox blocked %s (%s).", subject, remedy);
}

void rpc_send(struct line_writer *writer, json_object *message)
{
    size_t length;
    const char *text = must((void *)json_object_to_json_string_length(
        message, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE, &length));
    writer_add(writer, text, length);
    writer_flush(writer);
    json_object_put(message);
}
