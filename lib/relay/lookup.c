/* Runs getaddrinfo in threads, with a cache that only serves bursts. */
#include "relay/lookup.h"

#include "common/base/clock.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <pthread.h>
#include <sys/eventfd.h>

#define CACHE_TIME SECOND
enum { THREADS_MAX = 16 };

struct lookup {
    struct lookup *next;
    char name[HOST_NAME_SIZE];
    int signal;
    struct address_list addresses;
    _Atomic uint64_t done_at; /* Until it is set, `addresses` belongs to the thread. */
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

static void *look_up(void *argument)
{
    struct lookup *lookup = argument;
    /* The lookup may be freed as soon as it is done. */
    int signal = lookup->signal;
    ask_resolver(lookup->name, &lookup->addresses);
    lookup->done_at = clock_now();
    eventfd_write(signal, 1);
    return NULL;
}

static int start(struct lookups *lookups, const char *name)
{
    pthread_t thread;
    struct lookup *lookup = calloc(1, sizeof *lookup);
    if (!lookup)
        return -1;
    snprintf(lookup->name, sizeof lookup->name, "%s", name);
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

static const struct lookup *find(const struct lookups *lookups, const char *name)
{
    for (const struct lookup *lookup = lookups->all; lookup; lookup = lookup->next)
        if (equal(lookup->name, name))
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

bool lookups_get(struct lookups *lookups, const char *name, struct address_list *addresses)
{
    *addresses = (struct address_list){0};
    forget_stale(lookups);
    const struct lookup *known = find(lookups, name);
    if (known) {
        if (!known->done_at)
            return false;
        *addresses = known->addresses;
        return true;
    }
    /* The end of any lookup makes the relay ask again. */
    if (count_running(lookups) >= THREADS_MAX)
        return false;
    /* A lookup that cannot start is done, with no address. */
    return start(lookups, name) < 0;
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
