/* Plans a guest's way to the host's relay, and refuses the rules that a guest cannot catch. */
#include "tiers/guest/network/guest_network_plan.h"

#include "tiers/guest/network/caught.h"

/* Both kernels take a whole subnet of lo as local only for IPv4, and not if it holds 0.0.0.0. */
static int check_range(struct planner *outer, const struct host_rule *rule)
{
    static const uint8_t zeros[4];
    char text[INET6_ADDRSTRLEN];
    struct address unspecified = address_from_ipv4(zeros);
    if (rule->prefix == ADDRESS_BITS)
        return 0;
    address_format(&rule->address, text);
    if (!address_is_ipv4(&rule->address))
        return fail(outer->err, ENOTSUP,
                    "--runtime %s cannot honour --allow-host for the IPv6 range %s/%u (list names "
                    "or single addresses, or use --runtime native)",
                    outer->tier->runtime, text, rule->prefix);
    if (range_contains(&rule->address, rule->prefix, &unspecified))
        return fail(outer->err, ENOTSUP,
                    "--runtime %s cannot honour --allow-host for %s/%u, a range that holds 0.0.0.0 "
                    "(list names or narrower ranges, or use --runtime native)",
                    outer->tier->runtime, text, rule->prefix - (ADDRESS_BITS - IPV4_BITS));
    return 0;
}

static int check_published(struct planner *outer, const struct plan *guest, uint16_t port)
{
    if (!port_is_caught(&guest->allowed, port))
        return 0;
    return fail(outer->err, ENOTSUP,
                "--runtime %s cannot honour --publish to port %u inside, because --allow-host "
                "takes that port there (have the command listen on another)",
                outer->tier->runtime, port);
}

int guest_network_plan(struct planner *outer, struct plan *guest)
{
    if (!guest->allowed.count && !guest->published.count)
        return 0;
    each (rule, guest->allowed)
        if (rule->kind == RULE_RANGE && check_range(outer, rule) < 0)
            return -1;
    each (port, guest->published)
        if (check_published(outer, guest, port->port) < 0)
            return -1;
    outer->plan->keeper.serves_network = true;
    /* The guest's keeper acts on the violations that it sees, but the relay's reach only this one.
     */
    outer->plan->keeper.cancels_on_refusal = guest->stop_on_violation;
    /* Commands share the guest server's network, which has nothing but lo. */
    guest->host_network = true;
    guest->keeper.tells_connects = guest->allowed.count > 0;
    return 0;
}

void guest_network_list_shortfalls(struct planner *planner)
{
    if (planner->plan->allowed.count)
        add_shortfall(planner, "network: in a guest, a command cannot listen on a port that "
                               "--allow-host names (80 and 443 where it names none)");
}
