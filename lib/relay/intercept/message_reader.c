/*
 * Pauses http-parser at each part of a message, and refuses what it lets pass but servers read in
 * more than one way. Whatever is passed on is written anew from these parts.
 */
#include "relay/intercept/message_reader.h"

#include "common/base/text.h"

enum { HTTP_NO_CONTENT = 204, HTTP_NOT_MODIFIED = 304 };
/* What on_headers_complete returns. */
enum { READ_BODY, SKIP_BODY };

static void stop_at(http_parser *parser, enum message_part part)
{
    struct message_reader *reader = parser->data;
    reader->part = part;
    http_library.http_parser_pause(parser, true);
}

static void end_field(struct message_reader *reader)
{
    struct arena *arena = &reader->arena;
    if (!reader->is_in_value)
        return;
    /* A NUL would cut the copy short. */
    if (strlen(buf_text(&reader->value)) != reader->value.length)
        reader->value.failed = true;
    *vec_push(arena, &reader->head.fields) = (struct http_field){
        arena_copy(arena, buf_text(&reader->name)), text_trim(arena, buf_text(&reader->value))};
    buf_truncate(&reader->name, 0);
    buf_truncate(&reader->value, 0);
    reader->is_in_value = false;
}

static int on_line(http_parser *parser, const char *data, size_t size)
{
    struct message_reader *reader = parser->data;
    buf_add(&reader->line, data, size);
    return 0;
}

/* Fields that come after the head are trailers, which are dropped. */
static int on_name(http_parser *parser, const char *data, size_t size)
{
    struct message_reader *reader = parser->data;
    if (reader->has_head)
        return 0;
    end_field(reader);
    buf_add(&reader->name, data, size);
    return 0;
}

static int on_value(http_parser *parser, const char *data, size_t size)
{
    struct message_reader *reader = parser->data;
    if (reader->has_head)
        return 0;
    reader->is_in_value = true;
    buf_add(&reader->value, data, size);
    return 0;
}

static bool can_have_no_body(const struct message_reader *reader)
{
    unsigned status = reader->parser.status_code;
    if (reader->parser.type == HTTP_REQUEST)
        return false;
    return reader->answers_head || status < HTTP_FIRST_FINAL || status == HTTP_NO_CONTENT ||
           status == HTTP_NOT_MODIFIED;
}

static int on_head(http_parser *parser)
{
    struct message_reader *reader = parser->data;
    bool has_length = parser->content_length != UINT64_MAX;
    end_field(reader);
    reader->head.first_line = arena_copy(&reader->arena, buf_text(&reader->line));
    reader->has_head = true;
    reader->is_chunked = parser->flags & F_CHUNKED;
    if (has_length)
        reader->has_body = parser->content_length > 0;
    else
        reader->has_body = reader->is_chunked || parser->type == HTTP_RESPONSE;
    stop_at(parser, PART_HEAD);
    if (!can_have_no_body(reader))
        return READ_BODY;
    reader->has_body = false;
    return SKIP_BODY;
}

static int on_body(http_parser *parser, const char *data, size_t size)
{
    struct message_reader *reader = parser->data;
    reader->body = (struct slice){data, size};
    stop_at(parser, PART_BODY);
    return 0;
}

static int on_end(http_parser *parser)
{
    stop_at(parser, PART_END);
    return 0;
}

static const http_parser_settings callbacks = {.on_url = on_line,
                                               .on_status = on_line,
                                               .on_header_field = on_name,
                                               .on_header_value = on_value,
                                               .on_headers_complete = on_head,
                                               .on_body = on_body,
                                               .on_message_complete = on_end};

static bool has_control(const char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ' && *text != '\t')
            return true;
    return false;
}

static bool is_token(const char *name)
{
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~";
    return *name && name[strspn(name, letters)] == '\0';
}

static bool has_plain_framing(const struct message_reader *reader)
{
    const char *coding = NULL;
    const char *length = NULL;
    size_t codings = message_field(reader, "Transfer-Encoding", &coding);
    size_t lengths = message_field(reader, "Content-Length", &length);
    if (codings + lengths > 1)
        return false;
    if (lengths)
        return *length && length[strspn(length, "0123456789")] == '\0';
    if (!codings)
        return !reader->is_chunked;
    return reader->is_chunked && strcasecmp(coding, "chunked") == 0 &&
           reader->parser.http_minor == 1;
}

static bool is_plain_head(const struct message_reader *reader)
{
    if (reader->arena.failed || reader->line.failed || reader->name.failed || reader->value.failed)
        return false;
    if (reader->parser.http_major != 1 || reader->parser.http_minor > 1)
        return false;
    if (strlen(reader->head.first_line) != reader->line.length ||
        has_control(reader->head.first_line))
        return false;
    each (field, reader->head.fields)
        if (!is_token(field->name) || has_control(field->value))
            return false;
    return has_plain_framing(reader);
}

/* Every line of a request's head ends in CR LF, and none is continued on the next. */
static bool has_plain_lines(struct message_reader *reader, const char *data, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        char before = reader->last_byte;
        if ((data[i] == '\n') != (before == '\r'))
            return false;
        if (before == '\n' && (data[i] == ' ' || data[i] == '\t'))
            return false;
        reader->last_byte = data[i];
    }
    return true;
}

static enum message_part run_parser(struct message_reader *reader, struct slice *input)
{
    bool is_in_request_head = !reader->has_head && reader->parser.type == HTTP_REQUEST;
    reader->part = PART_NONE;
    size_t used =
        http_library.http_parser_execute(&reader->parser, &callbacks, input->data, input->size);
    if (reader->parser.http_errno != HPE_OK && reader->parser.http_errno != HPE_PAUSED)
        return PART_MALFORMED;
    http_library.http_parser_pause(&reader->parser, false);
    /* The parser stops before the head's last byte. */
    size_t seen = smaller(input->size, used + (reader->part == PART_HEAD ? 1 : 0));
    if (is_in_request_head && !has_plain_lines(reader, input->data, seen))
        return PART_MALFORMED;
    slice_skip(input, smaller(used, input->size));
    if (reader->part != PART_HEAD)
        return reader->part;
    reader->keeps_alive = http_library.http_should_keep_alive(&reader->parser);
    return is_plain_head(reader) ? PART_HEAD : PART_MALFORMED;
}

enum message_part message_reader_next(struct message_reader *reader, struct slice *input)
{
    if (!input->size)
        return PART_NONE;
    reader->has_begun = true;
    enum message_part part = run_parser(reader, input);
    /* It has stopped for a reason of its own, and would not go on. */
    if (part == PART_NONE && input->size)
        return PART_MALFORMED;
    return part;
}

enum message_part message_reader_end(struct message_reader *reader)
{
    if (reader->has_head && run_parser(reader, &(struct slice){"", 0}) == PART_END)
        return PART_END;
    return PART_MALFORMED;
}

size_t message_field(const struct message_reader *reader, const char *name, const char **value)
{
    size_t count = 0;
    *value = NULL;
    each (field, reader->head.fields) {
        if (!field_is(field, name))
            continue;
        *value = field->value;
        count++;
    }
    return count;
}

void message_reader_free(struct message_reader *reader)
{
    arena_free(&reader->arena);
    buf_free(&reader->line);
    buf_free(&reader->name);
    buf_free(&reader->value);
}

void message_reader_reset(struct message_reader *reader, enum http_parser_type type)
{
    message_reader_free(reader);
    *reader = (struct message_reader){0};
    http_library.http_parser_init(&reader->parser, type);
    reader->parser.data = reader;
}

void message_add_body(struct buf *out, bool is_chunked, const char *data, size_t size)
{
    if (size == 0)
        return;
    if (is_chunked)
        buf_printf(out, "%zx\r\n", size);
    buf_add(out, data, size);
    if (is_chunked)
        buf_puts(out, "\r\n");
}
