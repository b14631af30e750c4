/* Parses and matches --allow-host rules. */
#include "common/network/host_rules.h"

#include "common/base/text.h"
#include "common/base/units.h"
#include "common/data/data.h"

#include <arpa/inet.h>

enum { IPV4_PREFIX = 96, LABEL_MAX = 63 };

static const uint8_t mapped_prefix[IPV4_OFFSET] = {[10] = 0xff, [11] = 0xff};

static void rule_codec(struct codec *codec, void *structure)
{
    struct host_rule *rule = structure;
    codec_value(codec, rule->kind);
    codec_text(codec, &rule->name);
    codec_value(codec, rule->address);
    codec_value(codec, rule->prefix);
    codec_value(codec, rule->port);
}

void host_rules_codec(struct codec *codec, void *structure)
{
    host_rules *rules = structure;
    codec_vec(codec, *rules, rule_codec);
}

struct address address_from_ipv4(const void *bytes)
{
    struct address address;
    memcpy(address.bytes, mapped_prefix, IPV4_OFFSET);
    memcpy(address.bytes + IPV4_OFFSET, bytes, 4);
    return address;
}

bool address_parse(const char *text, struct address *address)
{
    struct in_addr ipv4;
    if (inet_pton(AF_INET, text, &ipv4) != 1)
        return inet_pton(AF_INET6, text, address->bytes) == 1;
    *address = address_from_ipv4(&ipv4);
    return true;
}

bool address_is_ipv4(const struct address *address)
{
    return memcmp(address->bytes, mapped_prefix, IPV4_OFFSET) == 0;
}

const char *address_format(const struct address *address, char text[INET6_ADDRSTRLEN])
{
    if (address_is_ipv4(address))
        return inet_ntop(AF_INET, address->bytes + IPV4_OFFSET, text, INET6_ADDRSTRLEN);
    return inet_ntop(AF_INET6, address->bytes, text, INET6_ADDRSTRLEN);
}

bool address_equal(const struct address *a, const struct address *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

static bool in_range(const struct address *address, const struct address *range, unsigned prefix)
{
    size_t whole = prefix / 8;
    unsigned mask = 0xff00U >> (prefix % 8) & 0xff;
    /* An IPv6 range such as ::/0 does not take in the mapped IPv4 addresses. */
    return address_is_ipv4(address) == address_is_ipv4(range) &&
           memcmp(address->bytes, range->bytes, whole) == 0 &&
           (!mask || ((address->bytes[whole] ^ range->bytes[whole]) & mask) == 0);
}

/* "ADDRESS" or "ADDRESS/BITS". */
static bool range_parse(const char *text, struct address *address, unsigned *prefix)
{
    char host[INET6_ADDRSTRLEN];
    size_t length = strcspn(text, "/");
    if (length >= sizeof host)
        return false;
    snprintf(host, sizeof host, "%.*s", (int)length, text);
    uint64_t most = strchr(host, ':') ? 128 : 32, bits = most;
    if (!address_parse(host, address) ||
        (text[length] && !parse_count(text + length + 1, most, &bits)))
        return false;
    *prefix = (unsigned)(128 - most + bits);
    return true;
}

static bool in_any(const struct address *address, const char *const *ranges)
{
    struct address range;
    unsigned prefix;
    for (size_t i = 0; ranges[i]; i++)
        if (range_parse(ranges[i], &range, &prefix) && in_range(address, &range, prefix))
            return true;
    return false;
}

bool address_is_local(const struct address *address)
{
    return in_any(address, WORDS("127.0.0.0/8", "0.0.0.0", "::/127"));
}

bool address_is_public(const struct address *address)
{
    /* NAT64 and 6to4 carry an IPv4 address, which decides. */
    bool translated = in_any(address, WORDS("64:ff9b::/96"));
    if (translated || in_any(address, WORDS("2002::/16"))) {
        struct address carried = address_from_ipv4(address->bytes + (translated ? IPV4_OFFSET : 2));
        return address_is_public(&carried);
    }
    /* 168.63.129.16 is Azure's host agent, the one metadata service with a public address. */
    if (address_is_ipv4(address))
        return !in_any(address,
                       WORDS("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8",
                             "168.63.129.16", "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24",
                             "192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3"));
    /* Only global unicast is public, and of that not Teredo, which can tunnel to anything. */
    return in_any(address, WORDS("2000::/3")) && !in_any(address, WORDS("2001::/32"));
}

bool endpoint_from_socket(const void *socket_address, size_t length, struct endpoint *endpoint)
{
    union {
        struct sockaddr_in ipv4;
        struct sockaddr_in6 ipv6;
    } given = {.ipv6 = {0}};
    memcpy(&given, socket_address, smaller(length, sizeof given));
    *endpoint = (struct endpoint){.port = ntohs(given.ipv4.sin_port)};
    if (given.ipv4.sin_family == AF_INET && length >= sizeof given.ipv4)
        endpoint->address = address_from_ipv4(&given.ipv4.sin_addr);
    else if (given.ipv6.sin6_family == AF_INET6 &&
             length >= offsetof(struct sockaddr_in6, sin6_scope_id))
        memcpy(&endpoint->address, &given.ipv6.sin6_addr, sizeof endpoint->address);
    else
        return false;
    return true;
}

socklen_t endpoint_to_socket(const struct endpoint *endpoint, bool mapped,
                             struct sockaddr_storage *out)
{
    struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(endpoint->port)};
    struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6, .sin6_port = ipv4.sin_port};
    if (address_is_ipv4(&endpoint->address) && !mapped) {
        memcpy(&ipv4.sin_addr, endpoint->address.bytes + IPV4_OFFSET, 4);
        memcpy(out, &ipv4, sizeof ipv4);
        return sizeof ipv4;
    }
    memcpy(&ipv6.sin6_addr, &endpoint->address, sizeof ipv6.sin6_addr);
    memcpy(out, &ipv6, sizeof ipv6);
    return sizeof ipv6;
}

bool name_normalize(const char *text, size_t length, char name[HOST_NAME_SIZE])
{
    length -= length && text[length - 1] == '.';
    if (length >= HOST_NAME_SIZE)
        return false;
    size_t label = 0;
    for (size_t i = 0; i < length; i++) {
        char letter = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] | 0x20 : text[i]);
        bool plain = (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') ||
                     letter == '-' || letter == '_';
        if (plain ? label == LABEL_MAX : letter != '.' || label == 0)
            return false;
        label = plain ? label + 1 : 0;
        name[i] = letter;
    }
    name[length] = '\0';
    return label > 0;
}

/* Splits "HOST", "HOST:PORT", "[IPV6]:PORT", "IPV6/BITS:PORT" or a bare IPv6 address. */
static const char *split_port(struct arena *arena, const char *text, const char **port)
{
    const char *bracket = *text == '[' ? strchr(text, ']') : NULL;
    const char *tail = bracket ? bracket : strchr(text, '/');
    const char *colon = strchr(tail ? tail : text, ':');
    if (!tail && colon != strrchr(text, ':'))
        colon = NULL;
    *port = colon ? colon + 1 : NULL;
    const char *end = colon ? colon : text + strlen(text);
    if (bracket)
        return arena_printf(arena, "%.*s%.*s", (int)(bracket - text - 1), text + 1,
                            (int)(end - bracket - 1), bracket + 1);
    return arena_slice(arena, text, (size_t)(end - text));
}

static int parse_name(struct arena *arena, const char *host, struct host_rule *rule,
                      sbx_error **err)
{
    char name[HOST_NAME_SIZE];
    const char *suffix = after(host, "*.");
    host = suffix ? suffix : host;
    if (!name_normalize(host, strlen(host), name))
        return fail(err, EINVAL,
                    "expected a name, *.suffix, address or range, with an optional "
                    ":PORT (write an international name in its xn-- form)");
    /* Resolvers read 127.1 and 0x7f000001 as addresses. */
    const char *dot = strrchr(name, '.'), *last = dot ? dot + 1 : name;
    if (!last[strspn(last, "0123456789")] || after(last, "0x"))
        return fail(err, EINVAL, "write an IPv4 address as four decimal numbers");
    rule->kind = suffix ? RULE_SUFFIX : equal(name, "localhost") ? RULE_LOCALHOST : RULE_NAME;
    rule->name = arena_printf(arena, "%s%s", suffix ? "." : "", name);
    return 0;
}

static int add_set(struct arena *arena, host_rules *rules, const char *name, sbx_error **err)
{
    const char *nearest = NULL;
    each_line (line, arena, data_host_sets) {
        strings words = strings_split(arena, line, ' ');
        if (!words.count)
            return fail_memory(err);
        text_nearest(name, words.items[0], &nearest);
        if (!equal(words.items[0], name))
            continue;
        for (size_t i = 1; i < words.count; i++)
            if (rules_add(arena, rules, words.items[i], err) < 0)
                return -1;
        return 0;
    }
    return fail(err, EINVAL, "there is no such set (did you mean %s?)", nearest);
}

int rules_add(struct arena *arena, host_rules *rules, const char *text, sbx_error **err)
{
    struct host_rule rule = {.kind = RULE_RANGE};
    const char *port;
    uint64_t number = 0;
    if (*text == '@')
        return add_set(arena, rules, text, err);
    if (strstr(text, "://"))
        return fail(err, EINVAL, "give the host alone, not a URL");
    const char *host = split_port(arena, text, &port);
    if (port && (!parse_count(port, UINT16_MAX, &number) || number == 0))
        return fail(err, EINVAL, "the port must be a number from 1 to 65535");
    rule.port = (uint16_t)number;
    if (!range_parse(host, &rule.address, &rule.prefix)) {
        if (parse_name(arena, host, &rule, err) < 0)
            return -1;
    } else if (rule.prefix == 128 && address_is_local(&rule.address)) {
        rule.kind = RULE_LOCALHOST;
    }
    if (rule.kind == RULE_LOCALHOST && !port)
        return fail(err, EINVAL, "name the service's port, as in localhost:5432");
    *vec_push(arena, rules) = rule;
    return 0;
}

static bool port_matches(const struct host_rule *rule, uint16_t port)
{
    return port == 0 || (rule->port ? rule->port == port : port == 80 || port == 443);
}

bool rules_allow_name(const host_rules *rules, const char *name, uint16_t port)
{
    each (rule, *rules)
        if (port_matches(rule, port) &&
            ((rule->kind == RULE_NAME && equal(name, rule->name)) ||
             (rule->kind == RULE_SUFFIX && ends_with(name, rule->name))))
            return true;
    return false;
}

/* A range that is mostly public, such as 0.0.0.0/0, does not list the private addresses in it. */
static bool rule_lists(const struct host_rule *rule, const struct address *address)
{
    if (rule->kind != RULE_RANGE || !in_range(address, &rule->address, rule->prefix))
        return false;
    unsigned bits = rule->prefix - (address_is_ipv4(address) ? IPV4_PREFIX : 0);
    struct address first = rule->address, last = rule->address;
    for (unsigned bit = rule->prefix; bit < 128; bit++) {
        first.bytes[bit / 8] &= (uint8_t) ~(0x80U >> bit % 8);
        last.bytes[bit / 8] |= (uint8_t)(0x80U >> bit % 8);
    }
    return bits >= 7 && (address_is_public(address) ||
                         (!address_is_public(&first) && !address_is_public(&last)));
}

bool rules_allow_address(const host_rules *rules, const struct endpoint *endpoint)
{
    const struct address *address = &endpoint->address;
    each (rule, *rules)
        if (rule->kind == RULE_RANGE && endpoint->port && port_matches(rule, endpoint->port) &&
            in_range(address, &rule->address, rule->prefix) &&
            (address_is_public(address) || rule_lists(rule, address)))
            return true;
    return false;
}

bool rules_list_address(const host_rules *rules, const struct address *address)
{
    each (rule, *rules)
        if (rule_lists(rule, address))
            return true;
    return false;
}

bool rules_allow_localhost(const host_rules *rules, uint16_t port)
{
    each (rule, *rules)
        if (rule->kind == RULE_LOCALHOST && rule->port == port)
            return true;
    return false;
}
