/* Resolves the parts of a policy that do not change from one sandbox to the next. */
#include "caller/plan/resolved_policy.h"

#include "caller/filter/filter.h"
#include "caller/plan/steps.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/random.h"
#include "common/base/user.h"
#include "common/bpf/syscalls.h"
#include "common/host/git.h"
#include "common/host/landlock.h"
#include "common/plan/environment.h"
#include "common/protect/pending_store.h"

static int check_tier(const sbx_policy *policy, const struct resolved_policy *resolved,
                      sbx_error **err)
{
    const struct tier *tier = resolved_tier(resolved);
    for (const char *const *option = tier->lacks; option && *option; option++)
        if (policy_departs(policy, *option))
            return fail(err, ENOTSUP,
                        "--runtime %s cannot honour --%s (drop it, or use --runtime native)",
                        tier->runtime, *option);
    if (resolved->settings.protection == PROTECTION_PENDING && !resolved_allows_stand_ins(resolved))
        return fail(err, ENOTSUP,
                    "--runtime %s cannot honour --protected pending here (drop it, use a cow "
                    "workspace, or use --runtime native on Linux 5.15 or later)",
                    tier->runtime);
    if (resolved->settings.allows_nesting && (!tier->can_nest || resolved->old_mount_api))
        return fail(err, ENOTSUP,
                    "--runtime %s cannot honour --security-opt nesting here (drop it, or use "
                    "--runtime native)",
                    tier->runtime);
    if (tier->check)
        return tier->check(resolved, err);
    return 0;
}

static int resolve_tier(struct resolved_policy *resolved, sbx_error **err)
{
    const struct tier *tier = resolved_tier(resolved);
    if (tier->resolve)
        return tier->resolve(resolved, err);
    return 0;
}

/* As path_real, but anything other than a folder is ENOTDIR. */
static const char *real_folder(struct arena *arena, const char *path)
{
    const char *real = path_real(arena, path);
    if (real && !is_folder(real)) {
        errno = ENOTDIR;
        return NULL;
    }
    return real;
}

static int resolve_root(struct resolved_policy *resolved, sbx_error **err)
{
    const struct settings *settings = &resolved->settings;
    if (settings->image) {
        if (image_open(settings->arena, settings->image, &resolved->image, err) < 0)
            return -1;
        resolved->root = resolved->image.root;
    } else if (settings->rootfs) {
        resolved->root = real_folder(settings->arena, settings->rootfs);
        if (!resolved->root) {
            error_set_errno(err, "cannot use %s as the root", settings->rootfs);
            return fail_advice(err, "check --rootfs");
        }
    } else if (resolved_tier(resolved)->has_mounts && !resolved_tier(resolved)->has_own_root) {
        if (resolved->is_for_one_run)
            resolved->etc = etc_copy_open_unchecked(settings->arena);
        else
            resolved->etc = etc_copy_open(settings->arena);
    }
    return 0;
}

/* A new folder in the user's state, named after the workspace, or NULL. */
static const char *default_changes(struct arena *arena, const char *workspace)
{
    const char *state = user_folder(arena, USER_STATE);
    if (!state)
        return NULL;
    char token[9];
    if (random_token(token, sizeof token) < 0)
        return NULL;
    return arena_printf(arena, "%s/changes/%s-%s", state, path_name(workspace), token);
}

static int resolve_changes(struct resolved_policy *resolved, sbx_error **err)
{
    struct arena *arena = resolved->settings.arena;
    const char *changes = resolved->settings.changes;
    const char *root = resolved_below(resolved, LAYER_ROOT);
    if (!settings_have_layers(&resolved->settings))
        return 0;
    if (!changes)
        changes = default_changes(arena, text_or(resolved->workspace, "root"));
    if (!changes)
        return fail(err, ENOENT, "there is no home to keep the changes in (use --changes)");
    resolved->changes = path_real_so_far(arena, path_clean(arena, "/", changes));
    if (root && paths_overlap(resolved->changes, root))
        return fail(err, EINVAL,
                    "the changes folder %s overlaps the root (give --changes a folder outside it)",
                    resolved->changes);
    if (resolved->workspace && paths_overlap(resolved->changes, resolved->workspace))
        return fail(err, EINVAL,
                    "the changes folder %s overlaps the workspace (give --changes a "
                    "folder outside it)",
                    resolved->changes);
    return 0;
}

static int resolve_workspace(struct resolved_policy *resolved, sbx_error **err)
{
    const struct settings *settings = &resolved->settings;
    if (!settings->workspace)
        return resolve_changes(resolved, err);
    resolved->workspace = real_folder(settings->arena, settings->workspace);
    if (!resolved->workspace) {
        error_set_errno(err, "cannot mount %s", settings->workspace);
        /* A misspelt mode has been taken for a part of the path. */
        if (strchr(settings->workspace, ':'))
            return fail_advice(err, "check --workspace; the modes are rw, ro and cow");
        return fail_advice(err, "check --workspace");
    }
    return resolve_changes(resolved, err);
}

static bool profile_allows(const program *profile, const char *syscall)
{
    struct seccomp_data call = {
        .nr = syscall_find(syscall)->numbers[0], .arch = abis[0].audit, .args = {1, 1, 1}};
    uint32_t verdict = program_run(profile, &call);
    return verdict == SECCOMP_RET_ALLOW || verdict == SECCOMP_RET_LOG;
}

static int resolve_profile(struct resolved_policy *resolved, sbx_error **err)
{
    struct arena *arena = resolved->settings.arena;
    const char *name = resolved->settings.seccomp;
    if (*name != '/') {
        resolved->profile = filter_builtin(name);
        return 0;
    }
    const char *cache = user_folder(arena, USER_CACHE);
    if (cache)
        cache = path_join(arena, cache, "seccomp");
    if (filter_from_file(arena, name, cache, &resolved->profile, err) < 0)
        return fail_advice(err, "check --security-opt seccomp");
    /* A command makes these calls under the filter, before the keeper can answer for it. */
    static const char *const needed[] = {"execve", "exit_group"};
    for (size_t i = 0; i < COUNT(needed); i++)
        if (!profile_allows(&resolved->profile, needed[i]))
            return fail(err, EINVAL, "%s refuses %s, so no command could run (allow it)", name,
                        needed[i]);
    return 0;
}

static void add_own(struct resolved_policy *resolved, const char *path, bool planted)
{
    struct arena *arena = resolved->settings.arena;
    if (!path || *path != '/')
        return;
    /* The name itself, which may be a link, and what it leads to. */
    path = path_clean(arena, "/", path);
    const char *spellings[] = {
        path_join(arena, path_real_so_far(arena, path_parent(arena, path)), path_name(path)),
        path_real_so_far(arena, path)};
    for (size_t i = 0; i < COUNT(spellings); i++) {
        strings_add_once(arena, &resolved->own_files, spellings[i]);
        if (planted)
            strings_add_once(arena, &resolved->planted, spellings[i]);
    }
}

/* A command that could write any of these would widen the next run, or forge this one's record. */
static void list_own_files(struct resolved_policy *resolved)
{
    const struct settings *settings = &resolved->settings;
    if (!mounts_callers_files(settings))
        return;
    each (file, settings->policy_files)
        add_own(resolved, *file, false);
    each (file, settings->env_files)
        add_own(resolved, *file, false);
    const char *files[] = {settings->seccomp, settings->report, settings->audit_log,
                           settings->learn, resolved->changes};
    for (size_t i = 0; i < COUNT(files); i++)
        add_own(resolved, files[i], false);
    for (enum user_folder which = USER_CACHE; which <= USER_STATE; which++)
        add_own(resolved, user_folder(settings->arena, which), true);
    resolved->stores = store_places(settings->arena);
    each (place, resolved->stores)
        add_own(resolved, *place, true);
    resolved->git_settings = git_user_files(settings->arena, resolved->caller_home);
}

static bool shows_toolchains(const sbx_policy *policy, const struct resolved_policy *resolved)
{
    if (!resolved->settings.toolchains.count)
        return false;
    /* The preset's "auto" would show the host's toolchains in a root that cannot run them. */
    if (resolved->root || resolved_tier(resolved)->has_own_root)
        return policy_departs(policy, "toolchain");
    return true;
}

static int resolve_recipes(const sbx_policy *policy, struct resolved_policy *resolved,
                           sbx_error **err)
{
    const struct settings *settings = &resolved->settings;
    bool shows_tools = shows_toolchains(policy, resolved);
    if (!shows_tools && !mounts_callers_files(settings))
        return 0;
    if (recipes_load(settings->arena, &resolved->known_recipes, err) < 0)
        return -1;
    if (!shows_tools)
        return 0;
    return recipes_select(settings->arena, &resolved->known_recipes, &settings->toolchains,
                          &resolved->recipes, err);
}

static int check_enforcement(const struct resolved_policy *resolved, sbx_error **err)
{
    const struct placement *placement = &resolved->placement;
    if (!resolved->settings.require_cgroup || resolved_tier(resolved)->has_own_limits)
        return 0;
    if (placement->enforcement == ENFORCE_FALLBACK)
        return fail(err, ENOTSUP,
                    "--require cgroup: %s (run from a systemd login or in a "
                    "delegated cgroup, or drop --require)",
                    placement->obstacle);
    if (placement->lacks_cpu && resolved->settings.limits.cpus)
        return fail(err, ENOTSUP,
                    "--require cgroup: the cpu controller is not delegated (set "
                    "Delegate=cpu memory pids for user@.service, or use --cpus 0)");
    return 0;
}

/* Through a mount of its own, a command could write the files of a cgroup that its user owns. */
static bool commands_own_their_cgroup(const struct resolved_policy *resolved)
{
    if (resolved->identity.remapped)
        return false;
    if (resolved->placement.enforcement != ENFORCE_FALLBACK)
        return true;
    struct own_groups groups = own_groups_read(resolved->settings.arena);
    for (size_t i = 0; i <= CG_COUNT; i++) {
        const char *group = i < CG_COUNT ? groups.v1[i] : groups.v2;
        struct stat status;
        if (group && (stat(group, &status) < 0 || status.st_uid == geteuid()))
            return true;
    }
    return false;
}

static int resolve_nesting(struct resolved_policy *resolved, sbx_error **err)
{
    if (!resolved->settings.allows_nesting)
        return 0;
    if (resolved->settings.host_root && geteuid() == 0)
        return fail(err, EPERM,
                    "with --security-opt nesting, the host's uid 0 could change the kernel's "
                    "settings (drop --host-root)");
    if (resolved->identity.uid == 0)
        return fail(err, EINVAL,
                    "uid 0 cannot make a user namespace without a capability, so --security-opt "
                    "nesting would not work (give --user another)");
    resolved->nesting = (struct nesting){true, !commands_own_their_cgroup(resolved)};
    return 0;
}

static bool lacks_mount_setattr(void)
{
    return syscall(SYS_mount_setattr, -1, "", 0, NULL, 0) < 0 && errno == ENOSYS;
}

static void look_at_host(struct resolved_policy *resolved)
{
    struct arena *arena = resolved->settings.arena;
    const char *home = user_home(arena);
    if (home)
        resolved->caller_home = path_real_so_far(arena, home);
    char current[PATH_MAX];
    resolved->caller_cwd = arena_copy(arena, getcwd(current, sizeof current));
    resolved->caller_path = arena_copy(arena, getenv("PATH"));
    resolved->landlock_abi = landlock_abi();
    resolved->old_mount_api = lacks_mount_setattr();
}

static int resolve_variables(struct resolved_policy *resolved, sbx_error **err)
{
    const struct settings *settings = &resolved->settings;
    struct arena *arena = settings->arena;
    if (resolved->has_variables)
        return 0;
    strings *variables = &resolved->variables;
    if (environment_given(arena, &settings->env_files, &settings->env, variables, err) < 0)
        return -1;
    return resolve_secrets(resolved, err);
}

int resolved_make(const sbx_policy *policy, struct resolved_policy *resolved, sbx_error **err)
{
    const struct settings *settings = &resolved->settings;
    struct arena *arena = settings->arena;
    sticky_error_reset();
    look_at_host(resolved);
    if (check_tier(policy, resolved, err) < 0)
        return -1;
    if (resolve_root(resolved, err) < 0)
        return -1;
    if (resolve_workspace(resolved, err) < 0)
        return -1;
    if (resolve_identity(resolved, err) < 0)
        return -1;
    if (resolve_nesting(resolved, err) < 0)
        return -1;
    if (resolve_tier(resolved, err) < 0)
        return -1;
    if (resolve_profile(resolved, err) < 0)
        return -1;
    if (resolve_variables(resolved, err) < 0)
        return -1;
    if (resolve_roots(resolved, err) < 0)
        return -1;
    if (resolve_recipes(policy, resolved, err) < 0)
        return -1;
    list_own_files(resolved);
    if (resolved_make_index(resolved, err) < 0)
        return -1;
    if (sticky_error_check("look at the files that the policy names", err) < 0)
        return -1;
    if (arena->failed)
        return fail_memory(err);
    return check_enforcement(resolved, err);
}

void resolved_free(struct resolved_policy *resolved)
{
    image_close(&resolved->image);
    index_free(resolved->index);
    resolved->index = NULL;
}
