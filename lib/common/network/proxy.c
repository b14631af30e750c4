/* Reads proxy settings as curl does. */
#include "common/network/proxy.h"

#include "common/base/text.h"
#include "common/base/units.h"

#include <ctype.h>
#include <strings.h>

void proxy_codec(struct codec *codec, void *structure)
{
    struct proxy *proxy = structure;
    codec_text(codec, &proxy->host);
    codec_text(codec, &proxy->credentials);
    codec_text(codec, &proxy->exceptions);
    codec_value(codec, proxy->port);
}

static const char *encode_credentials(struct arena *arena, const char *text, size_t length)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    cleanup_buf struct buf plain = {0};
    cleanup_buf struct buf out = {0};
    for (size_t i = 0; i < length; i++) {
        bool escaped = text[i] == '%' && i + 2 < length && isxdigit((unsigned char)text[i + 1]) &&
                       isxdigit((unsigned char)text[i + 2]);
        char byte =
            (char)(escaped ? strtol((char[]){text[i + 1], text[i + 2], 0}, NULL, 16) : text[i]);
        buf_add(&plain, &byte, 1);
        i += escaped ? 2 : 0;
    }
    if (!memchr(text, ':', length))
        buf_puts(&plain, ":");
    for (size_t i = 0; i < plain.length; i += 3) {
        uint8_t three[3] = {0};
        size_t have = smaller(3, plain.length - i);
        memcpy(three, plain.data + i, have);
        uint32_t bits = (uint32_t)(three[0] << 16 | three[1] << 8 | three[2]);
        for (size_t digit = 0; digit < 4; digit++)
            buf_add(&out, digit <= have ? &digits[bits >> (18 - 6 * digit) & 63] : "=", 1);
    }
    return arena_copy(arena, buf_text(&out));
}

int proxy_parse(struct arena *arena, const char *url, const char *exceptions, struct proxy *proxy,
                sbx_error **err)
{
    *proxy = (struct proxy){.exceptions = arena_copy(arena, exceptions), .port = 80};
    if (!url || !*url)
        return 0;
    if (strncasecmp(url, "http://", 7) == 0)
        url += 7;
    else if (strstr(url, "://"))
        return fail(err, ENOTSUP,
                    "HTTPS_PROXY must be an http:// proxy for --allow-host to use it "
                    "(change or unset it)");
    const char *at = strrchr(url, '@'), *host = at ? at + 1 : url;
    if (at)
        proxy->credentials = encode_credentials(arena, url, (size_t)(at - url));
    bool bracketed = *host == '[';
    size_t length = strcspn(host + bracketed, bracketed ? "]" : ":/");
    const char *rest = host + bracketed + length;
    rest += bracketed && *rest;
    uint64_t port = proxy->port;
    if (!length ||
        (*rest == ':' &&
         !parse_count(arena_slice(arena, rest + 1, strcspn(rest + 1, "/")), UINT16_MAX, &port)))
        return fail(err, EINVAL,
                    "HTTPS_PROXY is not of the form http://[USER:PASSWORD@]HOST[:PORT]");
    proxy->host = arena_slice(arena, host + bracketed, length);
    proxy->port = (uint16_t)port;
    return 0;
}

static bool excepts(struct arena *arena, const char *entry, const char *host, uint16_t port)
{
    host_rules rules = {0};
    struct endpoint endpoint;
    entry += after(entry, "*.") ? 2 : *entry == '.';
    if (*entry == '@' || rules_add(arena, &rules, entry, NULL) < 0 || !rules.count)
        return false;
    const struct host_rule *rule = rules.items;
    if (rule->port && rule->port != port)
        return false;
    if (address_parse(host, &endpoint.address))
        return rules_list_address(&rules, &endpoint.address);
    return rule->name &&
           (equal(host, rule->name) || ends_with(host, arena_printf(arena, ".%s", rule->name)));
}

bool proxy_applies(const struct proxy *proxy, const char *host, uint16_t port)
{
    cleanup_arena struct arena arena = {0};
    strings entries = strings_split(&arena, proxy->exceptions ? proxy->exceptions : "", ',');
    each (entry, entries) {
        const char *trimmed = text_trim(&arena, *entry);
        if (equal(trimmed, "*") || excepts(&arena, trimmed, host, port))
            return false;
    }
    return proxy->host != NULL;
}

void proxy_request(const struct proxy *proxy, const char *host, uint16_t port, struct buf *out)
{
    char authority[HOST_NAME_SIZE + 16];
    snprintf(authority, sizeof authority, strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, port);
    buf_printf(out, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", authority, authority);
    if (proxy->credentials)
        buf_printf(out, "Proxy-Authorization: Basic %s\r\n", proxy->credentials);
    buf_puts(out, "\r\n");
}
