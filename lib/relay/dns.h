/* Just enough DNS for a stub resolver (RFC 1035). Pure functions. */
#pragma once

#include "common/network/address.h"

enum { DNS_TYPE_A = 1, DNS_PACKET_MAX = 512 };

struct dns_question {
    char name[HOST_NAME_SIZE]; /* In lower case, with "?" for a byte that no host name has. */
    bool plain;                /* There was no such byte. */
    uint16_t type;
    size_t length; /* Of the header and the question. */
};

/* False unless `packet` is a query with one question. */
bool dns_parse(const uint8_t *packet, size_t size, struct dns_question *question);
/* Turns the query into its answer, in place: the IPv4 `address`, or with NULL "no such name". */
size_t dns_answer(uint8_t packet[DNS_PACKET_MAX], const struct dns_question *question,
                  const struct address *address);
