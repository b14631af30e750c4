/* Masks and read-only overmounts, and the pins that keep their folders from being renamed. */
#include "inside/guards.h"

#include "base/file.h"
#include "base/path.h"
#include "inside/mount_api.h"
#include "inside/old_mounts.h"

#include <fnmatch.h>
#include <linux/openat2.h>
#include <sys/statvfs.h>

enum { GLOB_DEPTH_MAX = 64 };

struct spot {
    const char *path;
    int fd;
    struct statx status;
    bool mount_root, read_only;
};

static void spot_close(struct spot *spot)
{
    fd_close(&spot->fd);
}

#define cleanup_spot __attribute__((cleanup(spot_close)))

/* A link at the end of the path is opened as itself. */
static int spot_open(struct spot *spot, const char *path)
{
    struct statvfs mounted;
    spot->path = path;
    spot->fd = open_resolved(AT_FDCWD, path, O_PATH | O_NOFOLLOW, RESOLVE_NO_SYMLINKS);
    if (spot->fd < 0 || fstatvfs(spot->fd, &mounted) < 0 ||
        statx(spot->fd, "", AT_EMPTY_PATH, STATX_TYPE | STATX_SIZE | STATX_MODE, &spot->status) < 0)
        return -1;
    spot->mount_root = spot->status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
    spot->read_only = mounted.f_flag & ST_RDONLY;
    return 0;
}

/* Mounts `source` over a spot or, with -1, an empty folder. */
static int cover(const struct spot *spot, int source, unsigned attributes)
{
    cleanup_fd int tree = source < 0 ? tree_create("tmpfs", WORDS("mode", "1555"), attributes)
                                     : tree_clone(source, "", true, attributes);
    if (tree >= 0 || errno != ENOSYS)
        return tree < 0 ? -1 : tree_attach(tree, spot->fd, "");
    tree = source < 0 ? old_create("tmpfs", "mode=1555", attributes, AT_FDCWD, spot->path)
                      : old_bind(source, attributes, AT_FDCWD, spot->path);
    return tree < 0 ? -1 : 0;
}

/* A mount point cannot be renamed or removed, so each folder on the way becomes one. */
static int pin_parents(const char *path)
{
    char folder[PATH_MAX];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        cleanup_spot struct spot spot = {.fd = -1};
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        if (spot_open(&spot, folder) < 0 ||
            (!spot.mount_root && !spot.read_only && cover(&spot, spot.fd, 0) < 0))
            return -1;
    }
    return 0;
}

static bool is_missing(void)
{
    return errno == ENOENT || errno == ENOTDIR;
}

static int make_read_only(const char *path)
{
    cleanup_spot struct spot before = {.fd = -1};
    cleanup_spot struct spot spot = {.fd = -1};
    if (spot_open(&before, path) < 0 || before.read_only)
        return before.fd >= 0 && before.read_only ? 0 : -1;
    if (pin_parents(path) < 0 || spot_open(&spot, path) < 0)
        return -1;
    return cover(&spot, spot.fd, MOUNT_ATTR_RDONLY);
}

int guard_read_only(const char *path, sbx_error **err)
{
    return make_read_only(path) == 0 || is_missing() ? 0
                                                     : fail_errno(err, "cannot protect %s", path);
}

/* A mask is told from other mounts by its mode, which nothing else has. */
enum { MASK_FOLDER_MODE = 01555 };

static int hide(const char *path)
{
    cleanup_spot struct spot spot = {.fd = -1};
    if (pin_parents(path) < 0 || spot_open(&spot, path) < 0)
        return -1;
    bool folder = S_ISDIR(spot.status.stx_mode);
    if (spot.mount_root && spot.read_only &&
        (folder ? (spot.status.stx_mode & 07777) == MASK_FOLDER_MODE
                : S_ISREG(spot.status.stx_mode) && spot.status.stx_size == 0))
        return 0;
    cleanup_fd int empty = folder ? -1 : open(EMPTY_FILE, O_PATH | O_CLOEXEC);
    /* Without it, nothing is hidden: that must not pass for a path that is missing. */
    if (!folder && empty < 0)
        return errno = EIO, -1;
    return cover(&spot, empty, mount_attributes(MOUNT_NOEXEC));
}

int guard_hide(const char *path, sbx_error **err)
{
    /* What a link leads to is hidden, since that is what a reader gets. */
    char real[PATH_MAX];
    if (!realpath(path, real))
        return is_missing() || errno == ELOOP || errno == EACCES
                   ? 0
                   : fail_errno(err, "cannot hide %s", path);
    /* A command could plant a link that would have sbx mask the system itself. */
    if (!equal(real, path) &&
        (!strchr(real + 1, '/') || path_within(real, "/dev") || path_within(real, "/proc")))
        return 0;
    /* Without the link, the next run would not know what to hide. */
    if (!equal(real, path))
        doubt_if(make_read_only(path) < 0);
    return hide(real) == 0 || is_missing() ? 0 : fail_errno(err, "cannot hide %s", path);
}

/* Hides the matches of `pattern` below `folder`. "**" stands for any number of folders. */
static int hide_matches(const char *folder, const char *pattern, int depth, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    pattern += strspn(pattern, "/");
    if (!*pattern || equal(pattern, "**"))
        return guard_hide(folder, err);
    if (depth > GLOB_DEPTH_MAX)
        return fail(err, ELOOP, "cannot search %s for paths to hide: it is nested too deeply",
                    folder);
    const char *step = arena_slice(&arena, pattern, strcspn(pattern, "/")),
               *rest = pattern + strlen(step);
    if (!strpbrk(step, "*?[\\"))
        return arena.failed ? fail_memory(err)
                            : hide_matches(path_join(&arena, folder, step), rest, depth, err);

    bool any_depth = equal(step, "**");
    if (any_depth && hide_matches(folder, rest, depth, err) < 0)
        return -1;
    cleanup_dir DIR *listing = dir_open(AT_FDCWD, arena_printf(&arena, "%s/.", folder));
    if (!listing && !is_missing() && errno != EACCES && errno != ELOOP)
        return fail_errno(err, "cannot search %s for paths to hide", folder);
    each_entry (entry, listing)
        if ((any_depth ? entry_is_folder(listing, entry) : fnmatch(step, entry->d_name, 0) == 0) &&
            hide_matches(path_join(&arena, folder, entry->d_name), any_depth ? pattern : rest,
                         depth + 1, err) < 0)
            return -1;
    return arena.failed ? fail_memory(err) : 0;
}

int guards_apply(const strings *read_only, const strings *hidden_patterns, sbx_error **err)
{
    doubt_reset();
    each (path, *read_only)
        if (guard_read_only(*path, err) < 0)
            return -1;
    each (pattern, *hidden_patterns)
        if (hide_matches("/", *pattern, 0, err) < 0)
            return -1;
    return doubt_check("search for the paths to hide", err);
}
