/* Runs getaddrinfo and res_query in threads, with a cache that only serves bursts. */
#include "relay/lookup.h"

#include "common/base/clock.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <pthread.h>
#include <resolv.h>
#include <sys/eventfd.h>

#define CACHE_TIME SECOND
enum { THREADS_MAX = 16 };

struct lookup {
    struct lookup *next;
    char name[HOST_NAME_SIZE];
    uint16_t type; /* DNS_TYPE_A stands for addresses of either family. */
    int signal;
    struct address_list addresses;
    struct dns_reply reply;   /* For any other type. */
    _Atomic uint64_t done_at; /* Until it is set, the results belong to the thread. */
};

static void ask_resolver(const char *name, struct address_list *list)
{
    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    struct endpoint endpoint;
    if (getaddrinfo(name, NULL, &wanted, &found) != 0)
        return;
    for (const struct addrinfo *one = found; one; one = one->ai_next)
        if (endpoint_from_socket(one->ai_addr, one->ai_addrlen, &endpoint))
            address_list_add(list, &endpoint.address);
    freeaddrinfo(found);
}

/* Unlike getaddrinfo, res_query tries no search domain. */
static void ask_name_server(const char *name, uint16_t type, struct dns_reply *reply)
{
    int size = res_query(name, ns_c_in, type, reply->bytes, sizeof reply->bytes);
    reply->status = DNS_SERVER_FAILURE;
    if (size >= 0) {
        /* A reply that fills the room may have been cut. */
        if (size < DNS_REPLY_MAX)
            reply->size = (size_t)size;
    } else if (h_errno == HOST_NOT_FOUND) {
        reply->status = DNS_NO_SUCH_NAME;
    } else if (h_errno == NO_DATA) {
        reply->status = DNS_NO_ERROR;
    }
}

static void *look_up(void *argument)
{
    struct lookup *lookup = argument;
    /* The lookup may be freed as soon as it is done. */
    int signal = lookup->signal;
    if (lookup->type == DNS_TYPE_A)
        ask_resolver(lookup->name, &lookup->addresses);
    else
        ask_name_server(lookup->name, lookup->type, &lookup->reply);
    lookup->done_at = clock_now();
    eventfd_write(signal, 1);
    return NULL;
}

static int start(struct lookups *lookups, const char *name, uint16_t type)
{
    pthread_t thread;
    struct lookup *lookup = calloc(1, sizeof *lookup);
    if (!lookup)
        return -1;
    snprintf(lookup->name, sizeof lookup->name, "%s", name);
    lookup->type = type;
    lookup->signal = lookups->signal;
    lookup->next = lookups->all;
    if (pthread_create(&thread, NULL, look_up, lookup) != 0) {
        free(lookup);
        return -1;
    }
    pthread_detach(thread);
    lookups->all = lookup;
    return 0;
}

static bool is_stale(const struct lookup *lookup)
{
    uint64_t done_at = lookup->done_at;
    return done_at && clock_now() - done_at > CACHE_TIME;
}

static void forget_stale(struct lookups *lookups)
{
    struct lookup **place = &lookups->all;
    while (*place) {
        struct lookup *lookup = *place;
        if (is_stale(lookup)) {
            *place = lookup->next;
            free(lookup);
        } else {
            place = &lookup->next;
        }
    }
}

static const struct lookup *find(const struct lookups *lookups, const char *name, uint16_t type)
{
    for (const struct lookup *lookup = lookups->all; lookup; lookup = lookup->next)
        if (lookup->type == type && equal(lookup->name, name))
            return lookup;
    return NULL;
}

static size_t count_running(const struct lookups *lookups)
{
    size_t count = 0;
    for (const struct lookup *lookup = lookups->all; lookup; lookup = lookup->next)
        if (!lookup->done_at)
            count++;
    return count;
}

/* Starts the lookup if need be. Returns NULL until it is done. */
static const struct lookup *get(struct lookups *lookups, const char *name, uint16_t type)
{
    static const struct lookup cannot_start = {.reply.status = DNS_SERVER_FAILURE};
    forget_stale(lookups);
    const struct lookup *known = find(lookups, name, type);
    if (known) {
        if (!known->done_at)
            return NULL;
        return known;
    }
    /* The end of any lookup makes the relay ask again. */
    if (count_running(lookups) >= THREADS_MAX)
        return NULL;
    if (start(lookups, name, type) < 0)
        return &cannot_start;
    return NULL;
}

bool lookups_get(struct lookups *lookups, const char *name, struct address_list *addresses)
{
    const struct lookup *done = get(lookups, name, DNS_TYPE_A);
    *addresses = (struct address_list){0};
    if (!done)
        return false;
    *addresses = done->addresses;
    return true;
}

const struct dns_reply *lookups_get_records(struct lookups *lookups, const char *name,
                                            uint16_t type)
{
    const struct lookup *done = get(lookups, name, type);
    if (!done)
        return NULL;
    return &done->reply;
}

static bool interface_address(const struct ifaddrs *interface, struct endpoint *endpoint)
{
    const struct sockaddr *address = interface->ifa_addr;
    if (!address)
        return false;
    if (address->sa_family == AF_INET6)
        return endpoint_from_socket(address, sizeof(struct sockaddr_in6), endpoint);
    return endpoint_from_socket(address, sizeof(struct sockaddr_in), endpoint);
}

static int list_own_addresses(struct lookups *lookups)
{
    struct ifaddrs *interfaces;
    struct endpoint endpoint;
    if (getifaddrs(&interfaces) < 0)
        return -1;
    arena_free(&lookups->own_arena);
    lookups->own.count = 0;
    for (const struct ifaddrs *one = interfaces; one; one = one->ifa_next)
        if (interface_address(one, &endpoint))
            *vec_push(&lookups->own_arena, &lookups->own) = endpoint.address;
    freeifaddrs(interfaces);
    lookups->own_until = clock_now() + CACHE_TIME;
    return 0;
}

bool lookups_is_own(struct lookups *lookups, const struct address *address)
{
    if (clock_now() > lookups->own_until && list_own_addresses(lookups) < 0)
        return true;
    each (own, lookups->own)
        if (address_equal(own, address))
            return true;
    return lookups->own_arena.failed;
}
