/* Widens a live sandbox or server. A grant is checked and logged before any of it takes effect. */
#include "caller/live/live.h"
#include "caller/run/named_volumes.h"

static const char *const grantable[] = {
    "allow-host", "allow-http", "allow-push", "volume", "tmpfs",   "toolchain", "device",
    "memory",     "cpus",       "pids-limit", "ulimit", "timeout", "cpu-time",  NULL};

struct grant {
    sbx_live *live;
    struct arena arena;
    sbx_policy *policy; /* With the options added. */
    entry_list entries; /* Those options. */
    json_object *as_json;
    struct widened_policy *widened;
    host_rules hosts; /* Those that running sandboxes can take. */
};

static void grant_free(struct grant *grant)
{
    sbx_policy_free(grant->policy);
    json_release(&grant->as_json);
    if (grant->widened)
        widened_policy_free(grant->widened);
    added_pools_end_grant(grant->live);
    arena_free(&grant->arena);
}

/* The relay gets its rules on requests only when it starts. */
static bool is_whole_host(const struct policy_entry *entry)
{
    return equal(entry->option->name, "allow-host") && !ends_with(entry->value, ":ro");
}

static void put_entry(json_object *granted, const struct policy_entry *entry)
{
    const char *name = entry->option->name;
    if (!(entry->option->traits & OPTION_REPEATS)) {
        json_put(granted, name, json_new_text(entry->value));
        return;
    }
    json_object *list = json_member(granted, name);
    if (!list)
        list = json_put(granted, name, json_object_new_array());
    json_put(list, NULL, json_new_text(entry->value));
}

static int add_option(struct grant *grant, const char *name, const char *value, sbx_error **err)
{
    if (index_of(grantable, name) < 0)
        return fail(err, ENOTSUP,
                    "--%s cannot be given to a live sandbox (allow takes hosts, mounts and limits)",
                    name);
    if (sbx_policy_set(grant->policy, name, value, err) < 0)
        return -1;
    const entry_list *all = &grant->policy->entries;
    const struct policy_entry *entry = &all->items[all->count - 1];
    *vec_push(&grant->arena, &grant->entries) = *entry;
    put_entry(grant->as_json, entry);
    if (is_whole_host(entry))
        return rules_add(&grant->arena, &grant->hosts, entry->value, err);
    return 0;
}

static int add_options(struct grant *grant, const strings *words, sbx_error **err)
{
    grant->policy = policy_copy(grant->live->policy, err);
    if (!grant->policy)
        return -1;
    grant->as_json = json_object_new_object();
    if (!grant->as_json)
        return fail_memory(err);
    if (words->count < 2)
        return fail(err, EINVAL,
                    "there is nothing to allow (give an option, such as --allow-host)");
    sticky_error_reset();
    for (size_t i = 0; i + 1 < words->count; i += 2)
        if (add_option(grant, words->items[i], words->items[i + 1], err) < 0)
            return -1;
    if (grant->arena.failed)
        return fail_memory(err);
    return sticky_error_check("read the options", err);
}

/* Whether none of the options bears on what has been found on the host, or is the tier's to refuse.
 */
static bool changes_only_numbers_and_hosts(const struct grant *grant)
{
    const struct tier *tier = resolved_tier(&grant->live->pool->resolved);
    each (entry, grant->entries) {
        const char *name = entry->option->name;
        bool is_number = index_of(WORDS("memory", "pids-limit", "timeout", "cpu-time"), name) >= 0;
        if (!is_number && !is_whole_host(entry))
            return false;
        if (tier->lacks && index_of(tier->lacks, name) >= 0)
            return false;
    }
    return true;
}

/* The usual grant answers a question, so it must be quick, and must not fail for a file that is
 * gone. */
static void borrow_resolved(struct widened_policy *widened, const struct resolved_policy *older,
                            const struct settings *wanted)
{
    struct settings *settings = &widened->resolved.settings;
    widened->borrows = true;
    widened->resolved = *older;
    settings->arena = &widened->arena;
    settings->limits = wanted->limits;
    settings->timeout = wanted->timeout;
    settings->cpu_time = wanted->cpu_time;
    settings->allowed = wanted->allowed;
    settings->allowed_as_typed = wanted->allowed_as_typed;
    settings->allowed_wholly = wanted->allowed_wholly;
}

static int resolve_anew(struct widened_policy *widened, const sbx_policy *policy,
                        const struct resolved_policy *older, const struct settings *wanted,
                        sbx_error **err)
{
    struct resolved_policy *resolved = &widened->resolved;
    resolved->settings = *wanted;
    resolved->placement = older->placement;
    resolved->readiness = older->readiness;
    resolved->keeps_caches = older->keeps_caches;
    /* Without this, a folder that sbx has named itself would get another name. */
    resolved->settings.changes = older->changes;
    /* Their files may be gone by now, or have been pipes. */
    resolved->has_variables = true;
    resolved->variables = older->variables;
    resolved->settings.interception.secrets = older->settings.interception.secrets;
    if (resolved_make(policy, resolved, err) < 0)
        return -1;
    return named_volumes_make(resolved, err);
}

/* The new policy goes through every check that it would have met at the start. */
static int resolve_for(const struct grant *grant, const sbx_pool *pool, const sbx_policy *policy,
                       struct widened_policy **out, sbx_error **err)
{
    struct settings wanted;
    struct widened_policy *widened = calloc(1, sizeof *widened);
    *out = widened;
    if (!widened)
        return fail_memory(err);
    if (policy_resolve(policy, &widened->arena, &wanted, err) < 0)
        return -1;
    if (wanted.allowed.count && pool_check_proxy(pool, err) < 0)
        return -1;
    if (changes_only_numbers_and_hosts(grant))
        borrow_resolved(widened, pool_newest(pool), &wanted);
    else if (resolve_anew(widened, policy, pool_newest(pool), &wanted, err) < 0)
        return -1;
    return plan_make(&widened->arena, &widened->resolved, USE_AT_ONCE, &widened->sample, err);
}

static int resolve_for_added(const struct grant *grant, struct added_pool *added, sbx_error **err)
{
    sbx_policy *policy = added_pool_policy(grant->policy, added, err);
    if (!policy)
        return -1;
    int result = resolve_for(grant, added->pool, policy, &added->widened, err);
    sticky_error_reset();
    added->audited_policy = policy_as_json(policy, false);
    sbx_policy_free(policy);
    if (result < 0)
        return -1;
    return sticky_error_check("make a record", err);
}

static int resolve(struct grant *grant, sbx_error **err)
{
    if (resolve_for(grant, grant->live->pool, grant->policy, &grant->widened, err) < 0)
        return -1;
    for (struct added_pool *added = grant->live->added_pools; added; added = added->next)
        if (resolve_for_added(grant, added, err) < 0)
            return -1;
    return 0;
}

/* How many of the open sessions cannot take this option. */
static size_t sessions_left_out(const struct grant *grant, const struct policy_entry *entry)
{
    const char *name = entry->option->name;
    struct link_counts counts =
        links_count(grant->live->pool->links, &grant->widened->resolved.settings.limits);
    if (is_whole_host(entry))
        return counts.without_hosts;
    if (equal(name, "memory"))
        return counts.without_memory;
    if (equal(name, "pids-limit"))
        return counts.without_pids;
    /* Each command brings these two with it. */
    if (equal(name, "timeout") || equal(name, "cpu-time"))
        return 0;
    return counts.sessions;
}

/* The first option that the one sandbox of `live` cannot take, or NULL. */
static const struct policy_entry *first_not_taken(const struct grant *grant)
{
    if (grant->live->pool->links->is_server)
        return NULL;
    each (entry, grant->entries)
        if (sessions_left_out(grant, entry))
            return entry;
    return NULL;
}

static void tell_effect(const struct grant *grant, const struct policy_entry *entry,
                        struct buf *said)
{
    size_t left_out = sessions_left_out(grant, entry);
    buf_printf(said, "Allowed --%s %s in %s", entry->option->name, entry->value, grant->live->name);
    if (!is_whole_host(entry))
        buf_puts(said, ", from the next command on");
    buf_puts(said, ".\n");
    if (left_out)
        buf_printf(said,
                   "%zu open session%s cannot take that, and will go on without it. A new session "
                   "has it.\n",
                   left_out, plural(left_out));
}

/* Only a server's sessions are made ready for a first host. */
static bool leaves_out_running_commands(const struct grant *grant)
{
    const sbx_pool *pool = grant->live->pool;
    if (!grant->hosts.count || !pool->links->is_server)
        return false;
    return !pool_sample(pool)->takes_hosts;
}

static int write_log(struct grant *grant, const char *by, sbx_error **err)
{
    sbx_live *live = grant->live;
    sticky_error_reset();
    cleanup_json json_object *line = audit_grant_as_json(live->name, grant->as_json, by);
    if (records_write_grant(&live->pool->records, line, grant->policy, err) < 0)
        return fail_context(err, "nothing was allowed");
    return 0;
}

static int put_in_force(struct grant *grant, const char *by, struct buf *said, sbx_error **err)
{
    sbx_live *live = grant->live;
    sbx_pool *pool = live->pool;
    if (write_log(grant, by, err) < 0)
        return -1;
    each (entry, grant->entries)
        tell_effect(grant, entry, said);
    if (leaves_out_running_commands(grant))
        buf_puts(said,
                 "A command or job that already runs outside a session keeps the old hosts.\n");

    grant->widened->older = pool->widened;
    pool->widened = grant->widened;
    grant->widened = NULL;
    added_pools_take_grant(live);
    sbx_policy *older = live->policy;
    live->policy = grant->policy;
    grant->policy = older;
    if (links_grant(pool->links, &grant->hosts, &pool_newest(pool)->settings.limits) < 0)
        return fail_errno(err, "cannot pass the grant to the running sandboxes of %s", live->name);
    questions_take_grant(live);
    return 0;
}

static int refuse(const struct grant *grant, const struct policy_entry *entry, const char *saved_in,
                  sbx_error **err)
{
    error_set(err, ENOTSUP, "the running sandbox %s cannot take --%s %s, so it is unchanged",
              grant->live->name, entry->option->name, entry->value);
    if (saved_in)
        return fail_advice(err, "it is saved in %s, for the next start", saved_in);
    return fail_advice(err, "run sbx-ctl stop %s, and start it again with that option",
                       grant->live->name);
}

int grant(sbx_live *live, const strings *words, bool saves, const char *by, struct buf *said,
          sbx_error **err)
{
    __attribute__((cleanup(grant_free))) struct grant grant = {.live = live};
    const char *file = NULL;
    if (saves)
        file = arena_copy(&grant.arena, sbx_policy_get(live->policy, "policy"));
    if (saves && !file)
        return fail(
            err, ENOENT,
            "%s has no policy file to save in (start it with --policy FILE, or drop --save)",
            live->name);
    if (add_options(&grant, words, err) < 0)
        return -1;
    if (check_no_lower_limit(live, grant.policy, err) < 0)
        return -1;
    if (resolve(&grant, err) < 0)
        return -1;
    if (file && save_grant(file, grant.as_json, err) < 0)
        return fail_context(err, "nothing was allowed");
    const struct policy_entry *not_taken = first_not_taken(&grant);
    if (not_taken)
        return refuse(&grant, not_taken, file, err);
    if (put_in_force(&grant, by, said, err) < 0)
        return -1;
    if (file)
        buf_printf(said, "Saved in %s.\n", file);
    return 0;
}
