/* Parses --allow-host, --allow-http, --allow-push and --secret. Each also lists its hosts. */
#include "caller/policy/network_values.h"

#include "caller/policy/values.h"

#include <ctype.h>

typedef int rule_adder(struct arena *arena, request_rules *rules, const char *text,
                       sbx_error **err);

static int add_rules(struct settings *settings, rule_adder *add, const char *text, sbx_error **err)
{
    request_rules *rules = &settings->interception.rules;
    size_t known = rules->count;
    if (add(settings->arena, rules, text, err) < 0)
        return -1;
    for (size_t i = known; i < rules->count; i++)
        *vec_push(settings->arena, &settings->allowed) = rules->items[i].host;
    return 0;
}

static void describe(struct settings *settings, const char *text, const char *remark)
{
    strings_add_once(settings->arena, &settings->allowed_as_typed,
                     arena_printf(settings->arena, "%s%s", text, remark));
}

PARSER(value_allow_host)
{
    if (!ends_with(value, ":ro")) {
        describe(settings, value, "");
        strings_add_once(settings->arena, &settings->allowed_wholly, value);
        return rules_add(settings->arena, &settings->allowed, value, err);
    }
    const char *hosts = arena_slice(settings->arena, value, strlen(value) - strlen(":ro"));
    describe(settings, hosts, " (downloads only)");
    return add_rules(settings, request_rules_add_read, hosts, err);
}

PARSER(value_allow_http)
{
    describe(settings, value, "");
    return add_rules(settings, request_rules_add_http, value, err);
}

PARSER(value_allow_push)
{
    describe(settings, value, " (git fetch, and push to those refs)");
    return add_rules(settings, request_rules_add_push, value, err);
}

static bool is_variable_name(const char *name)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    /* Many a token would pass for a name, and messages repeat names. */
    enum { MIXED_NAME_MAX = 24 };
    if (strlen(name) > MIXED_NAME_MAX && strpbrk(name, "abcdefghijklmnopqrstuvwxyz"))
        return false;
    return *name && !isdigit((unsigned char)*name) && name[strspn(name, letters)] == '\0';
}

static int take_secret_field(struct settings *settings, struct secret *secret, const char *field,
                             sbx_error **err)
{
    if (after(field, "host=") && ends_with(field, ":ro"))
        return fail(err, EINVAL, "give the host alone here, and add --allow-host HOST:ro");
    if (after(field, "host="))
        return rules_add(settings->arena, &secret->hosts, after(field, "host="), err);
    if (after(field, "env=") && !secret->name)
        secret->name = after(field, "env=");
    else if (after(field, "src=") && !secret->file)
        secret->file = after(field, "src=");
    else
        return fail(err, EINVAL, "expected env=NAME,host=HOST[,host=HOST]...[,src=FILE]");
    return 0;
}

static struct secret *find_secret(const secret_list *secrets, const char *name)
{
    each (secret, *secrets)
        if (equal(secret->name, name))
            return secret;
    return NULL;
}

/* A second --secret for the same variable adds hosts, as lists add up elsewhere. */
static void add_secret(struct settings *settings, const struct secret *secret)
{
    secret_list *secrets = &settings->interception.secrets;
    struct secret *kept = find_secret(secrets, secret->name);
    if (!kept)
        kept = vec_push(settings->arena, secrets);
    kept->name = secret->name;
    kept->file = text_or(secret->file, kept->file);
    each (host, secret->hosts) {
        *vec_push(settings->arena, &kept->hosts) = *host;
        *vec_push(settings->arena, &settings->allowed) = *host;
    }
}

PARSER(value_secret)
{
    struct secret secret = {0};
    strings fields = strings_split(settings->arena, value, ',');
    each (field, fields)
        if (take_secret_field(settings, &secret, *field, err) < 0)
            return -1;
    if (!secret.name || !is_variable_name(secret.name))
        return fail(err, EINVAL, "env= must give a variable's name, and not its value");
    if (!secret.hosts.count)
        return fail(err, EINVAL, "say who may get the value, with host=HOST");
    add_secret(settings, &secret);
    const char *remark = arena_printf(
        settings->arena, " (use $%s in a header as if it were the token)", secret.name);
    each (field, fields)
        if (after(*field, "host="))
            describe(settings, after(*field, "host="), remark);
    return 0;
}

const char *secret_file_start(const char *value)
{
    const char *field = strstr(value, ",src=");
    if (field)
        return after(field, ",src=");
    return after(value, "src=");
}

static bool has_rule_for(const request_rules *rules, const host_rules *hosts)
{
    each (host, *hosts)
        each (rule, *rules)
            if (rules_overlap(host, &rule->host))
                return true;
    return false;
}

int check_request_rules(const struct settings *settings, sbx_error **err)
{
    const struct interception *interception = &settings->interception;
    if (interception->secrets.count > SECRETS_MAX)
        return fail(err, E2BIG, "there can be at most %d secrets (drop a --secret)", SECRETS_MAX);
    if (!interception->rules.count)
        return 0;
    each (value, settings->allowed_wholly) {
        host_rules hosts = {0};
        if (rules_add(settings->arena, &hosts, *value, err) < 0)
            return -1;
        if (has_rule_for(&interception->rules, &hosts))
            return fail(err, EINVAL,
                        "--allow-host %s allows every request to a host that --allow-http, "
                        "--allow-push or :ro limits (drop it, or write %s:ro)",
                        *value, *value);
    }
    return 0;
}
