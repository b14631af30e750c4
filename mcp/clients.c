/* Gives each client a pool and a store of output, and works out its share. */
#include "clients.h"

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

static int set_ports(sbx_policy *policy, const char *ports, sbx_error **error)
{
    cleanup_free char *copy = must(strdup(ports));
    char *rest = NULL;
    for (char *port = strtok_r(copy, " ", &rest); port; port = strtok_r(NULL, " ", &rest))
        if (sbx_policy_set(policy, "publish", port, error) < 0)
            return -1;
    return 0;
}

/* Without --changes, each pool finds a folder of its own. */
static int set_changes(sbx_policy *policy, const struct mcp_server *server, const char *name,
                       sbx_error **error)
{
    if (!sbx_policy_get(policy, "changes"))
        return 0;
    cleanup_free char *folder = format("%s-%s", sbx_pool_changes(server->pool), name);
    return sbx_policy_set(policy, "changes", folder, error);
}

static sbx_pool *make_pool(const struct mcp_server *server, const char *name, const char *ports,
                           sbx_error **error)
{
    sbx_pool *pool = NULL;
    sbx_policy *policy = must(sbx_policy_copy_without(sbx_live_policy(server->name.live), "publish"));
    int result = set_ports(policy, ports, error);
    if (result == 0)
        result = set_changes(policy, server, name, error);
    if (result == 0)
        pool = sbx_pool_new(policy, error);
    sbx_policy_free(policy);
    if (pool && server->keeps_caches)
        (void)sbx_pool_keep_caches(pool);
    return pool;
}

static char *choose_pool(struct mcp_server *server, struct client *client, const char *ports)
{
    cleanup_api_error sbx_error *error = NULL;
    bool is_first = client == server->clients;
    if (is_first && *ports)
        return format("the first token has the server's own ports (give them with --publish)");
    bool needs_own = *ports || pool_links_sandboxes(server);
    if (is_first || !needs_own)
        client->pool = server->pool;
    else
        client->pool = make_pool(server, client->name, ports, &error);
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
    if (!client->is_admitted)
        server->admitted++;
    client->is_admitted = true;
    return NULL;
}

void client_release(struct mcp_server *server, struct client *client)
{
    if (client->pool != server->pool)
        sbx_pool_free(client->pool);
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
