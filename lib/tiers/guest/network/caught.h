/*
 * Which connections a guest catches for the host. The addresses that the rules can lead to are made
 * local in the guest, and its server listens on each port that a rule names. That is more than the
 * rules allow, and no wall: the host's relay judges each connection.
 */
#pragma once

#include "common/network/host_rules.h"

/* Where the relay's made-up addresses lie: 198.18.0.0/15. */
static inline struct host_rule made_up_range(void)
{
    static const uint8_t first[] = {198, 18, 0, 0};
    return (struct host_rule){.kind = RULE_RANGE,
                              .address = address_from_ipv4(first),
                              .prefix = ADDRESS_BITS - IPV4_BITS + 15};
}

static inline bool port_is_caught(const host_rules *rules, uint16_t port)
{
    bool is_default = port == HTTP_PORT || port == HTTPS_PORT;
    each (rule, *rules) {
        if (rule->port == 0 && is_default)
            return true;
        if (rule->port != 0 && rule->port == port)
            return true;
    }
    return false;
}

static inline bool address_is_caught(const host_rules *rules, const struct address *address)
{
    struct host_rule made_up = made_up_range();
    if (range_contains(&made_up.address, made_up.prefix, address))
        return true;
    each (rule, *rules)
        if (rule->kind == RULE_RANGE && range_contains(&rule->address, rule->prefix, address))
            return true;
    return false;
}
