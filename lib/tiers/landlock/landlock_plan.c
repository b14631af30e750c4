/*
 * The landlock tier, for the caller. It serves hosts that deny user namespaces. With no mount
 * namespace every path is the host's own, so the plan's mounts are recast as rights on those paths.
 */
#include "caller/plan/host_paths.h"
#include "caller/plan/steps.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/random.h"
#include "common/host/landlock.h"

static int check(const struct resolved_policy *resolved, sbx_error **err)
{
    if (resolved->settings.workspace_mode == WORKSPACE_COW)
        return fail(err, ENOTSUP,
                    "--runtime landlock cannot honour --workspace DIR:cow (use ro or rw, or "
                    "--runtime native)");
    if (resolved->landlock_abi < LANDLOCK_USABLE)
        return fail(err, ENOTSUP,
                    "--runtime landlock needs Landlock ABI 2 (Linux 5.19, with landlock in "
                    "the lsm= list)");
    return 0;
}

static int check_nothing_to_hide(struct planner *planner)
{
    bool shows_all = equal(planner->resolved->workspace, "/");
    each (pattern, planner->plan->hidden) {
        strings found = {0};
        if (!shows_all && find_on_host(planner, *pattern, &found) < 0)
            return -1;
        if (shows_all || found.count)
            return fail(planner->err, ENOTSUP,
                        "the landlock tier cannot hide %s (show a narrower folder)", *pattern);
    }
    return 0;
}

static void grant(struct planner *planner, const char *path, unsigned flags)
{
    add_mount(planner,
              (struct mount){.kind = MOUNT_BIND, .flags = flags, .source = path, .target = path});
}

/*
 * With no mapping of owners, a root caller's command can use a folder only by being its owner. The
 * first owner other than root is taken; *taken says that one has been.
 */
static int take_owner(struct planner *planner, const struct mount *mount, bool *taken)
{
    struct identity *identity = &planner->plan->identity;
    struct stat status;
    if (!identity->remapped || !(mount->flags & MOUNT_CALLERS))
        return 0;
    if (file_follow(mount->source, &status) < 0)
        return 0;
    bool has_other_owner = *taken && status.st_uid != identity->host_uid;
    if (status.st_uid != 0 && !has_other_owner) {
        identity->host_uid = status.st_uid;
        if (status.st_gid != 0)
            identity->host_gid = status.st_gid;
        *taken = true;
        return 0;
    }
    if ((mount->flags & MOUNT_WRITABLE) || !(status.st_mode & S_IROTH))
        return fail(planner->err, EPERM,
                    "the landlock tier cannot give an unprivileged command the "
                    "use of %s (--host-root keeps uid 0)",
                    mount->source);
    return 0;
}

/* Rights only add up: a path has those of every folder above it. */
static int check_volume(struct planner *planner, const struct mount *volume,
                        const mount_list *mounts)
{
    if (!equal(path_real(planner->arena, volume->target), volume->source))
        return fail(planner->err, ENOTSUP,
                    "the landlock tier cannot show %s at another path "
                    "(give --volume the same path twice)",
                    volume->source);
    if (volume->flags & MOUNT_WRITABLE)
        return 0;
    each (outer, *mounts) {
        if (!(outer->flags & MOUNT_WRITABLE) || !outer->source)
            continue;
        if (path_within(volume->source, outer->source))
            return fail(planner->err, ENOTSUP,
                        "the landlock tier cannot keep %s read-only inside "
                        "the writable %s (check --volume)",
                        volume->source, outer->source);
    }
    return 0;
}

static int grant_binds(struct planner *planner, const mount_list *mounts)
{
    bool owner_taken = false;
    each (mount, *mounts) {
        if (mount->kind != MOUNT_BIND)
            continue;
        if (mount->origin == ORIGIN_VOLUME && check_volume(planner, mount, mounts) < 0)
            return -1;
        if (take_owner(planner, mount, &owner_taken) < 0)
            return -1;
        grant(planner, mount->source, mount->flags);
    }
    return 0;
}

/* The other tiers write or mount their own. */
static void grant_system_facts(struct planner *planner)
{
    static const char *const paths[] = {"/etc/passwd", "/etc/group", "/etc/nsswitch.conf",
                                        "/etc/hosts",  "/proc",      "/sys/devices/system/cpu"};
    for (size_t i = 0; i < COUNT(paths); i++)
        grant(planner, paths[i], MOUNT_OPTIONAL | MOUNT_NOEXEC);
}

static void set_variable(struct planner *planner, const char *name, const char *value)
{
    strings_add(planner->arena, &planner->tool_variables,
                arena_printf(planner->arena, "%s=%s", name, value));
}

/* Folders in the scratch folder stand in for the /tmp and the home of `mounted`. */
static void plan_scratch_folders(struct planner *planner, const struct plan *mounted)
{
    struct plan *plan = planner->plan;
    const char *temporary = path_join(planner->arena, plan->scratch, "tmp");
    const struct mount *tmp = plan_mount_at(mounted, "/tmp");
    unsigned flags = MOUNT_WRITABLE;
    if (tmp)
        flags |= tmp->flags & MOUNT_NOEXEC;
    grant(planner, temporary, flags);
    set_variable(planner, "TMPDIR", temporary);

    plan->home = path_join(planner->arena, plan->scratch, "home");
    grant(planner, plan->home, MOUNT_WRITABLE);
    if (planner->settings->home)
        plan->home = path_real_so_far(planner->arena, planner->settings->home);
}

static void add_to_scratch(struct planner *planner, const char *path, const char *text)
{
    const char *target = path_join(planner->arena, planner->plan->scratch, path_name(path));
    add_mount(planner, (struct mount){.kind = MOUNT_FILE, .target = target, .text = text});
}

/* Git stops if its system configuration exists and cannot be read, so it is given another. */
static void plan_git_config(struct planner *planner, const struct plan *mounted)
{
    add_to_scratch(planner, GIT_SYSTEM_CONFIG, "");
    each (mount, mounted->mounts)
        if (mount->kind == MOUNT_FILE && after(mount->target, GIT_SYSTEM_CONFIG))
            add_to_scratch(planner, mount->target, mount->text);
    set_variable(planner, "GIT_CONFIG_SYSTEM",
                 path_join(planner->arena, planner->plan->scratch, path_name(GIT_SYSTEM_CONFIG)));
}

static void drop_namespaces(struct plan *plan)
{
    plan->identity.uid = plan->identity.host_uid;
    plan->identity.gid = plan->identity.host_gid;
    plan->guards = GUARDS_NONE;
    /* Init could not work under this tier's filter. */
    plan->init.shares_filter = false;
    plan->keeper.serves_network = false;
    plan->keeper.counts_users_threads = true;
}

static int adapt_plan(struct planner *planner)
{
    struct arena *arena = planner->arena;
    struct plan *plan = planner->plan;
    const struct plan mounted = *plan;
    char token[17];
    if (check_nothing_to_hide(planner) < 0)
        return -1;
    if (random_token(token, sizeof token) < 0)
        return fail_errno(planner->err, "cannot name the scratch folder");

    plan->mounts = (mount_list){0};
    plan->hidden = (strings){0};
    if (grant_binds(planner, &mounted.mounts) < 0)
        return -1;
    grant_system_facts(planner);
    plan->scratch = arena_printf(arena, "%s/sbx-%s", path_real_so_far(arena, "/tmp"), token);
    plan_scratch_folders(planner, &mounted);
    plan_git_config(planner, &mounted);
    drop_namespaces(plan);
    return 0;
}

static void list_shortfalls(struct planner *planner)
{
    const struct plan *plan = planner->plan;
    add_shortfall(planner, "namespaces: the host's processes and file names are visible, and the "
                           "modes and times of the user's files can be changed");
    add_shortfall(planner,
                  "tmp-size: $TMPDIR and $HOME lie in the host's /tmp, with no size limit");
    if (plan_has_mount_with(plan, MOUNT_PROJECT))
        add_shortfall(planner, "protected-files: writable, until sbx takes a change back");
    if (plan->landlock_abi < LANDLOCK_TRUNCATION)
        add_shortfall(planner,
                      "truncation: the user's files can be emptied (needs Landlock ABI 3)");
    if (plan->landlock_abi < LANDLOCK_SCOPES)
        add_shortfall(
            planner, "signals: the user's other processes can be signalled (needs Landlock ABI 6)");
}

const struct tier landlock_tier = {
    .runtime = "landlock",
    .name = "landlock",
    .lacks = WORDS("tmpfs", "hide", "rootfs", "image", "user", "hostname", "tty", "network",
                   "allow-host", "allow-http", "allow-push", "secret", "publish", "learn", "device",
                   "ask", "writable-root"),
    .no_sockets = "this tier has no sockets but unix pairs; use --runtime native",
    .filter_parts = WORDS("pairs-only", "shared-host"),
    .check = check,
    .adapt_plan = adapt_plan,
    .list_shortfalls = list_shortfalls,
};
