/* Splits a head into its first line and its fields, and refuses whatever is not plainly one. */
#include "relay/http_fields.h"

#include "common/base/text.h"
#include "relay/hello_verdict.h"

#include <ctype.h>
#include <strings.h>

static bool has_control_character(const char *line, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (iscntrl((unsigned char)line[i]) && line[i] != '\t')
            return true;
    return false;
}

static bool is_in_name(char letter)
{
    if (isalnum((unsigned char)letter))
        return true;
    return letter != '\0' && strchr("!#$%&'*+-.^_`|~", letter);
}

static bool add_field(struct arena *arena, const char *line, struct http_fields *head)
{
    size_t length = 0;
    while (is_in_name(line[length]))
        length++;
    if (length == 0 || line[length] != ':')
        return false;
    struct http_field field = {arena_slice(arena, line, length),
                               text_trim(arena, line + length + 1)};
    *vec_push(arena, &head->fields) = field;
    return true;
}

static bool add_line(struct arena *arena, const char *start, size_t length,
                     struct http_fields *head)
{
    if (has_control_character(start, length))
        return false;
    const char *line = arena_slice(arena, start, length);
    if (head->first_line)
        return add_field(arena, line, head);
    head->first_line = line;
    return true;
}

ssize_t fields_read(struct arena *arena, const char *data, size_t size, struct http_fields *head)
{
    size_t at = 0;
    *head = (struct http_fields){0};
    size = smaller(size, HELLO_MAX);
    for (;;) {
        const char *start = data + at;
        const char *newline = memchr(start, '\n', size - at);
        if (!newline && size == HELLO_MAX)
            return -1;
        if (!newline)
            return 0;
        size_t length = (size_t)(newline - start);
        at += length + 1;
        if (length > 0 && start[length - 1] == '\r')
            length--;
        if (length == 0)
            break;
        if (!add_line(arena, start, length, head))
            return -1;
    }
    if (!head->first_line || arena->failed)
        return -1;
    return (ssize_t)at;
}

bool field_is(const struct http_field *field, const char *name)
{
    return strcasecmp(field->name, name) == 0;
}

bool field_is_for_one_hop(const struct http_field *field)
{
    static const char *const names[] = {"Connection", "Keep-Alive", "TE", "Trailer", "Upgrade"};
    for (size_t i = 0; i < COUNT(names); i++)
        if (field_is(field, names[i]))
            return true;
    return strncasecmp(field->name, "Proxy-", strlen("Proxy-")) == 0;
}

void field_write(const struct http_field *field, struct buf *out)
{
    buf_printf(out, "%s: %s\r\n", field->name, field->value);
}

unsigned http_status_of(const char *line, size_t length)
{
    static const char version[] = "HTTP/1.";
    const size_t start = strlen("HTTP/1.1 ");
    const size_t end = strlen("HTTP/1.1 200");
    unsigned status = 0;
    if (length < end || memcmp(line, version, strlen(version)) != 0)
        return 0;
    for (size_t i = start; i < end; i++) {
        if (!isdigit((unsigned char)line[i]))
            return 0;
        status = status * 10 + (unsigned)(line[i] - '0');
    }
    return status;
}
