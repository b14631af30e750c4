/* Gives each client a pool and a store of output, and works out its share. */
#include "server_clients.h"

struct client *client_add(struct mcp_server *server, const char *name)
{
    struct client *client = must(calloc(1, sizeof *client));
    if (name)
        client->name = must(strdup(name));
    struct client **end = &server->clients;
    while (*end)
        end = &(*end)->next;
    *end = client;
    return client;
}

struct client *client_find(const struct mcp_server *server, const char *name)
{
    each_client (client, server)
        if (equal(client->name, name))
            return client;
    return NULL;
}

/* Through these, the sandboxes of one pool reach each other. */
static bool pool_links_sandboxes(const struct mcp_server *server)
{
    if (sbx_pool_changes(server->pool) || server->keeps_caches)
        return true;
    return sbx_policy_get(sbx_live_policy(server->name.live), "publish") != NULL;
}

/* Without --changes, sbx names a folder for each pool. */
static sbx_pool *add_pool(const struct mcp_server *server, const char *name, const char *ports,
                          sbx_error **error)
{
    cleanup_arena struct arena arena = {0};
    const char *changes = NULL;
    strings list = {0};
    if (sbx_policy_get(sbx_live_policy(server->name.live), "changes"))
        changes = arena_printf(&arena, "%s-%s", sbx_pool_changes(server->pool), name);
    if (*ports)
        list = strings_split(&arena, ports, ' ');
    char **array = strings_array(&arena, &list);
    if (arena.failed)
        out_of_memory();
    return sbx_live_add_pool(server->name.live, changes, (const char *const *)array, error);
}

static char *choose_pool(struct mcp_server *server, struct client *client, const char *ports)
{
    cleanup_api_error sbx_error *error = NULL;
    bool is_first = client == server->clients;
    if (is_first && *ports)
        return format("the first client has the server's own ports (give them with --publish)");
    client->pool = server->pool;
    if (is_first)
        return NULL;
    if (*ports || pool_links_sandboxes(server))
        client->pool = add_pool(server, client->name, ports, &error);
    if (!client->pool)
        return format("%s", sbx_error_message(error));
    return NULL;
}

char *client_admit(struct mcp_server *server, struct client *client, const char *ports)
{
    if (!client->pool) {
        char *problem = choose_pool(server, client, ports);
        if (problem)
            return problem;
        client->ports = must(strdup(ports));
        client->outputs = must(sbx_outputs_new(server->options.keep_output));
        make_handle(server, client->output_prefix, "out");
        /* With an output's number after it, it must still be a handle. */
        client->output_prefix[HANDLE_SIZE / 2] = '\0';
    }
    if (client->is_admitted)
        return NULL;
    cleanup_api_error sbx_error *error = NULL;
    if (sbx_pool_set_listening(client->pool, true, &error) < 0)
        return format("%s", sbx_error_message(error));
    server->admitted++;
    client->is_admitted = true;
    return NULL;
}

/* The server's pool has ports only if it is the first client's alone. */
void client_close_ports(const struct mcp_server *server, const struct client *client)
{
    sbx_pool *pool = client == server->clients ? server->pool : client->pool;
    if (pool)
        (void)sbx_pool_set_listening(pool, false, NULL);
}

void client_release(struct mcp_server *server, struct client *client)
{
    if (client->pool != server->pool)
        sbx_live_remove_pool(server->name.live, client->pool);
    sbx_outputs_free(client->outputs);
    free(client->ports);
    client->pool = NULL;
    client->outputs = NULL;
    client->ports = NULL;
    client->needs_spares = false;
}

void clients_free(struct mcp_server *server)
{
    while (server->clients) {
        struct client *client = server->clients;
        server->clients = client->next;
        client_release(server, client);
        free(client->name);
        free(client);
    }
}

uint64_t client_share(const struct mcp_server *server, uint64_t total)
{
    return larger(total / larger(server->admitted, 1), 1);
}
