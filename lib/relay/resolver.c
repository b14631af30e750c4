/* The sandbox's stub resolver. It never asks a real one, so no lookup can carry data out. */
#include "relay/resolver.h"

#include "relay/dns.h"
#include "relay/tell_keeper.h"

/* 198.18.0.0/15 is set aside for benchmarks, so no real host has an address in it. */
#define FIRST_MADE_UP 0xc6120001U
enum { NAMES_MAX = 4096, LOOKUPS_IN_A_TURN = 64 };

static struct address made_up(size_t index)
{
    uint32_t number = htonl(FIRST_MADE_UP + (uint32_t)index);
    return address_from_ipv4(&number);
}

const char *resolver_name(const struct relay *relay, const struct address *address)
{
    uint32_t number;
    if (!address_is_ipv4(address))
        return NULL;
    memcpy(&number, address->bytes + IPV4_OFFSET, sizeof number);
    size_t index = ntohl(number) - FIRST_MADE_UP;
    if (index >= relay->names.count)
        return NULL;
    return relay->names.items[index];
}

/* Libraries try reverse lookups and the root on their own. */
static bool is_worth_reporting(const char *name)
{
    if (!*name)
        return false;
    return !ends_with(name, ".in-addr.arpa") && !ends_with(name, ".ip6.arpa");
}

static void refuse_name(const char *name)
{
    struct target target = {.kind = TARGET_NAME};
    if (!is_worth_reporting(name))
        return;
    snprintf(target.host, sizeof target.host, "%s", name);
    tell_refusal(REFUSED_NAME, &target, NULL, NULL);
}

/* Returns false if the name is new and the list is full. */
static bool assign_address(struct relay *relay, const char *name, struct address *address)
{
    size_t index = 0;
    while (index < relay->names.count && !equal(relay->names.items[index], name))
        index++;
    if (index == NAMES_MAX)
        return false;
    if (index == relay->names.count)
        strings_add(&relay->arena, &relay->names, name);
    *address = made_up(index);
    return index < relay->names.count;
}

static bool resolve(struct relay *relay, const struct dns_question *question,
                    struct address *address)
{
    const char *name = question->name;
    if (equal(name, "localhost") || ends_with(name, ".localhost"))
        return address_parse("127.0.0.1", address);
    if (question->plain && rules_allow_name(&relay->rules, name, 0))
        return assign_address(relay, name, address);
    refuse_name(name);
    return false;
}

/* Turns a query into its answer, in place. Returns the answer's size, or 0 for none. */
static size_t make_answer(struct relay *relay, uint8_t packet[DNS_PACKET_MAX], size_t size)
{
    struct dns_question question;
    struct address address;
    if (!dns_parse(packet, size, &question))
        return 0;
    if (!resolve(relay, &question, &address))
        return dns_answer(packet, &question, NULL);
    return dns_answer(packet, &question, &address);
}

/*
 * A query stays in the socket until it is judged. So when the keeper finds the socket empty, it
 * knows that every blocked name has been reported.
 */
static bool answer_one(struct relay *relay)
{
    uint8_t packet[DNS_PACKET_MAX];
    struct sockaddr_storage sender;
    socklen_t length = sizeof sender;
    ssize_t size = recvfrom(relay->resolver, packet, sizeof packet, MSG_PEEK,
                            (struct sockaddr *)&sender, &length);
    if (size < 0)
        return false;
    size_t answer_size = make_answer(relay, packet, (size_t)size);
    char discarded;
    (void)recv(relay->resolver, &discarded, 1, 0);
    if (answer_size > 0)
        (void)sendto(relay->resolver, packet, answer_size, 0, (struct sockaddr *)&sender, length);
    return true;
}

void resolver_answer(struct relay *relay)
{
    for (int count = 0; count < LOOKUPS_IN_A_TURN; count++)
        if (!answer_one(relay))
            return;
}
