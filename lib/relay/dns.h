/* Just enough DNS for a stub resolver (RFC 1035). Pure functions. */
#pragma once

#include "common/network/address.h"

enum { DNS_TYPE_A = 1, DNS_TYPE_TXT = 16, DNS_TYPE_SRV = 33 };
/* The sandbox has no resolver on TCP, so a long reply must fit one datagram. */
enum { DNS_PACKET_MAX = 512, DNS_REPLY_MAX = 4096 };

enum dns_status { DNS_NO_ERROR = 0, DNS_SERVER_FAILURE = 2, DNS_NO_SUCH_NAME = 3 };

/* What a real name server said. Without bytes, there is only a status. */
struct dns_reply {
    enum dns_status status;
    size_t size;
    uint8_t bytes[DNS_REPLY_MAX];
};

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
/* Turns the query into an answer without records, in place. */
size_t dns_empty_answer(uint8_t *packet, const struct dns_question *question,
                        enum dns_status status);
/* Turns the query into an answer with the records that `reply` has for the same question. */
size_t dns_answer_from(uint8_t packet[DNS_REPLY_MAX], const struct dns_question *question,
                       const struct dns_reply *reply);
