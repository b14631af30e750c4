/* getaddrinfo off the main loop, with a cache that only serves bursts. */
#include "relay/lookup.h"

#include "common/base/clock.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

#define FRESH SECOND
enum { THREADS_MAX = 16 };

struct lookup {
    struct lookup *next;
    char name[HOST_NAME_SIZE];
    int signal;
    struct address_list addresses;
    _Atomic uint64_t done_at; /* Until it is set, the rest belongs to the thread. */
};

static void *look_up(void *argument)
{
    struct lookup *lookup = argument;
    struct address_list *list = &lookup->addresses;
    struct addrinfo *found = NULL;
    struct endpoint endpoint;
    int signal = lookup->signal;
    if (getaddrinfo(lookup->name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) ==
        0) {
        for (const struct addrinfo *one = found; one && list->count < ADDRESSES_MAX;
             one = one->ai_next)
            if (endpoint_from_socket(one->ai_addr, one->ai_addrlen, &endpoint))
                list->items[list->count++] = endpoint.address;
        freeaddrinfo(found);
    }
    lookup->done_at = clock_now();
    eventfd_write(signal, 1);
    return NULL;
}

static bool start(struct lookups *lookups, const char *name)
{
    struct lookup *lookup = calloc(1, sizeof *lookup);
    pthread_t thread;
    sigset_t all, before;
    if (!lookup)
        return false;
    snprintf(lookup->name, sizeof lookup->name, "%s", name);
    lookup->signal = lookups->signal;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(&thread, NULL, look_up, lookup);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code != 0) {
        free(lookup);
        return false;
    }
    pthread_detach(thread);
    lookup->next = lookups->all;
    lookups->all = lookup;
    return true;
}

bool lookups_get(struct lookups *lookups, const char *name, struct address_list *addresses)
{
    size_t running = 0;
    *addresses = (struct address_list){0};
    for (struct lookup **link = &lookups->all; *link;) {
        struct lookup *lookup = *link;
        uint64_t done_at = lookup->done_at;
        if (done_at && clock_now() - done_at > FRESH) {
            *link = lookup->next;
            free(lookup);
            continue;
        }
        if (equal(lookup->name, name)) {
            if (done_at)
                *addresses = lookup->addresses;
            return done_at != 0;
        }
        running += !done_at;
        link = &lookup->next;
    }
    return running < THREADS_MAX && !start(lookups, name);
}

bool lookups_is_own(struct lookups *lookups, const struct address *address)
{
    struct ifaddrs *interfaces;
    struct endpoint endpoint;
    if (clock_now() > lookups->own_until) {
        if (getifaddrs(&interfaces) < 0)
            return true;
        arena_free(&lookups->own_arena);
        lookups->own.count = 0;
        for (const struct ifaddrs *one = interfaces; one; one = one->ifa_next) {
            size_t length = !one->ifa_addr                         ? 0
                            : one->ifa_addr->sa_family == AF_INET6 ? sizeof(struct sockaddr_in6)
                                                                   : sizeof(struct sockaddr_in);
            if (length && endpoint_from_socket(one->ifa_addr, length, &endpoint))
                *vec_push(&lookups->own_arena, &lookups->own) = endpoint.address;
        }
        freeifaddrs(interfaces);
        lookups->own_until = clock_now() + FRESH;
    }
    each (own, lookups->own)
        if (address_equal(own, address))
            return true;
    return lookups->own_arena.failed;
}
