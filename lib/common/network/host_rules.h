/* The allow-list of destinations, and the classes of addresses. Pure functions. */
#pragma once

#include "common/base/codec.h"
#include "common/base/error.h"

#include <netinet/in.h>

enum { HOST_NAME_SIZE = 254, IPV4_OFFSET = 12 };

/* An IPv6 address, or an IPv4 one in its mapped form, so that each has one spelling. */
struct address {
    uint8_t bytes[16];
};

struct endpoint {
    struct address address;
    uint16_t port;
};

enum rule_kind { RULE_NAME, RULE_SUFFIX, RULE_RANGE, RULE_LOCALHOST };

struct host_rule {
    enum rule_kind kind;
    const char *name; /* In lower case, without "*" or a trailing dot. */
    struct address address;
    unsigned prefix; /* In bits of the 128. */
    uint16_t port;   /* 0 stands for 80 and 443. */
};

typedef VEC(struct host_rule) host_rules;

codec_function host_rules_codec;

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

/* False for other families, and for a length that is too short. */
bool endpoint_from_socket(const void *socket_address, size_t length, struct endpoint *endpoint);
/* IPv4 comes out as AF_INET, unless `mapped` asks for AF_INET6. Returns the length. */
socklen_t endpoint_to_socket(const struct endpoint *endpoint, bool mapped,
                             struct sockaddr_storage *out);

/* Lower-cases a host name and drops its trailing dot. False if it is not one. */
bool name_normalize(const char *text, size_t length, char name[HOST_NAME_SIZE]);

/* Adds one value of --allow-host, which may be a named set. */
int rules_add(struct arena *arena, host_rules *rules, const char *text, sbx_error **err);
/* A `port` of 0 asks about any port. */
bool rules_allow_name(const host_rules *rules, const char *name, uint16_t port);
bool rules_allow_address(const host_rules *rules, const struct endpoint *endpoint);
/* Whether the operator listed this address itself, on any port. */
bool rules_list_address(const host_rules *rules, const struct address *address);
bool rules_allow_localhost(const host_rules *rules, uint16_t port);
