/* Name lookups with the host's own resolver, in threads, so that the relay never waits for one. */
#pragma once

#include "common/network/host_rules.h"
#include "relay/dns.h"

#include <stdatomic.h>

enum { ADDRESSES_MAX = 8 };

struct address_list {
    struct address items[ADDRESSES_MAX];
    size_t count;
};

/* Addresses beyond ADDRESSES_MAX are left out. */
static inline void address_list_add(struct address_list *list, const struct address *address)
{
    if (list->count == ADDRESSES_MAX)
        return;
    list->items[list->count] = *address;
    list->count++;
}

struct lookups {
    struct lookup *all;
    int signal; /* An eventfd that each finished lookup raises. */
    struct arena own_arena;
    VEC(struct address) own; /* The host's own addresses. */
    uint64_t own_until;
};

/* Starts a lookup if need be. Returns true once it is done; no address then means it failed. */
bool lookups_get(struct lookups *lookups, const char *name, struct address_list *addresses);
/* The same for the SRV or TXT records of a name. The reply holds until the next call. NULL means
 * wait. */
const struct dns_reply *lookups_get_records(struct lookups *lookups, const char *name,
                                            uint16_t type);
/* Whether one of the host's interfaces has this address. It is also true if they cannot be listed.
 */
bool lookups_is_own(struct lookups *lookups, const struct address *address);
