/* Completes an entry for its host. A key that the user has set keeps its value. */
#include "admin/hosts/host_needs.h"

#include "common/base/clock.h"
#include "common/base/quote.h"

/* The first is sbx-mcp's own default for --max-timeout. */
enum { CALL_SECONDS = 600, MARGIN_SECONDS = 30, STARTUP_SECONDS = 120 };

/* sbx-mcp finds its proxy, its roots of trust, its files and the user's systemd through these. */
static const char *const own_variables[] = {
    "HTTPS_PROXY",    "https_proxy",     "NO_PROXY",      "no_proxy",       "SSL_CERT_FILE",
    "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR"};

static void pass_variables(const struct server_entry *entry, const struct settings *settings)
{
    each (variable, settings->env)
        if (!strchr(*variable, '='))
            entry_pass_variable(entry, *variable);
    each (secret, settings->interception.secrets)
        if (!secret->file)
            entry_pass_variable(entry, secret->name);
    if (entry->host->inheritance != INHERITS_LISTED)
        return;
    for (size_t i = 0; i < COUNT(own_variables); i++)
        entry_pass_variable(entry, own_variables[i]);
}

static void add_if_absent(const struct server_entry *entry, const char *key, json_object *value)
{
    if (json_member(entry->values, key))
        json_object_put(value);
    else
        json_put(entry->values, key, value);
}

/* The host must wait longer than the longest call that sbx-mcp allows. */
static int add_timeout(const struct server_entry *entry, const struct server_arguments *arguments,
                       sbx_error **err)
{
    const struct mcp_host *host = entry->host;
    const char *given = words_flag_value(&arguments->words, "--max-timeout");
    uint64_t longest = CALL_SECONDS * SECOND;
    if (!host->timeout_key)
        return 0;
    if (given && sbx_parse_duration(given, &longest, err) < 0)
        return fail_context(err, "bad --max-timeout '%s'", given);
    int64_t needed = (int64_t)(longest / SECOND + MARGIN_SECONDS) * host->timeout_units;
    if (given && json_object_get_int64(json_member(entry->values, host->timeout_key)) < needed)
        json_object_object_del(entry->values, host->timeout_key);
    add_if_absent(entry, host->timeout_key, json_object_new_int64(needed));
    return 0;
}

int host_needs_add(const struct server_entry *entry, const struct server_arguments *arguments,
                   bool is_wrapped, sbx_error **err)
{
    const struct mcp_host *host = entry->host;
    struct settings settings;
    if (policy_resolve(arguments->policy, entry->arena, &settings, err) < 0)
        return -1;
    pass_variables(entry, &settings);
    if (is_wrapped) {
        /* A server with a home of its own may have to download itself again. */
        if (host->startup_key && settings.home)
            add_if_absent(entry, host->startup_key, json_object_new_int(STARTUP_SECONDS));
        return 0;
    }
    cleanup_json json_object *needs = json_parse(text_or(host->needs, "{}"), err);
    if (!needs)
        return -1;
    json_object_object_foreach (needs, key, value)
        add_if_absent(entry, key, json_object_get(value));
    return add_timeout(entry, arguments, err);
}

void host_needs_list_servers(const struct server_entry *own, json_object *servers, struct buf *out)
{
    if (!json_object_is_type(servers, json_type_object))
        return;
    json_object_object_foreach (servers, name, values) {
        struct server_entry other = {own->arena, own->host, values};
        if (entry_command(&other).count && !entry_runs_sbx(&other))
            buf_printf(out, "  - the server %s (use --wrap)\n", quote_word(own->arena, name));
    }
}

void host_needs_list_outside(const struct server_entry *entry, json_object *servers,
                             bool shell_is_inside, struct buf *out)
{
    const struct mcp_host *host = entry->host;
    buf_printf(out, "Outside the sandbox, %s keeps:\n", host->name);
    if (host->own_shell && !shell_is_inside)
        buf_printf(out, "  - %s\n", host->own_shell);
    buf_printf(out, "  - %s\n", host->own_tools);
    host_needs_list_servers(entry, servers, out);
}

void host_needs_name_approvals(const struct mcp_host *host, bool for_project, struct buf *out)
{
    if (host->trust && for_project)
        buf_printf(out, "%s\n", host->trust);
    if (host->headless)
        buf_printf(out, "Its approvals are as they were. A headless run needs %s.\n",
                   host->headless);
}
