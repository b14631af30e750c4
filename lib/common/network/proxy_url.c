/* Reads HTTPS_PROXY as curl does. It needs the base64 library, so only the caller links it. */
#include "common/base/base64.h"
#include "common/base/units.h"
#include "common/network/proxy.h"

#include <ctype.h>
#include <strings.h>

enum { DEFAULT_PORT = 80, ESCAPE_LENGTH = 3 };

static bool is_escape(const char *text, size_t length)
{
    if (length < ESCAPE_LENGTH || text[0] != '%')
        return false;
    return isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2]);
}

static void add_unescaped(struct buf *out, const char *text, size_t length)
{
    size_t at = 0;
    while (at < length) {
        if (!is_escape(text + at, length - at)) {
            buf_add(out, text + at, 1);
            at++;
            continue;
        }
        char digits[] = {text[at + 1], text[at + 2], '\0'};
        char byte = (char)strtol(digits, NULL, 16);
        buf_add(out, &byte, 1);
        at += ESCAPE_LENGTH;
    }
}

/* `text` is "USER" or "USER:PASSWORD". */
static int read_credentials(struct arena *arena, const char *text, size_t length,
                            struct proxy *proxy, sbx_error **err)
{
    cleanup_buf struct buf plain = {0};
    cleanup_buf struct buf encoded = {0};
    add_unescaped(&plain, text, length);
    if (!memchr(text, ':', length))
        buf_puts(&plain, ":");
    if (plain.failed)
        return fail_memory(err);
    if (base64_encode(plain.data, plain.length, &encoded, err) < 0)
        return -1;
    proxy->credentials = arena_copy(arena, buf_text(&encoded));
    return 0;
}

/* Takes "NAME" or "[IPV6]" off the front of *text. */
static const char *take_host(struct arena *arena, const char **text)
{
    const char *in_brackets = after(*text, "[");
    if (!in_brackets) {
        const char *name = *text;
        *text += strcspn(name, ":/");
        return arena_slice(arena, name, (size_t)(*text - name));
    }
    size_t length = strcspn(in_brackets, "]");
    *text = in_brackets + length;
    if (**text == ']')
        (*text)++;
    return arena_slice(arena, in_brackets, length);
}

/* `text` is "HOST" or "HOST:PORT", perhaps with a path. */
static bool read_host_and_port(struct arena *arena, const char *text, struct proxy *proxy)
{
    uint64_t port = DEFAULT_PORT;
    const char *host = take_host(arena, &text);
    if (!*host)
        return false;
    if (*text == ':') {
        const char *digits = arena_slice(arena, text + 1, strcspn(text + 1, "/"));
        if (!parse_count(digits, UINT16_MAX, &port))
            return false;
    }
    proxy->host = host;
    proxy->port = (uint16_t)port;
    return true;
}

int proxy_parse(struct arena *arena, const char *url, const char *exceptions, struct proxy *proxy,
                sbx_error **err)
{
    static const char scheme[] = "http://";
    *proxy = (struct proxy){.exceptions = arena_copy(arena, exceptions), .port = DEFAULT_PORT};
    if (!url || !*url)
        return 0;
    if (strncasecmp(url, scheme, strlen(scheme)) == 0)
        url += strlen(scheme);
    else if (strstr(url, "://"))
        return fail(err, ENOTSUP,
                    "HTTPS_PROXY must be an http:// proxy for --allow-host to use it "
                    "(change or unset it)");
    const char *at_sign = strrchr(url, '@');
    if (at_sign) {
        if (read_credentials(arena, url, (size_t)(at_sign - url), proxy, err) < 0)
            return -1;
        url = at_sign + 1;
    }
    if (read_host_and_port(arena, url, proxy))
        return 0;
    if (arena->failed)
        return fail_memory(err);
    return fail(err, EINVAL, "HTTPS_PROXY is not of the form http://[USER:PASSWORD@]HOST[:PORT]");
}
