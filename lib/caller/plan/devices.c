/* Shows the devices that --device names, and what /sys says about each. */
#include "caller/plan/steps.h"
#include "common/base/file.h"
#include "common/base/quote.h"

#include <glob.h>
#include <sys/sysmacros.h>

static void add_link(struct planner *planner, const char *path, const char *text)
{
    add_mount(
        planner,
        (struct mount){.kind = MOUNT_LINK, .flags = MOUNT_OPTIONAL, .target = path, .text = text});
}

/* A GPU's library goes from the node's number to the card. */
static void show_facts(struct planner *planner, const struct stat *node)
{
    struct arena *arena = planner->arena;
    const char *link =
        arena_printf(arena, "/sys/dev/%s/%u:%u", S_ISCHR(node->st_mode) ? "char" : "block",
                     major(node->st_rdev), minor(node->st_rdev));
    const char *own = path_real(arena, link);
    if (!own || planner->plan->kernel.old_mount_api)
        return;
    const char *card = path_real(arena, path_join(arena, own, "device"));
    const char *shown = card && path_below(own, card) ? card : own;
    add_link(planner, link, own);
    add_mount(planner, (struct mount){.kind = MOUNT_BIND,
                                      .flags = MOUNT_IS_FOLDER | MOUNT_NOEXEC | MOUNT_OPTIONAL,
                                      .source = shown,
                                      .target = shown});
}

/* A device has no mapped owner, so root's commands get only the rights that everybody has. */
static int check_access(struct planner *planner, const char *path, const struct stat *node)
{
    const char *name = quote_word(planner->arena, path);
    if (planner->plan->identity.remapped && !(node->st_mode & S_IROTH))
        return fail(planner->err, EACCES,
                    "root's commands run as another user, who may not open %s (add --host-root, or "
                    "run sbx as a user who may)",
                    name);
    if (access(path, R_OK) < 0)
        return fail(planner->err, EACCES, "you may not open %s (join its group, or check --device)",
                    name);
    return 0;
}

/* Returns 1 if the path is a device. A pattern never takes a disk. */
static int show_node(struct planner *planner, const char *path, bool is_named)
{
    struct stat node;
    const char *real = path_real(planner->arena, path);
    if (!real || stat(real, &node) < 0)
        return 0;
    if (!S_ISCHR(node.st_mode) && !(is_named && S_ISBLK(node.st_mode)))
        return 0;
    const struct mount *taken = plan_mount_at(planner->plan, path);
    /* The sandbox has its own /dev/null and terminals. */
    if (taken && (equal(taken->target, path) || equal(taken->target, "/dev/pts")))
        return 1;
    if (check_access(planner, path, &node) < 0)
        return -1;
    add_mount(planner, (struct mount){.kind = MOUNT_BIND,
                                      .flags = MOUNT_DEVICE | MOUNT_NOEXEC,
                                      .source = real,
                                      .target = path,
                                      .origin = ORIGIN_DEVICE});
    show_facts(planner, &node);
    return 1;
}

static strings matches_of(struct arena *arena, const char *pattern)
{
    strings paths = {0};
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0)
        return paths;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        strings names = {0};
        strings_add(arena, &paths, found.gl_pathv[i]);
        (void)dir_names(arena, AT_FDCWD, found.gl_pathv[i], &names);
        each (name, names)
            *vec_push(arena, &paths) = path_join(arena, found.gl_pathv[i], *name);
    }
    globfree(&found);
    return paths;
}

int plan_given_devices(struct planner *planner)
{
    each (pattern, planner->settings->devices) {
        strings paths = matches_of(planner->arena, *pattern);
        bool has_device = false;
        each (path, paths) {
            int shown = show_node(planner, *path, equal(*path, *pattern));
            if (shown < 0)
                return -1;
            if (shown)
                has_device = true;
        }
        if (!has_device)
            return fail(planner->err, ENOENT, "%s is no device of this machine (check --device)",
                        quote_word(planner->arena, *pattern));
    }
    return 0;
}
