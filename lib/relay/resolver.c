/* The sandbox's stub resolver. No name of a command's choice reaches a real one, so none carries
 * data out. */
#include "relay/resolver.h"

#include "relay/record_rules.h"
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

/* The question comes with the connect. Half of the addresses are kept for the listed names. */
static bool may_be_asked_about(const struct relay *relay, const char *name)
{
    if (!relay->asks || !is_worth_reporting(name))
        return false;
    return relay->names.count < NAMES_MAX / 2 || strings_have(&relay->names, name);
}

static bool resolve(struct relay *relay, const struct dns_question *question,
                    struct address *address)
{
    const char *name = question_host(question);
    if (equal(name, "localhost") || ends_with(name, ".localhost"))
        return address_parse("127.0.0.1", address);
    if (question->plain && rules_allow_name(&relay->rules, name, 0))
        return assign_address(relay, name, address);
    if (question->plain && may_be_asked_about(relay, name))
        return assign_address(relay, name, address);
    refuse_name(name);
    return false;
}

/* Turns the query in `packet` into its answer. Returns the size, or 0 if the query must wait. */
static size_t make_answer(struct relay *relay, const struct dns_question *question,
                          uint8_t packet[DNS_REPLY_MAX])
{
    struct address address;
    if (question_may_leave(&relay->rules, question)) {
        const struct dns_reply *reply =
            lookups_get_records(&relay->lookups, question->name, question->type);
        if (!reply)
            return 0;
        return dns_answer_from(packet, question, reply);
    }
    if (!resolve(relay, question, &address))
        return dns_answer(packet, question, NULL);
    return dns_answer(packet, question, &address);
}

/* Sends the answer, or adds the query to those that wait. */
static void serve_query(struct relay *relay, const struct query *query)
{
    uint8_t packet[DNS_REPLY_MAX];
    memcpy(packet, query->packet, query->question.length);
    size_t size = make_answer(relay, &query->question, packet);
    if (size == 0 && relay->waiting_count < WAITING_QUERIES_MAX) {
        relay->waiting[relay->waiting_count] = *query;
        relay->waiting_count++;
        return;
    }
    if (size == 0)
        size = dns_empty_answer(packet, &query->question, DNS_SERVER_FAILURE);
    (void)sendto(relay->resolver, packet, size, 0, (const struct sockaddr *)&query->sender,
                 query->sender_length);
}

/*
 * A query stays in the socket until it is judged. So when the keeper finds the socket empty, it
 * knows that every blocked name has been reported.
 */
static bool answer_one(struct relay *relay)
{
    struct query query = {.sender_length = sizeof query.sender};
    char discarded;
    ssize_t size = recvfrom(relay->resolver, query.packet, sizeof query.packet, MSG_PEEK,
                            (struct sockaddr *)&query.sender, &query.sender_length);
    if (size < 0)
        return false;
    if (dns_parse(query.packet, (size_t)size, &query.question))
        serve_query(relay, &query);
    (void)recv(relay->resolver, &discarded, 1, 0);
    return true;
}

void resolver_answer(struct relay *relay)
{
    for (int count = 0; count < LOOKUPS_IN_A_TURN; count++)
        if (!answer_one(relay))
            return;
}

/* Each is judged again, since the rules may have changed. Those that still wait move to the front.
 */
void resolver_resume(struct relay *relay)
{
    size_t count = relay->waiting_count;
    relay->waiting_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct query query = relay->waiting[i];
        serve_query(relay, &query);
    }
}
