/* What all parts of the server share: its workers and its handles. */
#include "server.h"

#include <sys/epoll.h>
#include <sys/random.h>

void server_offload(struct mcp_server *server, struct worker *worker, void (*work)(void *),
                    void *argument)
{
    if (!server->has_events) {
        server->events = epoll_create1(EPOLL_CLOEXEC);
        server->has_events = server->events >= 0;
    }
    worker_start(worker, server->events, work, argument);
    /* Without a thread the work is done already, and nothing would wake the loop. */
    if (!worker->busy)
        server->has_work = true;
}

void make_handle(struct mcp_server *server, char handle[HANDLE_SIZE], const char *kind)
{
    unsigned long long bits[3];
    if (getrandom(bits, sizeof bits, 0) != sizeof bits)
        abort();
    if (!*server->replica)
        snprintf(server->replica, sizeof server->replica, "%08x", (unsigned)bits[2]);
    snprintf(handle, HANDLE_SIZE, "%.3s-%s-%016llx%016llx", kind, server->replica, bits[0],
             bits[1]);
}

const char *handle_missing(const struct mcp_server *server, const char *handle, const char *usual)
{
    char replica[sizeof server->replica];
    if (!server->options.http || sscanf(handle, "%*3[a-z]-%8[0-9a-f]", replica) != 1 ||
        strlen(replica) != sizeof replica - 1 || equal(replica, server->replica))
        return usual;
    return "That handle belongs to another replica of this server, or to one that has restarted. "
           "Call open_session, "
           "or start the job again; if this repeats, the operator must route each client to one "
           "replica.";
}
