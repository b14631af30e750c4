/* Makes a plan, step by step. */
#include "caller/filter/filter.h"
#include "caller/plan/steps.h"
#include "common/base/path.h"
#include "common/base/random.h"
#include "common/plan/environment.h"
#include "tiers/traits.h"

#include <sched.h>

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define DEFAULT_HOME "/home/sandbox"

static void add_tmpfs(struct planner *planner, struct tmpfs tmpfs, const char *option)
{
    /* Past the memory limit a size changes nothing, except that it bounds the fallback's lag. */
    uint64_t size = tmpfs.size ? tmpfs.size : 2 * planner->settings->limits.memory;
    add_mount(planner,
              (struct mount){.kind = MOUNT_TMPFS,
                             .flags = MOUNT_IS_FOLDER | (tmpfs.read_only ? 0 : MOUNT_WRITABLE) |
                                      (tmpfs.executable ? 0 : MOUNT_NOEXEC),
                             .target = tmpfs.target,
                             .size = size,
                             .inodes = tmpfs.inodes || !size ? tmpfs.inodes
                                                             : larger(size / (2 * KIB), 1024),
                             .mode = tmpfs.mode,
                             .option = option});
}

static void plan_devices(struct planner *planner)
{
    static const char *const devices[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                          "/dev/random", "/dev/urandom", "/dev/tty"};
    static const char *const links[][2] = {{"/dev/fd", "/proc/self/fd"},
                                           {"/dev/stdin", "/proc/self/fd/0"},
                                           {"/dev/stdout", "/proc/self/fd/1"},
                                           {"/dev/stderr", "/proc/self/fd/2"},
                                           {"/dev/ptmx", "pts/ptmx"}};
    add_mount(planner,
              (struct mount){.kind = MOUNT_PROC, .flags = MOUNT_IS_FOLDER, .target = "/proc"});
    add_mount(
        planner,
        (struct mount){.kind = MOUNT_TERMINALS, .flags = MOUNT_IS_FOLDER, .target = "/dev/pts"});
    for (size_t i = 0; i < COUNT(devices); i++)
        add_mount(planner, (struct mount){.kind = MOUNT_BIND,
                                          .flags = MOUNT_DEVICE | MOUNT_NOEXEC,
                                          .source = devices[i],
                                          .target = devices[i]});
    for (size_t i = 0; i < COUNT(links); i++)
        add_mount(planner,
                  (struct mount){.kind = MOUNT_LINK, .target = links[i][0], .text = links[i][1]});
    add_mount(planner, (struct mount){.kind = MOUNT_FILE, .target = EMPTY_FILE, .text = ""});
    add_tmpfs(planner, (struct tmpfs){.target = "/dev/shm", .size = 64 * MIB, .mode = 01777}, NULL);
}

/* Toolchains hold absolute paths, and look in $HOME: with them it keeps the caller's spelling. */
static int plan_home(struct planner *planner)
{
    const char *home = planner->resolved->caller_home, *lasting = planner->settings->home;
    struct plan *plan = planner->plan;
    bool same = planner->resolved->recipes.count && home && home[1] && !path_within(home, "/usr");
    const struct mount *around = same ? plan_mount_at(plan, home) : NULL;
    plan->home = same && !(around && around->kind == MOUNT_BIND) ? home : DEFAULT_HOME;
    const struct mount *given = plan_mount_at(plan, plan->home);
    if (given && given->kind == MOUNT_BIND && !equal(given->target, plan->home))
        plan->home = "/sandbox-home";
    else if (given && equal(given->target, plan->home) && !lasting)
        return 0;
    if (!lasting) {
        add_tmpfs(planner, (struct tmpfs){.target = plan->home, .mode = 0700, .executable = true},
                  NULL);
        return 0;
    }
    const char *real = path_real_so_far(planner->arena, lasting);
    if (check_stays_inside(planner, lasting, real, "--home") < 0)
        return -1;
    return add_callers_mount(planner, real, plan->home, MOUNT_WRITABLE | MOUNT_OURS, "--home");
}

/* A VM brings its own root. The host's is then the monitor's. */
static int plan_root(struct planner *planner)
{
    const struct resolved_policy *resolved = planner->resolved;
    const char *start = resolved->image.workdir;
    if (plan_add_root(planner->arena, planner->plan, resolved->vm.folder ? NULL : resolved->root,
                      planner->err) < 0)
        return -1;
    if (start && start[1] && !resolved->vm.folder && !plan_mount_at(planner->plan, start))
        add_mount(planner,
                  (struct mount){.kind = MOUNT_FOLDER, .flags = MOUNT_IS_FOLDER, .target = start});
    return 0;
}

static int plan_mounts(struct planner *planner)
{
    plan_devices(planner);
    each (tmpfs, planner->settings->tmpfs)
        add_tmpfs(planner, *tmpfs, "--tmpfs");
    if (plan_user_mounts(planner) < 0 || plan_home(planner) < 0 || plan_toolchains(planner) < 0)
        return -1;
    plan_generated_files(planner);
    if (plan_root(planner) < 0)
        return -1;
    if (planner->arena->failed)
        return fail_memory(planner->err);
    plan_sort_mounts(planner->plan);
    if (plan_masks(planner) < 0)
        return -1;
    return planner->plan->shares_host ? plan_without_mounts(planner) : 0;
}

static void add_filter_part(struct planner *planner, bool wanted, const char *name)
{
    program part = wanted ? filter_builtin(name) : (program){0};
    program_chain(planner->arena, &planner->plan->filter, &part);
}

static int plan_filter(struct planner *planner)
{
    const struct settings *settings = planner->settings;
    struct plan *plan = planner->plan;
    bool strict = equal(settings->seccomp, "strict"), writes_host = false;
    /* gVisor reports only connections, so there a command must get as far as trying one. */
    bool gvisor = tier_traits[plan->tier].kernel == KERNEL_GVISOR;
    bool tcp =
        settings->allowed.count || settings->published.count || settings->host_network || gvisor;
    each (mount, plan->mounts)
        writes_host |= mount->kind == MOUNT_BIND && (mount->flags & MOUNT_WRITABLE);

    program_chain(planner->arena, &plan->filter, &planner->resolved->profile);
    add_filter_part(planner, plan->shares_host || (strict && !tcp), "pairs-only");
    add_filter_part(planner, strict && tcp, "tcp-only");
    add_filter_part(planner, plan->shares_host, "shared-host");
    add_filter_part(planner, writes_host, "no-setuid");
    add_filter_part(planner, plan->identity.uid == 0, "quiet-chown");
    add_filter_part(planner, !plan->host_network && !plan->shares_host && !gvisor, "watch");
    plan->own_filter = !strict && !equal(settings->seccomp, "default");
    /* Attaching is a sixth of a short command's time. Init can work under the default filter. */
    plan->shared_filter = (plan->sealed_early || plan->lasting) &&
                          equal(settings->seccomp, "default") && !plan->published.count &&
                          !plan->shares_host;
    if (plan->filter.count > BPF_MAXINSNS)
        return fail(planner->err, E2BIG, "%s is too long for the kernel (use fewer argument rules)",
                    settings->seccomp);
    return 0;
}

static void plan_environment(struct planner *planner)
{
    struct arena *arena = planner->arena;
    const struct resolved_policy *resolved = planner->resolved;
    strings *environment = &planner->plan->environment;
    const char *terminal = getenv("TERM");
    environment_set(arena, environment, "PATH=" DEFAULT_PATH);
    environment_set(arena, environment, arena_printf(arena, "HOME=%s", planner->plan->home));
    environment_set(arena, environment, arena_printf(arena, "USER=%s", resolved->user_name));
    environment_set(arena, environment, "LANG=C.UTF-8");
    environment_set(arena, environment,
                    arena_printf(arena, "TERM=%s", terminal ? terminal : "dumb"));
    each (variable, resolved->image.environment)
        environment_add(arena, environment, *variable);
    environment_drop_repeats(arena, environment);
    for (size_t i = planner->tool_path.count; i-- > 0;)
        environment_set(arena, environment,
                        arena_printf(arena, "PATH=%s:%s", planner->tool_path.items[i],
                                     environment_get(environment, "PATH")));
    each (variable, planner->tool_variables)
        environment_add(arena, environment, *variable);
    each (variable, resolved->variables)
        environment_add(arena, environment, *variable);
    environment_drop_repeats(arena, environment);
}

static void plan_workdir(struct planner *planner)
{
    struct plan *plan = planner->plan;
    const char *start = plan->workspace ? plan->workspace : planner->resolved->image.workdir;
    if (!start)
        start = planner->settings->image ? "/" : plan->home;
    const char *asked = planner->settings->workdir;
    plan->workdir = asked ? path_clean(planner->arena, start, asked) : start;
}

/* Runtimes start threads for each CPU that they see, and threads count against the limit. */
static unsigned visible_cpus(const struct limits *limits)
{
    uint64_t count = limits->cpus ? (limits->cpus + ONE_CPU - 1) / ONE_CPU : CPU_SETSIZE;
    if (limits->pids)
        count = smaller(count, larger(limits->pids / 8, limits->cpus ? count : 1));
    return count < CPU_SETSIZE ? (unsigned)count : 0;
}

static void list_shortfalls(struct planner *planner)
{
    struct plan *plan = planner->plan;
    const struct limits *limits = &plan->limits;
    if (planner->resolved->vm.folder)
        return;
    if (plan->placement.obstacle && (limits->memory || limits->cpus || limits->pids))
        strings_add(planner->arena, &plan->degraded,
                    arena_printf(planner->arena, "limits: approximate, because %s",
                                 plan->placement.obstacle));
    if (plan->placement.lacks_cpu && limits->cpus)
        strings_add(planner->arena, &plan->degraded,
                    "cpu: --cpus is not enforced, because the cpu controller is not delegated");
    tier_shortfalls(planner->arena, plan);
}

int plan_make(struct arena *arena, const struct resolved_policy *resolved, enum sandbox_use use,
              struct plan *plan, sbx_error **err)
{
    const struct settings *settings = &resolved->settings;
    struct planner planner = {
        .arena = arena, .resolved = resolved, .settings = settings, .plan = plan, .err = err};
    *plan = (struct plan){
        .tier = settings->tier,
        .shares_host = tier_traits[settings->tier].shares_host,
        .lasting = use == USE_AS_SESSION,
        .sealed_early = use == USE_AS_SPARE,
        .old_mount_api = resolved->old_mount_api,
        .stop_on_violation = settings->stop_on_violation,
        .identity = resolved->identity,
        .limits = settings->limits,
        .placement = resolved->placement,
        .ulimits = {settings->ulimits.items, settings->ulimits.count},
        .visible_cpus = visible_cpus(&settings->limits),
        .landlock_abi = resolved->landlock_abi,
        .hostname = settings->hostname ? settings->hostname : "sandbox",
        .host_network = settings->host_network,
        .allowed = settings->allowed,
        .published = {settings->published.items, settings->published.count},
    };
    sticky_error_reset();
    if (plan_mounts(&planner) < 0 || plan_filter(&planner) < 0)
        return arena->failed ? fail_memory(err) : -1;
    plan_environment(&planner);
    plan_workdir(&planner);
    list_shortfalls(&planner);
    if (arena->failed)
        return fail_memory(err);
    if (sticky_error_check("look at the files to show and to hide", err) < 0)
        return -1;
    return plan_searched(&planner);
}
