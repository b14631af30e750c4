/* Lays a plan's mounts over a root that commands can write. */
#include "caller/plan/steps.h"
#include "common/base/file.h"
#include "common/base/path.h"

#include <linux/openat2.h>

#define APT_SETTINGS "/etc/apt/apt.conf.d"

/* A package's scripts rewrite these, so they are the root's own files. */
static void keep_roots_own_files(struct plan *plan)
{
    size_t count = 0;
    each (mount, plan->mounts) {
        bool is_rewritten =
            index_of(WORDS("/etc/passwd", "/etc/group", "/etc/nsswitch.conf"), mount->target) >= 0;
        if (mount->kind != MOUNT_FILE || !is_rewritten)
            plan->mounts.items[count++] = *mount;
    }
    plan->mounts.count = count;
}

static void add_own_folder(struct planner *planner, const char *target)
{
    if (!plan_mount_at(planner->plan, target))
        add_mount(planner, (struct mount){.kind = MOUNT_TMPFS,
                                          .flags = MOUNT_IS_FOLDER | MOUNT_NOEXEC,
                                          .mode = 0755,
                                          .target = target});
}

/* The same place with no link on the way, as far as the root has it. */
static const char *resolve_folder(struct arena *arena, const char *root, int top,
                                  const char *folder)
{
    for (const char *known = folder; strlen(known) > 1; known = path_parent(arena, known)) {
        cleanup_fd int fd =
            open_resolved(top, known, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
        if (fd < 0)
            continue;
        const char *real = path_of_fd(arena, fd);
        const char *inside = real ? path_within(real, root) : NULL;
        if (!inside || !*inside)
            break;
        return path_join(arena, inside, path_within(folder, known));
    }
    return folder;
}

/* Init follows no link, such as /var/run, on its way to a mount point: so the plan does. */
static void resolve_targets(struct planner *planner, int top)
{
    struct arena *arena = planner->arena;
    struct plan *plan = planner->plan;
    const char *root = planner->resolved->root;
    each (mount, plan->mounts) {
        const char *spelt = mount->target;
        const char *parent = path_parent(arena, spelt);
        if (plan_mount_at(plan, parent))
            continue;
        const char *real =
            path_join(arena, resolve_folder(arena, root, top, parent), path_name(spelt));
        if (mount->flags & MOUNT_IS_FOLDER)
            real = resolve_folder(arena, root, top, spelt);
        each (inner, plan->mounts)
            if (path_within(inner->target, spelt))
                inner->target = path_join(arena, real, path_within(inner->target, spelt));
    }
}

/* Apt downloads as another user, and only one is mapped. */
static void configure_apt(struct planner *planner, int top)
{
    static const char target[] = APT_SETTINGS "/00sbx-one-user";
    cleanup_fd int folder = open_resolved(top, APT_SETTINGS, O_PATH | O_DIRECTORY, RESOLVE_IN_ROOT);
    if (folder >= 0 && !plan_mount_at(planner->plan, target))
        add_mount(planner, (struct mount){.kind = MOUNT_FILE,
                                          .target = target,
                                          .text = "APT::Sandbox::User \"root\";\n"});
}

int plan_writable_root(struct planner *planner)
{
    const struct resolved_policy *resolved = planner->resolved;
    cleanup_fd int top = open(resolved->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (top < 0)
        return fail_errno(planner->err, "cannot read the root %s", resolved->root);
    planner->plan->root_layer =
        path_join(planner->arena, resolved->changes, layer_names(LAYER_ROOT).merged);
    keep_roots_own_files(planner->plan);
    add_own_folder(planner, "/dev");
    add_own_folder(planner, "/sys");
    configure_apt(planner, top);
    resolve_targets(planner, top);
    return 0;
}
