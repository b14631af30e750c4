/* IP addresses and host names, and the classes of addresses. Pure functions. */
#pragma once

#include "common/base/base.h"

#include <netinet/in.h>

enum { HOST_NAME_SIZE = 254, IPV4_OFFSET = 12, ADDRESS_BITS = 128, IPV4_BITS = 32 };

/* An IPv6 address, or an IPv4 one in its mapped form, so that each has one spelling. */
struct address {
    uint8_t bytes[16];
};

struct endpoint {
    struct address address;
    uint16_t port;
};

/* From four bytes in network order. */
struct address address_from_ipv4(const void *bytes);
bool address_parse(const char *text, struct address *address);
bool address_is_ipv4(const struct address *address);
const char *address_format(const struct address *address, char text[INET6_ADDRSTRLEN]);
bool address_equal(const struct address *a, const struct address *b);
/* Loopback or unspecified: what reaches the machine, or the sandbox, that connects. */
bool address_is_local(const struct address *address);
/* Not loopback, link-local, private, metadata, multicast or reserved, in any mapping. */
bool address_is_public(const struct address *address);

/* Reads "ADDRESS" or "ADDRESS/BITS". `prefix` counts in bits of the 128, also for IPv4. */
bool range_parse(const char *text, struct address *address, unsigned *prefix);
bool range_contains(const struct address *range, unsigned prefix, const struct address *address);

/* False for other families, and for a length that is too short. */
bool endpoint_from_socket(const void *socket_address, size_t length, struct endpoint *endpoint);
/* IPv4 comes out as AF_INET, unless `mapped` asks for AF_INET6. Returns the length. */
socklen_t endpoint_to_socket(const struct endpoint *endpoint, bool mapped,
                             struct sockaddr_storage *out);

/* A byte of a label in lower case, or 0 if no host name has that byte. */
char name_letter(uint8_t byte);
/* Lower-cases a host name and drops its trailing dot. False if it is not one. */
bool name_normalize(const char *text, size_t length, char name[HOST_NAME_SIZE]);
