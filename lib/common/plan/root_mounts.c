/* The read-only root: an allow-list of the host, or all of another root. */
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/data/data.h"
#include "common/plan/plan.h"

#include <fnmatch.h>
#include <linux/openat2.h>

#define ROOT_FILE_MAX (16 * MIB)

int root_read(const char *root, const char *path, struct buf *out)
{
    if (equal(root, "/"))
        return file_read(AT_FDCWD, path, out, ROOT_FILE_MAX);
    cleanup_fd int dir = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return -1;
    cleanup_fd int fd = open_resolved(dir, path, O_RDONLY | O_NONBLOCK | O_NOCTTY,
                                      RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_XDEV);
    if (fd < 0)
        return -1;
    return fd_read_all(fd, out, ROOT_FILE_MAX);
}

const char *const generated_in_etc[] = {
    "/etc/passwd",      "/etc/group",         "/etc/hostname",  "/etc/hosts",
    "/etc/resolv.conf", "/etc/nsswitch.conf", "/etc/gitconfig", NULL};

bool root_shows_whole(const char *path)
{
    for (const char *const *folder =
             WORDS("/usr", "/bin", "/sbin", "/lib", "/lib64", "/nix/store", "/gnu/store");
         *folder; folder++)
        if (path_within(path, *folder))
            return true;
    return false;
}

struct layout {
    struct arena *arena;
    struct plan *plan;
    const char *root; /* NULL for the host's own. */
    const char *etc;  /* A copy to show in place of the host's /etc, or NULL. */
};

static bool is_copied(const struct layout *layout, const char *path)
{
    return layout->etc && path_within(path, "/etc");
}

static const char *on_host(const struct layout *layout, const char *path)
{
    if (is_copied(layout, path))
        return arena_printf(layout->arena, "%s%s", layout->etc, path_within(path, "/etc"));
    if (!layout->root)
        return path;
    return path_join(layout->arena, layout->root, path);
}

/* Whether the root has something at the mount's target that it can be laid over. */
static bool finds_mount_point(const struct layout *layout, const struct mount *mount)
{
    if (mount->kind == MOUNT_FILE || mount->kind == MOUNT_LINK)
        return false;
    struct stat status;
    if (file_look(AT_FDCWD, on_host(layout, mount->target), &status) < 0)
        return false;
    return !S_ISLNK(status.st_mode);
}

/* Whether the operator's mounts or sbx's own files need a name in this folder that is not there. */
static bool lacks_mount_point(const struct layout *layout, const char *folder)
{
    each (mount, layout->plan->mounts) {
        if (!path_below(mount->target, folder))
            continue;
        const char *parent = path_parent(layout->arena, mount->target);
        const struct mount *around = plan_mount_at(layout->plan, parent);
        bool lies_in_another_mount = around && path_below(around->target, folder);
        if (!lies_in_another_mount && !finds_mount_point(layout, mount))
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

/* Only files and folders are shown: no device, socket or FIFO. */
static void add_bind(struct layout *layout, const char *source, const char *path, mode_t mode)
{
    if (!S_ISDIR(mode) && !S_ISREG(mode))
        return;
    struct mount mount = {
        .kind = MOUNT_BIND, .flags = MOUNT_SYSTEM, .source = source, .target = path};
    if (S_ISDIR(mode))
        mount.flags |= MOUNT_IS_FOLDER;
    if (layout->root)
        mount.flags |= MOUNT_CALLERS;
    plan_add_mount(layout->arena, layout->plan, mount);
}

static void copy_link(struct layout *layout, const char *path)
{
    const char *text = path_link(layout->arena, AT_FDCWD, on_host(layout, path));
    if (text)
        add_link(layout, path, text);
}

/* Of the host, only /usr is shown whole. A link that leads elsewhere would dangle inside. */
static void show_hosts_link(struct layout *layout, const char *path)
{
    const char *real = path_real(layout->arena, path);
    struct stat status;
    if (!real) {
        copy_link(layout, path);
    } else if (!path_within(real, "/usr")) {
        if (file_follow(real, &status) == 0)
            add_bind(layout, real, path, status.st_mode);
    } else if (strchr(path + 1, '/')) {
        add_link(layout, path, real);
    } else {
        /* At the top it is relative, as on the host: /bin leads to usr/bin. */
        add_link(layout, path, real + 1);
    }
}

/* Returns false if the root has nothing at `path`, or another mount has taken its place. */
static bool look_at(const struct layout *layout, const char *path, struct stat *status)
{
    if (plan_mount_at(layout->plan, path))
        return false;
    return file_look(AT_FDCWD, on_host(layout, path), status) == 0;
}

static void show_if_link(struct layout *layout, const char *path)
{
    struct stat status;
    if (!look_at(layout, path, &status) || !S_ISLNK(status.st_mode))
        return;
    if (layout->root || is_copied(layout, path))
        copy_link(layout, path);
    else
        show_hosts_link(layout, path);
}

static int show_entries(struct layout *layout, const char *folder);

/* A folder that needs new names is rebuilt from its entries, since the real one is read-only. */
static void show_unless_link(struct layout *layout, const char *path)
{
    struct stat status;
    if (!look_at(layout, path, &status))
        return;
    if (S_ISDIR(status.st_mode) && lacks_mount_point(layout, path))
        (void)show_entries(layout, path);
    else
        add_bind(layout, on_host(layout, path), path, status.st_mode);
}

/* Links come first, because they move the mounts that lie behind them. */
static void show_all(struct layout *layout, const strings *paths)
{
    each (path, *paths)
        show_if_link(layout, *path);
    each (path, *paths)
        show_unless_link(layout, *path);
}

static int show_entries(struct layout *layout, const char *folder)
{
    strings names = {0};
    if (dir_names(layout->arena, AT_FDCWD, on_host(layout, folder), &names) < 0)
        return -1;
    strings paths = {0};
    each (name, names) {
        const char *path = path_join(layout->arena, folder, *name);
        /* The sandbox has its own. */
        if (index_of(WORDS("/dev", "/proc", "/sys"), path) < 0)
            *vec_push(layout->arena, &paths) = path;
    }
    show_all(layout, &paths);
    return 0;
}

/* Patterns are allowed for the entries of /etc only. */
strings root_listed_paths(struct arena *arena, bool with_etc)
{
    strings paths = {0};
    strings patterns = {0};
    each_line (line, arena, data_root) {
        if (!with_etc && after(line, "/etc/"))
            continue;
        if (strchr(line, '*'))
            *vec_push(arena, &patterns) = path_name(line);
        else
            *vec_push(arena, &paths) = line;
    }
    if (!patterns.count)
        return paths;
    cleanup_dir DIR *etc = dir_open(AT_FDCWD, "/etc/");
    each_entry (entry, etc)
        each (pattern, patterns)
            if (fnmatch(*pattern, entry->d_name, 0) == 0)
                *vec_push(arena, &paths) = path_join(arena, "/etc", entry->d_name);
    return paths;
}

static void move_generated_files(struct arena *arena, struct plan *plan)
{
    each (mount, plan->mounts)
        if (mount->kind == MOUNT_FILE && index_of(generated_in_etc, mount->target) >= 0)
            mount->target = path_join(arena, GENERATED_FOLDER, path_name(mount->target));
}

/* Debian's PostgreSQL makes no cluster, even a private one, unless these exist. */
static void add_service_folders(struct layout *layout)
{
    for (const char *const *folder = WORDS("/var/run/postgresql", "/var/log/postgresql"); *folder;
         folder++)
        if (!plan_mount_at(layout->plan, *folder) && is_folder(*folder))
            add_link(layout, *folder, "/tmp");
}

void plan_add_hosts_root(struct arena *arena, struct plan *plan, const char *etc)
{
    struct layout layout = {.arena = arena, .plan = plan, .etc = etc};
    strings paths = root_listed_paths(arena, !etc);
    show_all(&layout, &paths);
    add_service_folders(&layout);
    if (!etc)
        return;
    move_generated_files(arena, plan);
    show_unless_link(&layout, "/etc");
}

int plan_add_root(struct arena *arena, struct plan *plan, const char *root, sbx_error **err)
{
    struct layout layout = {.arena = arena, .plan = plan, .root = root};
    if (show_entries(&layout, "/") < 0)
        return fail_errno(err, "cannot read the root %s", root);
    return 0;
}
