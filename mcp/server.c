/* What all parts of the server share: its workers and its handles. */
#include "server.h"

#include "common/base/random.h"

#include <sys/epoll.h>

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

static void fill_with_random_digits(char *text, size_t size)
{
    /* A handle that could be guessed must never be given out. */
    if (random_token(text, size) < 0)
        abort();
}

void make_handle(struct mcp_server *server, char handle[HANDLE_SIZE], const char *kind)
{
    char secret[32 + 1];
    fill_with_random_digits(secret, sizeof secret);
    if (!*server->replica)
        fill_with_random_digits(server->replica, sizeof server->replica);
    snprintf(handle, HANDLE_SIZE, "%.3s-%s-%s", kind, server->replica, secret);
}

static bool is_from_another_replica(const struct mcp_server *server, const char *handle)
{
    char replica[sizeof server->replica];
    if (sscanf(handle, "%*3[a-z]-%8[0-9a-f]", replica) != 1)
        return false;
    return strlen(replica) == sizeof replica - 1 && !equal(replica, server->replica);
}

const char *handle_missing(const struct mcp_server *server, const char *handle, const char *usual)
{
    if (!server->options.http || !is_from_another_replica(server, handle))
        return usual;
    return "That handle belongs to another replica of this server, or to one that has restarted. "
           "Call open_session, or run the command again; if this repeats, the operator must route "
           "each client to one replica.";
}
