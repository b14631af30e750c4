/* Says which connections go through the operator's proxy, and how to ask it for one. */
#include "common/network/proxy.h"

#include "common/base/text.h"

void proxy_codec(struct codec *codec, void *structure)
{
    struct proxy *proxy = structure;
    codec_text(codec, &proxy->host);
    codec_text(codec, &proxy->credentials);
    codec_text(codec, &proxy->exceptions);
    codec_value(codec, proxy->port);
}

/* In NO_PROXY, "*.a.test", ".a.test" and "a.test" all mean the name and those below it. */
static const char *without_wildcard(const char *entry)
{
    const char *rest = after(entry, "*.");
    if (rest)
        return rest;
    return text_or(after(entry, "."), entry);
}

/* An entry that cannot be read excepts nothing. */
static bool excepts(struct arena *arena, const char *entry, const char *host, uint16_t port)
{
    host_rules rules = {0};
    struct address address;
    if (equal(entry, "*"))
        return true;
    entry = without_wildcard(entry);
    /* The named sets of --allow-host mean nothing here. */
    if (*entry == '@')
        return false;
    if (rules_add(arena, &rules, entry, NULL) < 0 || !rules.count)
        return false;
    const struct host_rule *rule = rules.items;
    if (rule->port && rule->port != port)
        return false;
    if (address_parse(host, &address))
        return rules_list_address(&rules, &address);
    if (!rule->name)
        return false;
    return equal(host, rule->name) || ends_with(host, arena_printf(arena, ".%s", rule->name));
}

bool proxy_applies(const struct proxy *proxy, const char *host, uint16_t port)
{
    cleanup_arena struct arena arena = {0};
    if (!proxy->host)
        return false;
    strings entries = strings_split(&arena, text_or(proxy->exceptions, ""), ',');
    each (entry, entries)
        if (excepts(&arena, text_trim(&arena, *entry), host, port))
            return false;
    return true;
}

void proxy_add_credentials(const struct proxy *proxy, struct buf *out)
{
    if (proxy->credentials)
        buf_printf(out, "Proxy-Authorization: Basic %s\r\n", proxy->credentials);
}

void proxy_request(const struct proxy *proxy, const char *host, uint16_t port, struct buf *out)
{
    char authority[HOST_NAME_SIZE + sizeof "[]:65535"];
    if (strchr(host, ':'))
        snprintf(authority, sizeof authority, "[%s]:%u", host, port);
    else
        snprintf(authority, sizeof authority, "%s:%u", host, port);
    buf_printf(out, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", authority, authority);
    proxy_add_credentials(proxy, out);
    buf_puts(out, "\r\n");
}
