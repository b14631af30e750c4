/* Parses, prints and classifies IP addresses and host names. */
#include "common/network/address.h"

#include "common/base/units.h"

#include <arpa/inet.h>

enum { LABEL_MAX = 63 };

static const uint8_t mapped_prefix[IPV4_OFFSET] = {[10] = 0xff, [11] = 0xff};

struct address address_from_ipv4(const void *bytes)
{
    struct address address;
    memcpy(address.bytes, mapped_prefix, IPV4_OFFSET);
    memcpy(address.bytes + IPV4_OFFSET, bytes, sizeof(struct in_addr));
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

bool range_contains(const struct address *range, unsigned prefix, const struct address *address)
{
    size_t whole_bytes = prefix / CHAR_BIT;
    unsigned more_bits = prefix % CHAR_BIT;
    /* An IPv6 range such as ::/0 does not take in the mapped IPv4 addresses. */
    if (address_is_ipv4(address) != address_is_ipv4(range))
        return false;
    if (memcmp(address->bytes, range->bytes, whole_bytes) != 0)
        return false;
    if (more_bits == 0)
        return true;
    unsigned shift = CHAR_BIT - more_bits;
    return address->bytes[whole_bytes] >> shift == range->bytes[whole_bytes] >> shift;
}

bool range_parse(const char *text, struct address *address, unsigned *prefix)
{
    char host[INET6_ADDRSTRLEN];
    size_t length = strcspn(text, "/");
    if (length >= sizeof host)
        return false;
    memcpy(host, text, length);
    host[length] = '\0';
    if (!address_parse(host, address))
        return false;

    uint64_t width = IPV4_BITS;
    if (strchr(host, ':'))
        width = ADDRESS_BITS;
    uint64_t bits = width;
    if (text[length] == '/' && !parse_count(text + length + 1, width, &bits))
        return false;
    *prefix = (unsigned)(ADDRESS_BITS - width + bits);
    return true;
}

static bool in_any(const struct address *address, const char *const *ranges)
{
    struct address range;
    unsigned prefix;
    for (size_t i = 0; ranges[i]; i++)
        if (range_parse(ranges[i], &range, &prefix) && range_contains(&range, prefix, address))
            return true;
    return false;
}

bool address_is_local(const struct address *address)
{
    return in_any(address, WORDS("127.0.0.0/8", "0.0.0.0", "::/127"));
}

static bool ipv4_is_public(const uint8_t *bytes)
{
    struct address address = address_from_ipv4(bytes);
    /* 168.63.129.16 is Azure's host agent, the one metadata service with a public address. */
    return !in_any(&address,
                   WORDS("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "168.63.129.16",
                         "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16",
                         "198.18.0.0/15", "224.0.0.0/3"));
}

bool address_is_public(const struct address *address)
{
    enum { OFFSET_IN_6TO4 = 2 };
    /* NAT64 and 6to4 addresses carry an IPv4 address, which could be a private one. */
    if (address_is_ipv4(address) || in_any(address, WORDS("64:ff9b::/96")))
        return ipv4_is_public(address->bytes + IPV4_OFFSET);
    if (in_any(address, WORDS("2002::/16")))
        return ipv4_is_public(address->bytes + OFFSET_IN_6TO4);
    /* Teredo can tunnel to anything. */
    if (in_any(address, WORDS("2001::/32")))
        return false;
    return in_any(address, WORDS("2000::/3"));
}

bool endpoint_from_socket(const void *socket_address, size_t length, struct endpoint *endpoint)
{
    union {
        struct sockaddr_in ipv4;
        struct sockaddr_in6 ipv6;
    } given = {.ipv6 = {0}};
    memcpy(&given, socket_address, smaller(length, sizeof given));
    /* The family and the port lie at the same place in both. */
    *endpoint = (struct endpoint){.port = ntohs(given.ipv4.sin_port)};
    switch (given.ipv4.sin_family) {
    case AF_INET:
        endpoint->address = address_from_ipv4(&given.ipv4.sin_addr);
        return length >= sizeof given.ipv4;
    case AF_INET6:
        memcpy(&endpoint->address, &given.ipv6.sin6_addr, sizeof endpoint->address);
        return length >= offsetof(struct sockaddr_in6, sin6_scope_id);
    default:
        return false;
    }
}

socklen_t endpoint_to_socket(const struct endpoint *endpoint, bool mapped,
                             struct sockaddr_storage *out)
{
    struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(endpoint->port)};
    struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6, .sin6_port = ipv4.sin_port};
    if (address_is_ipv4(&endpoint->address) && !mapped) {
        memcpy(&ipv4.sin_addr, endpoint->address.bytes + IPV4_OFFSET, sizeof ipv4.sin_addr);
        memcpy(out, &ipv4, sizeof ipv4);
        return sizeof ipv4;
    }
    memcpy(&ipv6.sin6_addr, &endpoint->address, sizeof ipv6.sin6_addr);
    memcpy(out, &ipv6, sizeof ipv6);
    return sizeof ipv6;
}

/* Not tolower and isalnum: the library's caller may have set any locale. */
char name_letter(uint8_t byte)
{
    if (byte >= 'A' && byte <= 'Z')
        return (char)(byte - 'A' + 'a');
    if (strchr("abcdefghijklmnopqrstuvwxyz0123456789-_", byte))
        return (char)byte;
    return 0;
}

bool name_normalize(const char *text, size_t length, char name[HOST_NAME_SIZE])
{
    if (length > 0 && text[length - 1] == '.')
        length--;
    if (length >= HOST_NAME_SIZE)
        return false;
    size_t label_length = 0;
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '.' && label_length > 0) {
            name[i] = '.';
            label_length = 0;
            continue;
        }
        name[i] = name_letter((uint8_t)text[i]);
        label_length++;
        if (!name[i] || label_length > LABEL_MAX)
            return false;
    }
    name[length] = '\0';
    return label_length > 0;
}
