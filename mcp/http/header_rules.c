/* Checks the Host, the Origin and the MCP headers of a request. */
#include "header_rules.h"

#include "common/base/base64.h"

#include <arpa/inet.h>
#include <strings.h>

#define BASE64_OPENING "=?base64?"
#define BASE64_CLOSING "?="

/* `list` has commas or spaces between its words, and may be NULL. */
static bool is_listed(const char *list, const char *word)
{
    for (const char *at = text_or(list, ""); *at; at += strspn(at, ", ")) {
        size_t size = strcspn(at, ", ");
        if (size == strlen(word) && strncasecmp(at, word, size) == 0)
            return true;
        at += size;
    }
    return false;
}

bool host_allowed(const char *host, const char *listed)
{
    if (!host)
        return false;
    int family = AF_INET;
    const char *name_ends = ":";
    if (*host == '[') {
        family = AF_INET6;
        name_ends = "]";
        host++;
    }
    cleanup_free char *name = must(strndup(host, strcspn(host, name_ends)));
    struct in6_addr address;
    if (inet_pton(family, name, &address) == 1)
        return true;
    return strcasecmp(name, "localhost") == 0 || is_listed(listed, name);
}

static bool is_same_origin(const char *origin, const char *host)
{
    const char *separator = strstr(origin, "://");
    if (!separator || !host)
        return false;
    return strcasecmp(separator + strlen("://"), host) == 0;
}

bool origin_allowed(const char *origin, const char *host, const char *listed)
{
    /* A browser sends an Origin with every POST, so no web page has sent a request without one. */
    if (!origin)
        return true;
    return is_same_origin(origin, host) || is_listed(listed, origin);
}

static bool bytes_equal(const char *bytes, size_t size, const char *text)
{
    return size == strlen(text) && memcmp(bytes, text, size) == 0;
}

static bool is_wrapped(const char *header, size_t length)
{
    if (length < strlen(BASE64_OPENING BASE64_CLOSING))
        return false;
    const char *closing = header + length - strlen(BASE64_CLOSING);
    return after(header, BASE64_OPENING) && after(closing, BASE64_CLOSING);
}

/* MCP lets a client wrap a header's value as =?base64?...?=. */
static bool header_equals(const char *header, const char *wanted)
{
    if (!header)
        return false;
    size_t length = strlen(header);
    while (length && strchr(" \t", header[length - 1]))
        length--;
    if (!is_wrapped(header, length))
        return bytes_equal(header, length, wanted);
    cleanup_buf struct buf decoded = {0};
    size_t encoded_length = length - strlen(BASE64_OPENING BASE64_CLOSING);
    if (base64_decode(header + strlen(BASE64_OPENING), encoded_length, &decoded, NULL) < 0)
        return false;
    return bytes_equal(buf_text(&decoded), decoded.length, wanted);
}

/*
 * The name of a header that differs from the body, or NULL. A gateway may allow a call by its
 * headers alone, so a body must not ask for anything else.
 */
static const char *find_mismatch(const struct mcp_headers *headers, json_object *message,
                                 int revision)
{
    json_object *params = json_member(message, "params");
    const char *version = member_text(json_member(params, "_meta"), META_PREFIX "protocolVersion");
    if (!version && revision != REV_2026_07_28)
        return NULL;
    if (version && !header_equals(headers->version, version))
        return "MCP-Protocol-Version";
    const char *method = member_text(message, "method");
    if (method && !header_equals(headers->method, method))
        return "Mcp-Method";
    if (!equal(method, "tools/call"))
        return NULL;
    const char *name = member_text(params, "name");
    if (name && !header_equals(headers->name, name))
        return "Mcp-Name";
    return NULL;
}

int headers_check(const struct mcp_headers *headers, json_object *message, json_object **refusal)
{
    json_object *id = json_member(message, "id");
    if (!rpc_is_id(id))
        id = NULL;
    /* 2025-03-26 is the revision that has this transport, but not yet the header. */
    int revision = REV_2025_03_26;
    if (headers->version)
        revision = revision_find(headers->version);
    const char *wrong = find_mismatch(headers, message, revision);
    if (wrong) {
        cleanup_free char *text =
            format("Header mismatch: %s is missing, or differs from the body", wrong);
        *refusal = rpc_error(id, RPC_HEADER_MISMATCH, text, NULL);
        return -1;
    }
    if (revision < 0)
        *refusal = revision_unsupported(id, headers->version);
    return revision;
}
