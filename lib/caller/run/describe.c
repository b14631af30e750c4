/* A policy in words, for a model or a person. */
#include "caller/run/pool.h"
#include "common/base/clock.h"
#include "common/base/path.h"
#include "common/base/units.h"
#include "common/host/landlock.h"

unsigned sbx_pool_traits(const sbx_pool *pool)
{
    const struct plan *plan = &pool->sample;
    unsigned traits = pool->resolved.changes ? SBX_KEEPS_CHANGES : 0;
    if (plan->host_network || plan->allowed.count)
        traits |= SBX_REACHES_NETWORK;
    if (!tier_table[plan->tier]->has_mounts && plan->landlock_abi < LANDLOCK_SCOPES)
        traits |= SBX_REACHES_CALLER;
    each (mount, plan->mounts)
        if (mount->kind == MOUNT_BIND && (mount->flags & MOUNT_CALLERS) &&
            (mount->flags & (MOUNT_WRITABLE | MOUNT_SOCKET)))
            traits |= SBX_WRITES_HOST;
    return traits;
}

bool sbx_pool_shows(const sbx_pool *pool, const char *path)
{
    cleanup_arena struct arena arena = {0};
    const char *real = path_real(&arena, path);
    strings aliases = {0};
    if (real)
        plan_aliases(&arena, &pool->sample, real, 0, &aliases);
    return aliases.count || arena.failed;
}

static void add_list(struct buf *text, const char *opening, const strings *items,
                     const char *closing)
{
    each (item, *items)
        buf_printf(text, "%s%s", item == items->items ? opening : ", ", *item);
    if (items->count)
        buf_puts(text, closing);
}

static void describe_files(struct buf *text, struct arena *arena, const sbx_pool *pool, bool full)
{
    static const char *const modes[] = {[WORKSPACE_RW] = "is writable, and changes are real",
                                        [WORKSPACE_RO] = "is read-only",
                                        [WORKSPACE_COW] =
                                            "is copy-on-write: changes last, but reach the real "
                                            "files only when the operator applies them"};
    const struct plan *plan = &pool->sample;
    const struct settings *settings = &pool->resolved.settings;
    strings writable = {0}, readable = {0}, temporary = {0}, toolchains = {0};
    if (plan->workspace)
        buf_printf(text, "The workspace %s (the working directory) %s. ", plan->workspace,
                   modes[settings->workspace_mode]);
    each (mount, plan->mounts) {
        if (mount->origin == ORIGIN_VOLUME || mount->origin == ORIGIN_HOME)
            strings_add(arena, mount->flags & MOUNT_WRITABLE ? &writable : &readable,
                        mount->target);
        else if (mount->kind == MOUNT_TMPFS && (mount->flags & MOUNT_WRITABLE))
            strings_add(arena, &temporary,
                        arena_printf(arena, "%s (%s%s)", mount->target,
                                     equal(mount->target, plan->home) ? "$HOME"
                                     : mount->size ? format_size(arena, mount->size)
                                                   : "in memory",
                                     mount->flags & MOUNT_NOEXEC ? ", noexec" : ""));
    }
    each (recipe, pool->resolved.recipes)
        strings_add(arena, &toolchains, recipe->names.items[0]);
    add_list(text, "Writable and kept: ", &writable, ". ");
    add_list(text, "Read-only: ", &readable, ". ");
    if (full) {
        add_list(text, "Writable and thrown away: ", &temporary, ". ");
        add_list(text, "Toolchains: ", &toolchains, ". ");
        add_list(text, "Hidden: ", &settings->hide, ". ");
        if (settings->workspace_mode == WORKSPACE_RW && tier_table[plan->tier]->has_mounts)
            buf_puts(text,
                     "Git's hooks and config, and editor and agent settings, are read-only. ");
    }
    buf_printf(text, "%s read-only; no other host files are %s. ",
               pool->resolved.root ? "The root is a separate image, and" : "System programs are",
               !tier_table[plan->tier]->has_mounts ? "readable" : "visible");
}

static void describe_network(struct buf *text, struct arena *arena, const struct settings *settings)
{
    strings ports = {0};
    if (settings->host_network)
        buf_puts(text, "The host's whole network is reachable. ");
    else if (!settings->allowed.count)
        buf_puts(text, "No network. ");
    add_list(text, "Network: only TCP to ", &settings->allowed_as_typed, ". ");
    each (port, settings->published)
        strings_add(arena, &ports,
                    arena_printf(arena, "%u (the host's %u)", port->port, port->host.port));
    add_list(text, "Ports that the user can open: ", &ports, ". ");
}

static void describe_limits(struct buf *text, struct arena *arena, const struct settings *settings)
{
    strings limits = {0};
    if (settings->limits.memory)
        strings_add(arena, &limits,
                    arena_printf(arena, "%s MiB of memory",
                                 format_scaled(arena, settings->limits.memory / MIB, 1)));
    if (settings->limits.cpus)
        strings_add(
            arena, &limits,
            arena_printf(arena, "%s CPU", format_scaled(arena, settings->limits.cpus, ONE_CPU)));
    if (settings->limits.pids)
        strings_add(
            arena, &limits,
            arena_printf(arena, "%s processes", format_scaled(arena, settings->limits.pids, 1)));
    if (settings->cpu_time)
        strings_add(arena, &limits,
                    arena_printf(arena, "%s s of CPU time",
                                 format_scaled(arena, settings->cpu_time, SECOND)));
    if (settings->timeout)
        strings_add(
            arena, &limits,
            arena_printf(arena, "%s s a command", format_scaled(arena, settings->timeout, SECOND)));
    add_list(text, "Limits: ", &limits, ". ");
}

/* A --hide that matches nothing is the operator's slip, and says nothing of the host. */
static void describe_shortfalls(struct buf *text, struct arena *arena, const struct plan *plan)
{
    strings shortfalls = {0};
    each (shortfall, plan->degraded)
        if (!after(*shortfall, "hide: "))
            *vec_push(arena, &shortfalls) = *shortfall;
    add_list(text, "Weaker on this host: ", &shortfalls, ". ");
}

char *sbx_pool_describe(const sbx_pool *pool, bool full)
{
    cleanup_arena struct arena arena = {0};
    const struct settings *settings = &pool->resolved.settings;
    struct buf text = {0};
    describe_files(&text, &arena, pool, full);
    describe_network(&text, &arena, settings);
    describe_limits(&text, &arena, settings);
    if (full) {
        buf_printf(&text, "Tier: %s, with the %s syscall filter; a blocked call %s. ",
                   tier_table[settings->tier]->name,
                   *settings->seccomp == '/' ? "operator's" : settings->seccomp,
                   settings->stop_on_violation ? "ends the sandbox" : "fails and is reported");
        describe_shortfalls(&text, &arena, &pool->sample);
    }
    buf_truncate(&text, text.length - (text.length > 0));
    text.failed |= arena.failed;
    return buf_take(&text);
}
