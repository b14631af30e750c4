/* Host, Origin, and the MCP headers. */
#include "header_rules.h"

#include <arpa/inet.h>
#include <strings.h>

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
    cleanup_text char *name = must(strndup(host, length));
    return inet_pton(brackets ? AF_INET6 : AF_INET, name, &address) == 1 ||
           is_listed("localhost", name, length) || is_listed(listed, name, length);
}

bool origin_allowed(const char *origin, const char *host, const char *listed)
{
    const char *rest = origin ? strstr(origin, "://") : NULL;
    return !origin || (rest && host && strcasecmp(rest + 3, host) == 0) ||
           is_listed(listed, origin, strlen(origin));
}

/* Whether a header, which may be wrapped as =?base64?...?=, says `wanted`. */
static bool header_equals(const char *header, const char *wanted)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
                      opening[] = "=?base64?";
    if (!header || !wanted)
        return false;
    size_t length = strlen(header);
    while (length && strchr(" \t", header[length - 1]))
        length--;
    if (length < sizeof opening + 1 || strncmp(header, opening, sizeof opening - 1) != 0 ||
        strncmp(header + length - 2, "?=", 2) != 0)
        return length == strlen(wanted) && strncmp(header, wanted, length) == 0;
    unsigned bits = 0, count = 0;
    for (const char *at = header + sizeof opening - 1; at < header + length - 2 && *at != '=';
         at++) {
        const char *digit = strchr(digits, *at);
        if (!digit)
            return false;
        bits = bits << 6 | (unsigned)(digit - digits);
        if ((count += 6) >= 8 && (!*wanted || *wanted++ != (char)(bits >> (count -= 8))))
            return false;
    }
    return !*wanted;
}

static const char *mismatch(const struct mcp_headers *headers, json_object *message,
                            const char *version)
{
    const char *method = member_text(message, "method"),
               *name = member_text(member(message, "params"), "name");
    if (version && !header_equals(headers->version, version))
        return "MCP-Protocol-Version";
    if (method && !header_equals(headers->method, method))
        return "Mcp-Method";
    return equal(method, "tools/call") && name && !header_equals(headers->name, name) ? "Mcp-Name"
                                                                                      : NULL;
}

int headers_check(const struct mcp_headers *headers, json_object *message, json_object **refusal)
{
    json_object *id = rpc_is_id(member(message, "id")) ? member(message, "id") : NULL;
    const char *version =
        member_text(member(member(message, "params"), "_meta"), META_PREFIX "protocolVersion");
    int revision = headers->version ? revision_find(headers->version) : REV_2025_03_26;
    const char *wrong =
        version || revision == REV_2026_07_28 ? mismatch(headers, message, version) : NULL;
    if (wrong) {
        cleanup_text char *text =
            format("Header mismatch: %s is missing, or differs from the body", wrong);
        *refusal = rpc_error(id, RPC_HEADER_MISMATCH, text, NULL);
        return -1;
    }
    if (revision < 0)
        *refusal = revision_unsupported(id, headers->version);
    return revision;
}
