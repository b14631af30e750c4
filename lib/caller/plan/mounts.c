/* The mounts that every sandbox has, and the order in which the others are added. */
#include "caller/plan/steps.h"
#include "common/base/path.h"

#define DEFAULT_HOME "/home/sandbox"
/* For when the operator's mounts take in the default. */
#define SPARE_HOME "/sandbox-home"
#define BYTES_FOR_AN_INODE (2 * KIB)
enum { INODES_MIN = 1024 };

static void add_tmpfs(struct planner *planner, struct tmpfs tmpfs, enum mount_origin origin)
{
    struct mount mount = {.kind = MOUNT_TMPFS,
                          .flags = MOUNT_IS_FOLDER,
                          .target = tmpfs.target,
                          .size = tmpfs.size,
                          .inodes = tmpfs.inodes,
                          .mode = tmpfs.mode,
                          .origin = origin};
    if (!tmpfs.read_only)
        mount.flags |= MOUNT_WRITABLE;
    if (!tmpfs.executable)
        mount.flags |= MOUNT_NOEXEC;
    /* The memory limit comes first. This size only bounds how far the fallback can lag behind. */
    if (!mount.size)
        mount.size = 2 * planner->settings->limits.memory;
    if (mount.size && !mount.inodes)
        mount.inodes = larger(mount.size / BYTES_FOR_AN_INODE, INODES_MIN);
    add_mount(planner, mount);
}

static void plan_devices(struct planner *planner)
{
    static const char *const devices[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                          "/dev/random", "/dev/urandom", "/dev/tty"};
    static const struct {
        const char *path, *text;
    } links[] = {{"/dev/fd", "/proc/self/fd"},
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
        add_mount(planner, (struct mount){
                               .kind = MOUNT_LINK, .target = links[i].path, .text = links[i].text});
    add_mount(planner, (struct mount){.kind = MOUNT_FILE, .target = EMPTY_FILE, .text = ""});
    add_tmpfs(planner, (struct tmpfs){.target = "/dev/shm", .size = 64 * MIB, .mode = 01777},
              ORIGIN_SBX);
}

static bool lies_in_bind(const struct plan *plan, const char *path)
{
    const struct mount *around = plan_mount_at(plan, path);
    return around && around->kind == MOUNT_BIND;
}

static bool is_mount_point(const struct plan *plan, const char *path)
{
    const struct mount *around = plan_mount_at(plan, path);
    return around && equal(around->target, path);
}

/* Toolchains hold absolute paths and look in $HOME, so with them it keeps the caller's path. */
static bool keeps_callers_home(const struct planner *planner)
{
    const char *home = planner->resolved->caller_home;
    if (!planner->resolved->recipes.count || !home)
        return false;
    /* A tmpfs there would cover the system. */
    if (equal(home, "/") || path_within(home, "/usr"))
        return false;
    return !lies_in_bind(planner->plan, home);
}

static const char *choose_home(const struct planner *planner)
{
    if (keeps_callers_home(planner))
        return planner->resolved->caller_home;
    if (lies_in_bind(planner->plan, DEFAULT_HOME) && !is_mount_point(planner->plan, DEFAULT_HOME))
        return SPARE_HOME;
    return DEFAULT_HOME;
}

static int add_kept_home(struct planner *planner, const char *folder)
{
    const char *real = path_real_so_far(planner->arena, folder);
    if (check_stays_inside(planner, folder, real, "--home") < 0)
        return -1;
    return add_callers_mount(planner, real, planner->plan->home, MOUNT_WRITABLE | MOUNT_OURS,
                             ORIGIN_HOME);
}

static int plan_home(struct planner *planner)
{
    struct plan *plan = planner->plan;
    plan->home = choose_home(planner);
    if (planner->settings->home)
        return add_kept_home(planner, planner->settings->home);
    /* The operator may have mounted something as the home. */
    if (!is_mount_point(plan, plan->home))
        add_tmpfs(planner, (struct tmpfs){.target = plan->home, .mode = 0700, .executable = true},
                  ORIGIN_SBX);
    return 0;
}

/* An image may name a working directory that it does not have. */
static void add_image_workdir(struct planner *planner)
{
    const char *folder = planner->resolved->image.workdir;
    if (!folder || equal(folder, "/"))
        return;
    if (!plan_mount_at(planner->plan, folder))
        add_mount(planner,
                  (struct mount){.kind = MOUNT_FOLDER, .flags = MOUNT_IS_FOLDER, .target = folder});
}

static int plan_root(struct planner *planner)
{
    /* Where the tier brings the commands' root, the one planned here is its monitor's. */
    const struct resolved_policy *resolved = planner->resolved;
    if (planner->tier->has_own_root || !resolved->root) {
        plan_add_hosts_root(planner->arena, planner->plan, resolved->etc.files);
        if (!resolved->etc.files && resolved->etc.obstacle)
            add_shortfall(planner, arena_printf(planner->arena,
                                                "etc: most programs' settings are missing, for "
                                                "want of a place to copy them to (%s)",
                                                resolved->etc.obstacle));
        return 0;
    }
    if (planner->settings->writable_root) {
        add_image_workdir(planner);
        return plan_writable_root(planner);
    }
    if (plan_add_root(planner->arena, planner->plan, resolved->root, planner->err) < 0)
        return -1;
    add_image_workdir(planner);
    return 0;
}

/* It is a second folder like /tmp. The operator's own comes later, and so replaces it. */
static void plan_var_tmp(struct planner *planner)
{
    struct tmpfs like_tmp = {0};
    each (tmpfs, planner->settings->tmpfs)
        if (equal(tmpfs->target, "/tmp"))
            like_tmp = *tmpfs;
    like_tmp.target = "/var/tmp";
    add_tmpfs(planner, like_tmp, ORIGIN_SBX);
}

static bool has_operators_var(const struct settings *settings)
{
    each (volume, settings->volumes)
        if (equal(volume->target, "/var"))
            return true;
    return equal(settings->workspace, "/var");
}

/* A later mount replaces an earlier one with the same target. The root fills in what is left. */
int plan_mounts(struct planner *planner)
{
    plan_devices(planner);
    if (!has_operators_var(planner->settings))
        plan_var_tmp(planner);
    each (tmpfs, planner->settings->tmpfs)
        add_tmpfs(planner, *tmpfs, ORIGIN_TMPFS);
    if (plan_given_devices(planner) < 0)
        return -1;
    if (plan_user_mounts(planner) < 0)
        return -1;
    if (plan_home(planner) < 0)
        return -1;
    if (plan_toolchains(planner) < 0)
        return -1;
    plan_lasting_caches(planner);
    plan_other_worktrees(planner);
    plan_generated_files(planner);
    plan_trust_files(planner);
    if (plan_root(planner) < 0)
        return -1;
    if (planner->arena->failed)
        return fail_memory(planner->err);
    plan_sort_mounts(planner->plan);
    return 0;
}
