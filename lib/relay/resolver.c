/* The stub resolver. It never asks a real one, so no lookup can carry data out. */
#include "relay/connection.h"
#include "relay/dns.h"

/* 198.18.0.0/15 is set aside for benchmarks, so no real host has an address in it. */
#define MADE_UP_BASE 0xc6120001U
enum { NAMES_MAX = 4096, BURST = 64 };

static struct address made_up(size_t index)
{
    struct address address = {.bytes = {[10] = 0xff, [11] = 0xff}};
    uint32_t number = htonl(MADE_UP_BASE + (uint32_t)index);
    memcpy(address.bytes + 12, &number, sizeof number);
    return address;
}

const char *resolver_name(const struct relay *relay, const struct address *address)
{
    uint32_t number;
    memcpy(&number, address->bytes + 12, sizeof number);
    size_t index = ntohl(number) - MADE_UP_BASE;
    return address_is_ipv4(address) && index < relay->names.count ? relay->names.items[index]
                                                                  : NULL;
}

static bool resolve(struct relay *relay, const struct dns_question *question,
                    struct address *address)
{
    const char *name = question->name;
    if (equal(name, "localhost") || ends_with(name, ".localhost"))
        return address_parse("127.0.0.1", address);
    if (!question->plain || !rules_allow_name(&relay->plan->allowed, name, 0)) {
        /* Reverse lookups and the root are what libraries try on their own. */
        if (*name && !ends_with(name, ".in-addr.arpa") && !ends_with(name, ".ip6.arpa"))
            relay->hooks->refused(relay->context, 0, &(struct violation){.host = name});
        return false;
    }
    size_t index = 0;
    while (index < relay->names.count && !equal(relay->names.items[index], name))
        index++;
    if (index == relay->names.count && index < NAMES_MAX)
        strings_add(&relay->arena, &relay->names, name);
    *address = made_up(index);
    return index < relay->names.count;
}

void relay_answer_lookups(struct relay *relay)
{
    for (int count = 0; count < BURST && relay->resolver >= 0; count++) {
        uint8_t packet[DNS_PACKET_MAX];
        struct sockaddr_storage from;
        socklen_t length = sizeof from;
        struct dns_question question;
        struct address address;
        ssize_t size =
            recvfrom(relay->resolver, packet, sizeof packet, 0, (struct sockaddr *)&from, &length);
        if (size < 0)
            return;
        if (!dns_parse(packet, (size_t)size, &question))
            continue;
        size_t answer =
            dns_answer(packet, &question, resolve(relay, &question, &address) ? &address : NULL);
        (void)sendto(relay->resolver, packet, answer, 0, (struct sockaddr *)&from, length);
    }
}
