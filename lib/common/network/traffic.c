/* Sums of allowed connections by destination, for the audit log. */
#include "common/network/traffic.h"

enum { DESTINATIONS_MAX = 256 };

static struct traffic *find_entry(const traffic_list *list, const char *host, uint16_t port)
{
    each (entry, *list)
        if (entry->port == port && equal(entry->host, host))
            return entry;
    return NULL;
}

static struct traffic *entry_for(struct arena *arena, traffic_list *list, const char *host,
                                 uint16_t port)
{
    struct traffic *entry = find_entry(list, host, port);
    if (entry)
        return entry;
    if (list->count >= DESTINATIONS_MAX) {
        host = TRAFFIC_OTHER_HOSTS;
        port = 0;
        entry = find_entry(list, host, port);
    }
    if (entry)
        return entry;
    const char *copy = arena_copy(arena, host);
    entry = vec_push(arena, list);
    *entry = (struct traffic){.host = copy, .port = port};
    return entry;
}

void traffic_add(struct arena *arena, traffic_list *list, const struct traffic *counts)
{
    struct traffic *entry = entry_for(arena, list, counts->host, counts->port);
    entry->connections += counts->connections;
    entry->sent += counts->sent;
    entry->received += counts->received;
}
