/* The plan for a tier without a mount namespace, where every path is the host's own. */
#include "caller/plan/steps.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/random.h"
#include "common/protect/backups.h"

static void grant(struct planner *planner, const char *path, unsigned flags)
{
    add_mount(planner,
              (struct mount){.kind = MOUNT_BIND, .flags = flags, .source = path, .target = path});
}

/* With no mapping of owners, a root caller's command can use a folder only by being its owner. */
static int take_owner(struct planner *planner, const struct mount *mount, bool *taken)
{
    struct identity *identity = &planner->plan->identity;
    struct stat status;
    if (!identity->remapped || !(mount->flags & MOUNT_CALLERS) ||
        file_follow(mount->source, &status) < 0)
        return 0;
    if (status.st_uid != 0 && (!*taken || status.st_uid == identity->host_uid)) {
        identity->host_uid = status.st_uid;
        identity->host_gid = status.st_gid ? status.st_gid : identity->host_gid;
        *taken = true;
    } else if ((mount->flags & MOUNT_WRITABLE) || !(status.st_mode & S_IROTH)) {
        return fail(planner->err, EPERM,
                    "the landlock tier cannot give an unprivileged command the "
                    "use of %s (--host-root keeps uid 0)",
                    mount->source);
    }
    return 0;
}

static int keep_binds(struct planner *planner, const mount_list *mounts)
{
    bool taken = false;
    each (mount, *mounts) {
        if (mount->kind != MOUNT_BIND)
            continue;
        if (equal(mount->option, "--volume") &&
            !equal(path_real(planner->arena, mount->target), mount->source))
            return fail(planner->err, ENOTSUP,
                        "the landlock tier cannot show %s at another path "
                        "(give --volume the same path twice)",
                        mount->source);
        each (outer, *mounts)
            if (!(mount->flags & MOUNT_WRITABLE) && equal(mount->option, "--volume") &&
                (outer->flags & MOUNT_WRITABLE) && outer->source &&
                path_within(mount->source, outer->source))
                return fail(planner->err, ENOTSUP,
                            "the landlock tier cannot keep %s read-only inside "
                            "the writable %s (check --volume)",
                            mount->source, outer->source);
        if (take_owner(planner, mount, &taken) < 0)
            return -1;
        grant(planner, mount->source, mount->flags);
    }
    return 0;
}

int find_on_host(struct planner *planner, const char *pattern, strings *found)
{
    struct glob_search search = {.arena = planner->arena};
    strings candidates = {0};
    if (glob_find(&search, pattern, &(strings){0}, &candidates, planner->err) < 0)
        return -1;
    each (path, candidates)
        if (access(*path, F_OK) == 0 || errno == EACCES)
            *vec_push(planner->arena, found) = *path;
    return backups_find(&search, &candidates, found, planner->err);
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

int plan_without_mounts(struct planner *planner)
{
    static const char *const facts[] = {"/etc/passwd", "/etc/group", "/etc/nsswitch.conf",
                                        "/etc/hosts",  "/proc",      "/sys/devices/system/cpu"};
    struct arena *arena = planner->arena;
    struct plan *plan = planner->plan;
    const struct mount *tmp = plan_mount_at(plan, "/tmp"),
                       *git = plan_mount_at(plan, "/etc/gitconfig");
    mount_list mounts = plan->mounts;
    char token[17];
    if (check_nothing_to_hide(planner) < 0)
        return -1;
    if (random_token(token, sizeof token) < 0)
        return fail_errno(planner->err, "cannot name the scratch folder");

    plan->mounts = (mount_list){0};
    plan->hidden = (strings){0};
    if (keep_binds(planner, &mounts) < 0)
        return -1;
    for (size_t i = 0; i < COUNT(facts); i++)
        grant(planner, facts[i], MOUNT_OPTIONAL | MOUNT_NOEXEC);

    plan->scratch = arena_printf(arena, "%s/sbx-%s", path_real_so_far(arena, "/tmp"), token);
    const char *temporary = path_join(arena, plan->scratch, "tmp"),
               *home = path_join(arena, plan->scratch, "home");
    grant(planner, temporary, MOUNT_WRITABLE | (tmp ? tmp->flags & MOUNT_NOEXEC : 0));
    grant(planner, home, MOUNT_WRITABLE);
    plan->home = planner->settings->home ? path_real_so_far(arena, planner->settings->home) : home;
    strings_add(arena, &planner->tool_variables, arena_printf(arena, "TMPDIR=%s", temporary));
    /* Git stops if its system configuration exists and cannot be read. */
    const char *config = path_join(arena, plan->scratch, "gitconfig");
    add_mount(planner, (struct mount){.kind = MOUNT_FILE,
                                      .target = config,
                                      .text = git && git->kind == MOUNT_FILE ? git->text : ""});
    strings_add(arena, &planner->tool_variables,
                arena_printf(arena, "GIT_CONFIG_SYSTEM=%s", config));
    plan->identity.uid = plan->identity.host_uid;
    plan->identity.gid = plan->identity.host_gid;
    return 0;
}
