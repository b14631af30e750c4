/* The read-only root: an allow-list of the host, or all of another root. */
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/data/data.h"
#include "common/plan/plan.h"

#include <fnmatch.h>
#include <linux/openat2.h>

int root_read(const char *root, const char *path, struct buf *out)
{
    if (equal(root, "/"))
        return file_read(AT_FDCWD, path, out, 16 * MIB);
    cleanup_fd int dir = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    cleanup_fd int fd = open_resolved(dir, path, O_RDONLY | O_NONBLOCK | O_NOCTTY,
                                      RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_XDEV);
    return fd < 0 ? -1 : fd_read_all(fd, out, 16 * MIB);
}

struct layout {
    struct arena *arena;
    struct plan *plan;
    const char *root;
};

static const char *on_host(const struct layout *layout, const char *path)
{
    return layout->root ? path_join(layout->arena, layout->root, path) : path;
}

/* Whether the operator's mounts or sbx's own files need a name in this folder that is not there. */
static bool lacks_mount_point(const struct layout *layout, const char *folder)
{
    struct stat status;
    each (mount, layout->plan->mounts) {
        if (!path_below(mount->target, folder))
            continue;
        const struct mount *around =
            plan_mount_at(layout->plan, path_parent(layout->arena, mount->target));
        if (around && path_below(around->target, folder))
            continue;
        if (mount->kind == MOUNT_FILE || mount->kind == MOUNT_LINK ||
            file_look(AT_FDCWD, on_host(layout, mount->target), &status) < 0 ||
            S_ISLNK(status.st_mode))
            return true;
    }
    return false;
}

/* The root cannot follow a link, such as /bin, on its way to a mount point: so the plan does. */
static void add_link(struct layout *layout, const char *path, const char *text)
{
    const char *destination = path_clean(layout->arena, path_parent(layout->arena, path), text);
    each (mount, layout->plan->mounts)
        if (path_below(mount->target, path))
            mount->target = path_join(layout->arena, destination, path_within(mount->target, path));
    plan_add_mount(
        layout->arena, layout->plan,
        (struct mount){.kind = MOUNT_LINK, .flags = MOUNT_SYSTEM, .target = path, .text = text});
}

static void show(struct layout *layout, const char *path, bool links);

/* A folder that needs new names is rebuilt from its entries, since the real one is read-only. */
static int show_entries(struct layout *layout, const char *folder)
{
    strings names = {0};
    if (dir_names(layout->arena, AT_FDCWD, on_host(layout, folder), &names) < 0)
        return -1;
    for (int links = 1; links >= 0; links--)
        each (name, names)
            if (folder[1] || index_of(WORDS("dev", "proc", "sys"), *name) < 0)
                show(layout, path_join(layout->arena, folder, *name), links);
    return 0;
}

/* Shows `path` if it is a link, or with `links` false if it is not. Links must come first. */
static void show(struct layout *layout, const char *path, bool links)
{
    const char *source = on_host(layout, path);
    struct stat status;
    if (plan_mount_at(layout->plan, path) || file_look(AT_FDCWD, source, &status) < 0 ||
        S_ISLNK(status.st_mode) != links)
        return;
    if (links) {
        /* A link of the host that leaves /usr, as into /run, would dangle: its file is shown. */
        const char *real = layout->root ? NULL : path_real(layout->arena, path);
        const char *text = real ? real : path_link(layout->arena, AT_FDCWD, source);
        if (!real || path_within(real, "/usr")) {
            if (text)
                add_link(layout, path, text + (real && !strchr(path + 1, '/')));
            return;
        }
        source = real;
        if (file_follow(source, &status) < 0)
            return;
    }
    bool folder = S_ISDIR(status.st_mode);
    if (folder && !links && lacks_mount_point(layout, path))
        (void)show_entries(layout, path);
    else if (folder || S_ISREG(status.st_mode))
        plan_add_mount(layout->arena, layout->plan,
                       (struct mount){.kind = MOUNT_BIND,
                                      .flags = MOUNT_SYSTEM | (folder ? MOUNT_IS_FOLDER : 0) |
                                               (layout->root ? MOUNT_CALLERS : 0),
                                      .source = source,
                                      .target = path});
}

/* Patterns are allowed for the entries of /etc only. */
static strings allowed_paths(struct arena *arena)
{
    strings paths = {0}, patterns = {0};
    each_line (line, arena, data_root)
        *vec_push(arena, strchr(line, '*') ? &patterns : &paths) = line;
    cleanup_dir DIR *etc = dir_open(AT_FDCWD, "/etc/");
    each_entry (entry, etc)
        each (pattern, patterns)
            if (*entry->d_name == *path_name(*pattern) &&
                fnmatch(path_name(*pattern), entry->d_name, 0) == 0)
                *vec_push(arena, &paths) = path_join(arena, "/etc", entry->d_name);
    return paths;
}

int plan_add_root(struct arena *arena, struct plan *plan, const char *root, sbx_error **err)
{
    struct layout *layout = &(struct layout){arena, plan, root};
    if (root)
        return show_entries(layout, "/") < 0 ? fail_errno(err, "cannot read the root %s", root) : 0;
    strings paths = allowed_paths(arena);
    for (int links = 1; links >= 0; links--)
        each (path, paths)
            show(layout, *path, links);
    return 0;
}
