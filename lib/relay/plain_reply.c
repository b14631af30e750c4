/* Tells the command that the connection ends with this reply, and keeps the proxy's password out.
 */
#include "relay/plain_reply.h"

#include "relay/http_fields.h"

enum { FIRST_FINAL_STATUS = 200, FIRST_ERROR_STATUS = 400 };

static bool describes_body(const struct http_field *field)
{
    if (field_is(field, "Content-Length") || field_is(field, "Content-Encoding"))
        return true;
    return field_is(field, "Transfer-Encoding");
}

static void write_head(const struct http_fields *head, bool withholds_body, struct buf *out)
{
    buf_printf(out, "%s\r\n", head->first_line);
    each (field, head->fields) {
        if (withholds_body && describes_body(field))
            continue;
        if (!field_is_for_one_hop(field))
            field_write(field, out);
    }
    if (withholds_body)
        buf_puts(out, "Content-Length: 0\r\n");
}

static ssize_t take_reply_head(struct plain_reply *reply, const char *data, size_t size,
                               struct buf *out)
{
    cleanup_arena struct arena arena = {0};
    struct http_fields head;
    ssize_t length = fields_read(&arena, data, size, &head);
    if (length <= 0)
        return length;
    unsigned status = http_status_of(head.first_line, strlen(head.first_line));
    if (status == 0)
        return -1;
    /* An older Squid's error page quotes the request, and nothing tells it from a server's. */
    bool withholds_body = reply->has_password && status >= FIRST_ERROR_STATUS;
    write_head(&head, withholds_body, out);
    if (status >= FIRST_FINAL_STATUS) {
        buf_puts(out, "Connection: close\r\n");
        reply->status = status;
        reply->stage = withholds_body ? REPLY_DONE : REPLY_BODY;
    }
    buf_puts(out, "\r\n");
    return length;
}

ssize_t reply_translate(struct plain_reply *reply, const char *data, size_t size, struct buf *out)
{
    if (reply->stage == REPLY_HEAD)
        return take_reply_head(reply, data, size, out);
    if (reply->stage == REPLY_BODY)
        buf_add(out, data, size);
    return (ssize_t)size;
}
