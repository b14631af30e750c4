/* Shares connections and memory out, so that no client can use them up for the others. */
#include "door.h"

#include <sys/resource.h>

/* As many connections without a token as this may stay, however many idle ones have one. */
enum { STRANGERS_KEPT = 128 };
/* An address with this many connections without a token makes room for its own next one. */
enum { STRANGERS_PER_ADDRESS = 32 };
/* Beyond REQUESTS_MAX, a token with only a few requests can still have some of a reserve. */
enum { FEW_REQUESTS = 8, REQUESTS_RESERVE = 128 };

#define TOKEN_BODIES_MAX (32 * MIB)
#define BODIES_MAX (64 * MIB)

size_t room_for_connections(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return CONNECTIONS_MAX;
    /* Sandboxes need descriptors too. */
    return earlier(CONNECTIONS_MAX, files.rlim_cur / 2);
}

void visitor_cut(struct visitor *visitor)
{
    shutdown(visitor->fd, SHUT_RDWR);
    visitor->deadline = NEVER;
    visitor->cut = true;
}

/* Connections of one kind, and the one of them that has been idle for longest. */
struct group {
    size_t count;
    struct visitor *oldest;
};

static void join(struct group *group, struct visitor *visitor)
{
    group->count++;
    if (!group->oldest || visitor->idle_since <= group->oldest->idle_since)
        group->oldest = visitor;
}

void room_make_for(struct door *door, const struct visitor *newcomer)
{
    struct group strangers = {0}, neighbours = {0}, known = {0};
    size_t others = 0;
    for (struct visitor *visitor = door->visitors; visitor; visitor = visitor->next) {
        if (visitor == newcomer || visitor->cut)
            continue;
        others++;
        if (visitor->busy)
            continue;
        join(visitor->known ? &known : &strangers, visitor);
        if (!visitor->known && equal(visitor->address, newcomer->address))
            join(&neighbours, visitor);
    }
    if (others < door->connections_max)
        return;
    if (strangers.count <= STRANGERS_KEPT && known.oldest)
        visitor_cut(known.oldest);
    else if (neighbours.count >= STRANGERS_PER_ADDRESS)
        visitor_cut(neighbours.oldest);
    else if (strangers.oldest)
        visitor_cut(strangers.oldest);
}

bool room_for_request(const struct exchange *exchange)
{
    size_t all = 0, own = 0;
    for (const struct exchange *other = exchange->door->exchanges; other; other = other->next) {
        if (other == exchange || !other->token || !other->connection)
            continue;
        all++;
        if (other->token == exchange->token)
            own++;
    }
    return all < REQUESTS_MAX || (own < FEW_REQUESTS && all < REQUESTS_MAX + REQUESTS_RESERVE);
}

bool room_reserve_body(struct exchange *exchange, size_t size)
{
    if (size <= SMALL_BODY || size <= exchange->reserved)
        return true;
    size_t all = size, own = size;
    for (const struct exchange *other = exchange->door->exchanges; other; other = other->next) {
        if (other == exchange)
            continue;
        all += other->reserved;
        if (other->token == exchange->token)
            own += other->reserved;
    }
    if (all > BODIES_MAX || own > TOKEN_BODIES_MAX)
        return false;
    exchange->reserved = size;
    return true;
}
