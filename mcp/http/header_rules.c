/* Host, Origin, and the MCP headers. */
#include "header_rules.h"

#include "common/base/base64.h"

#include <arpa/inet.h>
#include <strings.h>

#define BASE64_OPENING "=?base64?"
#define BASE64_CLOSING "?="

static bool is_listed(const char *list, const char *word, size_t length)
{
    for (const char *at = list; at && *at; at += strspn(at, ", ")) {
        size_t size = strcspn(at, ", ");
        if (size == length && strncasecmp(at, word, length) == 0)
            return true;
        at += size;
    }
    return false;
}

bool host_allowed(const char *host, const char *listed)
{
    struct in6_addr address;
    if (!host)
        return false;
    bool brackets = *host == '[';
    size_t length = strcspn(host += brackets, brackets ? "]" : ":");
    cleanup_free char *name = must(strndup(host, length));
    return inet_pton(brackets ? AF_INET6 : AF_INET, name, &address) == 1 ||
           is_listed("localhost", name, length) || is_listed(listed, name, length);
}

bool origin_allowed(const char *origin, const char *host, const char *listed)
{
    const char *rest = origin ? strstr(origin, "://") : NULL;
    return !origin || (rest && host && strcasecmp(rest + 3, host) == 0) ||
           is_listed(listed, origin, strlen(origin));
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

static const char *mismatch(const struct mcp_headers *headers, json_object *message,
                            const char *version)
{
    const char *method = member_text(message, "method"),
               *name = member_text(json_member(message, "params"), "name");
    if (version && !header_equals(headers->version, version))
        return "MCP-Protocol-Version";
    if (method && !header_equals(headers->method, method))
        return "Mcp-Method";
    return equal(method, "tools/call") && name && !header_equals(headers->name, name) ? "Mcp-Name"
                                                                                      : NULL;
}

int headers_check(const struct mcp_headers *headers, json_object *message, json_object **refusal)
{
    json_object *id = rpc_is_id(json_member(message, "id")) ? json_member(message, "id") : NULL;
    const char *version = member_text(json_member(json_member(message, "params"), "_meta"),
                                      META_PREFIX "protocolVersion");
    int revision = headers->version ? revision_find(headers->version) : REV_2025_03_26;
    const char *wrong =
        version || revision == REV_2026_07_28 ? mismatch(headers, message, version) : NULL;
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
