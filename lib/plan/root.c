/* The read-only root: an allow-list of the host, or all of another root. */
#include "base/file.h"
#include "base/path.h"
#include "data/data.h"
#include "plan/steps.h"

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

static const char *on_host(const struct planner *planner, const char *path)
{
    return planner->basis->root ? path_join(planner->arena, planner->basis->root, path) : path;
}

/* Whether the operator's mounts or sbx's own files need a name in this folder that is not there. */
static bool lacks_mount_point(const struct planner *planner, const char *folder)
{
    struct stat status;
    each (mount, planner->plan->mounts) {
        if (!path_below(mount->target, folder))
            continue;
        const struct mount *around =
            plan_mount_at(planner->plan, path_parent(planner->arena, mount->target));
        if (around && path_below(around->target, folder))
            continue;
        if (mount->kind == MOUNT_FILE || mount->kind == MOUNT_LINK ||
            lstat(on_host(planner, mount->target), &status) < 0 || S_ISLNK(status.st_mode))
            return true;
    }
    return false;
}

/* The root cannot follow a link, such as /bin, on its way to a mount point: so the plan does. */
static void add_link(struct planner *planner, const char *path, const char *text)
{
    const char *destination = path_clean(planner->arena, path_parent(planner->arena, path), text);
    each (mount, planner->plan->mounts)
        if (path_below(mount->target, path))
            mount->target =
                path_join(planner->arena, destination, path_within(mount->target, path));
    add_mount(
        planner,
        (struct mount){.kind = MOUNT_LINK, .flags = MOUNT_SYSTEM, .target = path, .text = text});
}

static void show(struct planner *planner, const char *path, bool links);

/* A folder that needs new names is rebuilt from its entries, since the real one is read-only. */
static int show_entries(struct planner *planner, const char *folder)
{
    strings names = {0};
    if (dir_names(planner->arena, AT_FDCWD, on_host(planner, folder), &names) < 0)
        return -1;
    for (int links = 1; links >= 0; links--)
        each (name, names)
            if (folder[1] || index_of(WORDS("dev", "proc", "sys"), *name) < 0)
                show(planner, path_join(planner->arena, folder, *name), links);
    return 0;
}

/* Shows `path` if it is a link, or with `links` false if it is not. Links must come first. */
static void show(struct planner *planner, const char *path, bool links)
{
    const char *source = on_host(planner, path);
    struct stat status;
    if (plan_mount_at(planner->plan, path) || lstat(source, &status) < 0 ||
        S_ISLNK(status.st_mode) != links)
        return;
    if (links) {
        /* A link of the host that leaves /usr, as into /run, would dangle: its file is shown. */
        const char *real = planner->basis->root ? NULL : path_real(planner->arena, path);
        const char *text = real ? real : path_link(planner->arena, AT_FDCWD, source);
        if (!real || path_within(real, "/usr")) {
            if (text)
                add_link(planner, path, text + (real && !strchr(path + 1, '/')));
            return;
        }
        source = real;
        if (stat(source, &status) < 0)
            return;
    }
    bool folder = S_ISDIR(status.st_mode);
    if (folder && !links && lacks_mount_point(planner, path))
        (void)show_entries(planner, path);
    else if (folder || S_ISREG(status.st_mode))
        add_mount(planner, (struct mount){.kind = MOUNT_BIND,
                                          .flags = MOUNT_SYSTEM | (folder ? MOUNT_IS_FOLDER : 0) |
                                                   (planner->basis->root ? MOUNT_CALLERS : 0),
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

int plan_root(struct planner *planner)
{
    if (planner->basis->root) {
        if (show_entries(planner, "/") < 0)
            return fail_errno(planner->err, "cannot read the root %s", planner->basis->root);
        const char *start = planner->basis->image.workdir;
        if (start && start[1] && !plan_mount_at(planner->plan, start))
            add_mount(
                planner,
                (struct mount){.kind = MOUNT_FOLDER, .flags = MOUNT_IS_FOLDER, .target = start});
        return 0;
    }
    strings paths = allowed_paths(planner->arena);
    for (int links = 1; links >= 0; links--)
        each (path, paths)
            show(planner, *path, links);
    return 0;
}
