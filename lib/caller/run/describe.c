/* Says what a pool's policy allows: as flags for a program, and in words for a model or a person.
 */
#include "caller/run/pool.h"
#include "common/base/clock.h"
#include "common/base/path.h"
#include "common/base/units.h"
#include "common/host/landlock.h"

/* Through a socket, a command can have a server of the host write for it. */
static bool lets_commands_write(const struct mount *mount)
{
    if (mount->kind != MOUNT_BIND || !(mount->flags & MOUNT_CALLERS))
        return false;
    return mount->flags & (MOUNT_WRITABLE | MOUNT_SOCKET);
}

unsigned sbx_pool_traits(const sbx_pool *pool)
{
    const struct plan *plan = pool_sample(pool);
    unsigned traits = 0;
    if (pool->resolved.changes)
        traits |= SBX_KEEPS_CHANGES;
    if (plan->host_network || plan_has_hosts(plan))
        traits |= SBX_REACHES_NETWORK;
    if (!resolved_tier(&pool->resolved)->has_mounts && plan->landlock_abi < LANDLOCK_SCOPES)
        traits |= SBX_REACHES_CALLER;
    each (mount, plan->mounts)
        if (lets_commands_write(mount))
            traits |= SBX_WRITES_HOST;
    return traits;
}

bool sbx_pool_shows(const sbx_pool *pool, const char *path)
{
    cleanup_arena struct arena arena = {0};
    const char *real = path_real(&arena, path);
    strings aliases = {0};
    if (real)
        plan_aliases(&arena, pool_sample(pool), real, 0, &aliases);
    return aliases.count || arena.failed;
}

/* Appends the items with commas between them, as a sentence. An empty list adds nothing. */
static void add_list(struct buf *text, const char *opening, const strings *items)
{
    const char *separator = opening;
    each (item, *items) {
        buf_printf(text, "%s%s", separator, *item);
        separator = ", ";
    }
    if (items->count)
        buf_puts(text, ". ");
}

static void describe_workspace(struct buf *text, const sbx_pool *pool)
{
    static const char *const modes[] = {
        [WORKSPACE_RW] = "is writable, and changes are real",
        [WORKSPACE_RO] = "is read-only",
        [WORKSPACE_COW] = "is copy-on-write: changes last, but reach the real files only when the "
                          "operator applies them",
    };
    if (pool_sample(pool)->workspace)
        buf_printf(text, "The workspace %s (the working directory) %s. ",
                   pool_sample(pool)->workspace, modes[pool->resolved.settings.workspace_mode]);
}

static bool is_volume_or_home(const struct mount *mount)
{
    return mount->origin == ORIGIN_VOLUME || mount->origin == ORIGIN_HOME;
}

static void describe_volumes(struct buf *text, struct arena *arena, const struct plan *plan)
{
    strings writable = {0};
    strings read_only = {0};
    each (mount, plan->mounts) {
        if (!is_volume_or_home(mount))
            continue;
        if (mount->flags & MOUNT_WRITABLE)
            strings_add(arena, &writable, mount->target);
        else
            strings_add(arena, &read_only, mount->target);
    }
    add_list(text, "Writable and kept: ", &writable);
    add_list(text, "Read-only: ", &read_only);
}

static const char *name_memory_folder(struct arena *arena, const struct plan *plan,
                                      const struct mount *mount)
{
    const char *detail = "in memory";
    if (equal(mount->target, plan->home))
        detail = "$HOME";
    else if (mount->size)
        detail = format_size(arena, mount->size);
    const char *noexec = mount->flags & MOUNT_NOEXEC ? ", noexec" : "";
    return arena_printf(arena, "%s (%s%s)", mount->target, detail, noexec);
}

static void describe_memory_folders(struct buf *text, struct arena *arena, const struct plan *plan)
{
    strings folders = {0};
    each (mount, plan->mounts) {
        if (is_volume_or_home(mount) || equal(mount->target, STAND_INS_FOLDER))
            continue;
        if (mount->kind == MOUNT_TMPFS && (mount->flags & MOUNT_WRITABLE))
            strings_add(arena, &folders, name_memory_folder(arena, plan, mount));
    }
    add_list(text, "Writable and thrown away: ", &folders);
}

static void describe_toolchains(struct buf *text, struct arena *arena, const sbx_pool *pool)
{
    strings names = {0};
    each (recipe, pool_newest(pool)->recipes)
        strings_add(arena, &names, recipe->names.items[0]);
    add_list(text, "Toolchains: ", &names);
}

static void describe_protection(struct buf *text, const sbx_pool *pool)
{
    const struct settings *settings = &pool_newest(pool)->settings;
    add_list(text, "Hidden: ", &settings->hide);
    if (settings->workspace_mode != WORKSPACE_RW)
        return;
    if (resolved_has_stand_ins(&pool->resolved))
        buf_puts(text, "Changes to git's hooks and config, and to editor and agent settings, last "
                       "but may wait for the operator. ");
    else if (resolved_tier(&pool->resolved)->has_mounts)
        buf_puts(text, "Git's hooks and config, and editor and agent settings, are read-only. ");
}

static void describe_root(struct buf *text, const sbx_pool *pool)
{
    if (pool->resolved.settings.writable_root)
        buf_puts(text, "The root is a separate image, in which packages can be installed; ");
    else if (pool->resolved.root)
        buf_puts(text, "The root is a separate image, and read-only; ");
    else
        buf_puts(text, "System programs are read-only; ");
    if (resolved_tier(&pool->resolved)->has_mounts)
        buf_puts(text, "no other host files are visible. ");
    else
        buf_puts(text, "no other host files are readable. ");
}

static void describe_network(struct buf *text, struct arena *arena, const struct settings *settings)
{
    strings ports = {0};
    if (settings->host_network)
        buf_puts(text, "The host's whole network is reachable. ");
    else if (!settings->allowed.count && !settings->asks)
        buf_puts(text, "No network. ");
    add_list(text, "Network: only TCP to ", &settings->allowed_as_typed);
    if (settings->asks)
        buf_puts(text,
                 "A connection to a host that is not yet allowed waits for the user's answer. ");
    each (port, settings->published)
        strings_add(arena, &ports,
                    arena_printf(arena, "%u (the host's %u)", port->port, port->host.port));
    add_list(text, "Ports that the user can open: ", &ports);
}

/* Adds `value` / `scale` with its unit. A value of 0 is no limit. */
static void add_limit(struct arena *arena, strings *limits, uint64_t value, uint64_t scale,
                      const char *unit)
{
    if (value)
        strings_add(arena, limits,
                    arena_printf(arena, "%s %s", format_scaled(arena, value, scale), unit));
}

static void describe_limits(struct buf *text, struct arena *arena, const struct settings *settings)
{
    strings limits = {0};
    if (settings->limits.memory)
        strings_add(arena, &limits,
                    arena_printf(arena, "%s MiB of memory",
                                 format_scaled(arena, settings->limits.memory / MIB, 1)));
    if (settings->disk_limit != DISK_LIMIT_AUTOMATIC)
        add_limit(arena, &limits, settings->disk_limit / MIB, 1, "MiB of changes");
    add_limit(arena, &limits, settings->limits.cpus, ONE_CPU, "CPU");
    add_limit(arena, &limits, settings->limits.pids, 1, "processes");
    add_limit(arena, &limits, settings->cpu_time, SECOND, "s of CPU time");
    add_limit(arena, &limits, settings->timeout, SECOND, "s a command");
    add_list(text, "Limits: ", &limits);
}

static void describe_tier(struct buf *text, const struct settings *settings)
{
    const char *filter = settings->seccomp;
    if (*filter == '/')
        filter = "operator's";
    const char *effect = settings->stop_on_violation ? "ends the sandbox" : "fails and is reported";
    buf_printf(text, "Tier: %s, with the %s syscall filter; a blocked call %s. ",
               tier_table[settings->tier]->name, filter, effect);
}

/* A --hide that matches nothing is the operator's slip, and says nothing of the host. */
static void describe_shortfalls(struct buf *text, struct arena *arena, const struct plan *plan)
{
    strings shortfalls = {0};
    each (shortfall, plan->degraded)
        if (!after(*shortfall, "hide: "))
            *vec_push(arena, &shortfalls) = *shortfall;
    add_list(text, "Weaker on this host: ", &shortfalls);
}

char *sbx_pool_describe(const sbx_pool *pool, bool full)
{
    cleanup_arena struct arena arena = {0};
    const struct settings *settings = &pool_newest(pool)->settings;
    struct buf text = {0};
    describe_workspace(&text, pool);
    describe_volumes(&text, &arena, pool_sample(pool));
    if (full) {
        describe_memory_folders(&text, &arena, pool_sample(pool));
        describe_toolchains(&text, &arena, pool);
        describe_protection(&text, pool);
    }
    describe_root(&text, pool);
    describe_network(&text, &arena, settings);
    describe_limits(&text, &arena, settings);
    if (full) {
        describe_tier(&text, settings);
        describe_shortfalls(&text, &arena, pool_sample(pool));
    }
    /* Each sentence ends with a space, which the last does not need. */
    if (text.length)
        buf_truncate(&text, text.length - 1);
    if (arena.failed)
        text.failed = true;
    return buf_take(&text);
}
