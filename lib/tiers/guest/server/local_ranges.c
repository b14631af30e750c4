/* Adds addresses to lo. Linux and gVisor both take the whole IPv4 subnet of one as local. */
#include "tiers/guest/server/local_ranges.h"

#include "tiers/guest/network/caught.h"

#include <linux/rtnetlink.h>
#include <net/if.h>

struct address_request {
    struct nlmsghdr header;
    struct ifaddrmsg address;
    struct rtattr local;
    uint8_t bytes[sizeof(struct address)];
};

static struct address_request make_request(const struct host_rule *range, unsigned device)
{
    struct address_request request = {
        .header = {.nlmsg_type = RTM_NEWADDR,
                   .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE | NLM_F_EXCL},
        .address = {.ifa_family = AF_INET6, .ifa_flags = IFA_F_NODAD, .ifa_index = device},
        .local = {.rta_type = IFA_LOCAL}};
    size_t skipped = 0;
    if (address_is_ipv4(&range->address)) {
        request.address.ifa_family = AF_INET;
        skipped = IPV4_OFFSET;
    }
    size_t size = sizeof request.bytes - skipped;
    memcpy(request.bytes, range->address.bytes + skipped, size);
    request.address.ifa_prefixlen = (uint8_t)(range->prefix - skipped * CHAR_BIT);
    request.local.rta_len = (unsigned short)RTA_LENGTH(size);
    request.header.nlmsg_len = (uint32_t)(sizeof request - skipped);
    return request;
}

static int add_range(int netlink, unsigned device, const struct host_rule *range)
{
    struct address_request request = make_request(range, device);
    struct {
        struct nlmsghdr header;
        struct nlmsgerr error;
    } reply;
    if (write(netlink, &request, request.header.nlmsg_len) < 0)
        return -1;
    ssize_t got = read(netlink, &reply, sizeof reply);
    if (got < 0)
        return -1;
    if (got != sizeof reply || reply.header.nlmsg_type != NLMSG_ERROR)
        return fail_with(EBADMSG);
    if (reply.error.error != 0 && reply.error.error != -EEXIST)
        return fail_with(-reply.error.error);
    return 0;
}

/* gVisor takes each address once, whatever its prefix. So the widest ranges go first. */
static int add_with_prefix(int netlink, unsigned device, const host_rules *rules, unsigned prefix,
                           sbx_error **err)
{
    char text[INET6_ADDRSTRLEN];
    struct host_rule made_up = made_up_range();
    if (made_up.prefix == prefix && add_range(netlink, device, &made_up) < 0)
        return fail_errno(err, "cannot add the addresses of allowed names");
    each (rule, *rules) {
        if (rule->kind != RULE_RANGE || rule->prefix != prefix)
            continue;
        if (address_is_local(&rule->address))
            continue;
        if (add_range(netlink, device, rule) < 0)
            return fail_errno(err, "cannot add the address %s of --allow-host",
                              address_format(&rule->address, text));
    }
    return 0;
}

int local_ranges_add(const host_rules *rules, sbx_error **err)
{
    unsigned device = if_nametoindex("lo");
    if (device == 0)
        return fail_errno(err, "cannot find the loopback");
    cleanup_fd int netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (netlink < 0)
        return fail_errno(err, "cannot add addresses to the loopback");
    for (unsigned prefix = 0; prefix <= ADDRESS_BITS; prefix++)
        if (add_with_prefix(netlink, device, rules, prefix, err) < 0)
            return -1;
    return 0;
}
