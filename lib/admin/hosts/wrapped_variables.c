/* The host sets an entry's variables for sbx-mcp, which passes them on by name. */
#include "admin/hosts/references.h"
#include "admin/hosts/wrapping.h"
#include "common/data/data.h"
#include "common/plan/environment.h"

/* --secret takes no shorter value. */
enum { TOKEN_MIN = 8 };

static bool has_option_for(struct wrapping *wrapping, const char *name)
{
    struct arena *arena = wrapping->arena;
    each (entry, wrapping->arguments->policy->entries) {
        strings fields = strings_split(arena, entry->value, ',');
        bool is_secret = equal(entry->option->name, "secret");
        if (is_secret && strings_have(&fields, arena_printf(arena, "env=%s", name)))
            return true;
        bool is_variable = equal(entry->option->name, "env");
        if (is_variable && after(entry->value, arena_printf(arena, "%s=", name)))
            return true;
    }
    return false;
}

/* The host that a variable names, as a URL or by itself; NULL if it cannot be told. */
static const char *named_host(struct wrapping *wrapping, const char *value)
{
    if (!strstr(value, "://"))
        value = arena_printf(wrapping->arena, "https://%s", value);
    return url_host(wrapping->arena, value);
}

/* A line's words are the token's names, its hosts, and the variables that name another host. */
static strings hosts_in_line(struct wrapping *wrapping, const strings *words)
{
    struct arena *arena = wrapping->arena;
    for (size_t i = 2; i < words->count; i++) {
        const char *value = environment_get(&wrapping->environment, words->items[i]);
        if (!strings_have(&wrapping->variables, words->items[i]) || !value || !*value)
            continue;
        strings hosts = {0};
        if (named_host(wrapping, value))
            strings_add(arena, &hosts, named_host(wrapping, value));
        return hosts;
    }
    return strings_split(arena, words->items[1], ',');
}

static strings hosts_of_token(struct wrapping *wrapping, const char *name)
{
    each_line (line, wrapping->arena, data_server_tokens) {
        strings words = strings_split(wrapping->arena, line, ' ');
        if (words.count < 2)
            continue;
        strings names = strings_split(wrapping->arena, words.items[0], ',');
        if (strings_have(&names, name))
            return hosts_in_line(wrapping, &words);
    }
    return (strings){0};
}

static bool can_be_secret(struct wrapping *wrapping, const char *name)
{
    const char *written = entry_variable(wrapping->entry, name);
    if (equal(sbx_policy_get(wrapping->arguments->policy, "network"), "host"))
        return false;
    if (!written || strlen(written) >= TOKEN_MIN)
        return true;
    return !equal(written, references_expand(wrapping->arena, wrapping->entry->host, written));
}

static bool looks_secret(const char *name)
{
    for (const char *const *part = WORDS("TOKEN", "KEY", "SECRET", "PASS", "AUTH"); *part; part++)
        if (strcasestr(name, *part))
            return true;
    return false;
}

static int add_variable(struct wrapping *wrapping, const char *name)
{
    strings hosts = hosts_of_token(wrapping, name);
    if (!hosts.count || !can_be_secret(wrapping, name)) {
        if (looks_secret(name))
            buf_printf(wrapping->notes,
                       "The server can read %s (to keep it outside, add: -- --secret "
                       "env=%s,host=HOST).\n",
                       name, name);
        return wrapping_option(wrapping, "env", name);
    }
    const char *secret = arena_printf(wrapping->arena, "env=%s", name);
    buf_printf(wrapping->notes, "%s stays outside the sandbox, and works for:", name);
    each (host, hosts) {
        secret = arena_printf(wrapping->arena, "%s,host=%s", secret, *host);
        buf_printf(wrapping->notes, " %s", *host);
    }
    buf_puts(wrapping->notes, "\n");
    return wrapping_option(wrapping, "secret", secret);
}

/* The relay uses the proxy for the server, which could not reach it. */
static bool is_for_the_relay(struct wrapping *wrapping, const char *name)
{
    if (equal(sbx_policy_get(wrapping->arguments->policy, "network"), "host"))
        return false;
    return index_of(WORDS("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), name) >= 0;
}

int wrapping_add_variables(struct wrapping *wrapping)
{
    each (name, wrapping->variables) {
        if (has_option_for(wrapping, *name) || is_for_the_relay(wrapping, *name))
            continue;
        if (add_variable(wrapping, *name) < 0)
            return -1;
    }
    return 0;
}
