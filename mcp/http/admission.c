/* Makes the server's clients those that the tokens in force name. */
#include "../server_clients.h"
#include "first_client.h"
#include "http_server.h"

#include <inttypes.h>

/* The token of this name that comes first in the file, or NULL. */
static const struct token *first_of_name(const struct token *tokens, const char *name)
{
    const struct token *first = NULL;
    for (const struct token *token = tokens; token; token = token->next) {
        if (!token->line || !equal(token->name, name))
            continue;
        if (!first || token->line < first->line)
            first = token;
    }
    return first;
}

/* Returns NULL, or why the token cannot be let in, to free. */
static char *admit(struct http_server *http, struct token *token)
{
    struct mcp_server *server = http->server;
    const char *ports = first_of_name(http->tokens, token->name)->ports;
    token->client = client_find(server, token->name);
    if (!token->client)
        token->client = client_add(server, token->name);
    if (*token->ports && !equal(token->ports, ports))
        return format("only the first token of a name can have ports");
    if (token->client->pool && !equal(token->client->ports, ports))
        return format("its ports cannot change while it is in use (remove it, and add it again)");
    return client_admit(server, token->client, ports);
}

/* A token that cannot be let in is revoked. Returns the first reason for that, to free, or NULL. */
static char *admit_all(struct http_server *http)
{
    char *first_problem = NULL;
    for (struct token *token = http->tokens; token; token = token->next) {
        if (!token->line)
            continue;
        cleanup_free char *problem = admit(http, token);
        if (!problem)
            continue;
        if (!first_problem)
            first_problem =
                format("%s, line %zu: %s", http->server->options.token_file, token->line, problem);
        token->line = 0;
    }
    return first_problem;
}

static void dismiss_absent(struct http_server *http)
{
    each_client (client, http->server) {
        if (first_of_name(http->tokens, client->name))
            continue;
        client_close_ports(http->server, client);
        client_dismiss(http->server, client);
    }
}

char *admission_update(struct http_server *http)
{
    struct mcp_server *server = http->server;
    if (!server->clients) {
        char *problem = first_client_add(server, http->tokens);
        if (problem)
            return problem;
    }
    /* Those that leave go first, since a new one may want their ports. */
    dismiss_absent(http);
    char *problem = admit_all(http);
    dismiss_absent(http);
    if (problem)
        return problem;
    return first_client_record(server, http->tokens);
}

void admission_log(const struct http_server *http)
{
    const struct mcp_server *server = http->server;
    const struct mcp_options *options = &server->options;
    each_client (client, server) {
        if (!client->is_admitted || !sbx_pool_changes(client->pool))
            continue;
        cleanup_free char *detail = format("%s: %s", client->name, sbx_pool_changes(client->pool));
        log_event("info", "changes folder", detail);
    }
    cleanup_free char *unused = first_client_warning(server);
    if (unused)
        log_event("warning", "the first client has no token", unused);
    uint64_t least = smaller(server->sandboxes_max, options->max_concurrent);
    if (options->max_sessions)
        least = smaller(least, options->max_sessions);
    if (server->admitted <= least)
        return;
    cleanup_free char *detail =
        format("%zu clients share a limit of %" PRIu64 ", so some can keep others waiting (raise "
               "--max-sessions, --max-concurrent or --memory-budget)",
               server->admitted, least);
    log_event("warning", "too many tokens for a share each", detail);
}
