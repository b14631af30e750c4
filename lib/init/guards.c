/* Masks and read-only overmounts, and the pins that keep their folders from being renamed. */
#include "init/guards.h"

#include "common/base/file.h"
#include "common/base/lookup_log.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/host/route.h"
#include "common/plan/plan.h"
#include "common/protect/backups.h"
#include "init/mount_api.h"
#include "init/old_mounts.h"

#include <linux/openat2.h>
#include <sys/statvfs.h>

/* A path that may get a guard, as it is now. */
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
    if (spot->fd < 0)
        return -1;
    if (fstatvfs(spot->fd, &mounted) < 0)
        return -1;
    if (statx(spot->fd, "", AT_EMPTY_PATH, STATX_TYPE | STATX_SIZE | STATX_MODE, &spot->status) < 0)
        return -1;
    spot->mount_root = spot->status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
    spot->read_only = mounted.f_flag & ST_RDONLY;
    return 0;
}

/* What a search saw before it changed something says nothing of the next: lookup_record.h. */
static void note_change(const char *path)
{
    lookup_note(AT_FDCWD, path, LOOKUP_OTHER);
}

/* The next two mount over a spot. They fall back on mount(2) where the kernel has nothing else. */
static int cover(const struct spot *spot, int source, unsigned attributes)
{
    note_change(spot->path);
    /* gVisor holds on to the mounts that this covers, so later guards must still reach those. */
    cleanup_fd int tree = tree_clone_as_peer(source, attributes);
    if (tree >= 0)
        return tree_attach(tree, spot->fd, "");
    if (errno != ENOSYS)
        return -1;
    tree = old_bind(source, attributes, AT_FDCWD, spot->path);
    if (tree < 0)
        return -1;
    return 0;
}

static int cover_with_empty_folder(const struct spot *spot, unsigned attributes)
{
    note_change(spot->path);
    cleanup_fd int tree = tree_create("tmpfs", WORDS("mode", "1555"), attributes);
    if (tree >= 0)
        return tree_attach(tree, spot->fd, "");
    if (errno != ENOSYS)
        return -1;
    tree = old_create("tmpfs", "mode=1555", attributes, AT_FDCWD, spot->path);
    if (tree < 0)
        return -1;
    return 0;
}

static bool is_missing(void)
{
    return errno == ENOENT || errno == ENOTDIR;
}

static int cannot(const char *verb, const char *path, sbx_error **err)
{
    int code = errno;
    cleanup_arena struct arena arena = {0};
    const char *shown = quote_word(&arena, path);
    errno = code;
    error_set_errno(err, "cannot %s %s", verb, shown);
    if (code == ENOSPC)
        return fail_advice(err, "each takes a mount, and fs.mount-max is reached: hide a folder "
                                "above them instead");
    return -1;
}

/* A mount point cannot be renamed or removed. */
static int pin(const char *path)
{
    cleanup_spot struct spot spot = {.fd = -1};
    if (spot_open(&spot, path) < 0)
        return -1;
    if (spot.mount_root || spot.read_only)
        return 0;
    return cover(&spot, spot.fd, 0);
}

static int pin_parents(const char *path)
{
    cleanup_free char *folder = strdup(path);
    if (!folder)
        return -1;
    for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (pin(folder) < 0)
            return -1;
        *slash = '/';
    }
    return 0;
}

static int make_read_only(const char *path)
{
    cleanup_spot struct spot before = {.fd = -1};
    cleanup_spot struct spot spot = {.fd = -1};
    if (spot_open(&before, path) < 0)
        return -1;
    if (before.read_only)
        return 0;
    if (pin_parents(path) < 0)
        return -1;
    if (spot_open(&spot, path) < 0)
        return -1;
    return cover(&spot, spot.fd, MOUNT_ATTR_RDONLY);
}

int guard_read_only(const char *path, sbx_error **err)
{
    if (make_read_only(path) < 0 && !is_missing())
        return cannot("protect", path, err);
    return 0;
}

/* A mask is told from other mounts by its mode, which nothing else has. */
enum { MASK_FOLDER_MODE = 01555 };

static bool is_mask(const struct spot *spot)
{
    if (!spot->mount_root || !spot->read_only)
        return false;
    if (S_ISDIR(spot->status.stx_mode))
        return (spot->status.stx_mode & 07777) == MASK_FOLDER_MODE;
    return S_ISREG(spot->status.stx_mode) && spot->status.stx_size == 0;
}

bool guards_hide(const char *path)
{
    cleanup_arena struct arena arena = {0};
    cleanup_spot struct spot spot = {.fd = -1};
    struct stat status;
    struct stat empty;
    /* What is missing from a mask's folder is hidden with it. */
    while (stat(path, &status) < 0) {
        if (errno != ENOENT || equal(path, ".") || arena.failed)
            return false;
        path = path_parent(&arena, path);
        if (!*path)
            path = ".";
    }
    if (S_ISDIR(status.st_mode)) {
        if ((status.st_mode & 07777) != MASK_FOLDER_MODE)
            return false;
        const char *real = path_real(&arena, path);
        return real && spot_open(&spot, real) == 0 && is_mask(&spot);
    }
    if (status.st_size != 0 || stat(EMPTY_FILE, &empty) < 0)
        return false;
    return status.st_dev == empty.st_dev && status.st_ino == empty.st_ino;
}

static int mask(const char *path)
{
    cleanup_spot struct spot spot = {.fd = -1};
    if (pin_parents(path) < 0)
        return -1;
    if (spot_open(&spot, path) < 0)
        return -1;
    if (is_mask(&spot))
        return 0;
    if (S_ISDIR(spot.status.stx_mode))
        return cover_with_empty_folder(&spot, mount_attributes(MOUNT_NOEXEC));
    cleanup_fd int empty = open(EMPTY_FILE, O_PATH | O_CLOEXEC);
    /* A missing file would be taken for a missing path, and then nothing would be hidden. */
    if (empty < 0)
        return fail_with(EIO);
    return cover(&spot, empty, mount_attributes(MOUNT_NOEXEC));
}

/* A command could plant a link that would have sbx mask the system itself. */
static bool is_system(const char *path)
{
    bool is_top_level = !strchr(path + 1, '/');
    return is_top_level || path_within(path, "/dev") || path_within(path, "/proc");
}

struct hiding {
    struct glob_search search;
    strings originals; /* The paths whose backups are still to be hidden. */
    struct mask_list *masks;
};

static void list_mask(const struct hiding *hiding, const char *path)
{
    if (hiding->masks)
        strings_add(hiding->masks->arena, &hiding->masks->paths, path);
}

/*
 * What links lead to is hidden, since that is what a reader gets. Without one of them the next run
 * would not know what to hide, so they are pinned. With `named` that holds even if the path leads
 * nowhere: it may leave the sandbox's view, and come back into it on the host.
 */
static int hide_through_links(struct hiding *hiding, const char *path, bool named)
{
    cleanup_arena struct arena arena = {0};
    struct route route = route_find(&arena, "/", path);
    if (arena.failed)
        return fail_with(ENOMEM);
    if (!route.exists && !named)
        return 0;
    each (waypoint, route.waypoints) {
        /* gVisor cannot mount over a link. Any other failure is noted. */
        if (!sticky_error_if(pin_parents(*waypoint) < 0))
            sticky_error_if(pin(*waypoint) < 0);
    }
    if (!route.exists || is_system(route.end))
        return 0;
    strings_add(hiding->search.arena, &hiding->originals, route.end);
    list_mask(hiding, route.end);
    return mask(route.end);
}

static int hide(struct hiding *hiding, const char *path, bool named)
{
    cleanup_spot struct spot spot = {.fd = -1};
    if (spot_open(&spot, path) < 0) {
        if (errno == ELOOP)
            return hide_through_links(hiding, path, named);
        return -1;
    }
    if (S_ISLNK(spot.status.stx_mode))
        return hide_through_links(hiding, path, named);
    list_mask(hiding, path);
    if (is_mask(&spot))
        return 0;
    return mask(path);
}

static int hide_if_there(struct hiding *hiding, const char *path, bool named, sbx_error **err)
{
    if (hide(hiding, path, named) == 0)
        return 0;
    /* What init cannot reach with its capabilities, no command can. */
    if (is_missing() || errno == EACCES)
        return 0;
    return cannot("hide", path, err);
}

int guard_hide(const char *path, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct hiding hiding = {.search.arena = &arena};
    return hide_if_there(&hiding, path, true, err);
}

/* It follows no link, since one could lead out of the cache to a file of the host. */
static int remove_from_cache(const char *path)
{
    cleanup_arena struct arena arena = {0};
    cleanup_fd int folder = open_resolved(AT_FDCWD, path_parent(&arena, path), O_PATH | O_DIRECTORY,
                                          RESOLVE_NO_SYMLINKS);
    if (folder < 0)
        return -1;
    if (!file_exists(AT_FDCWD, path))
        return -1;
    note_change(path);
    return unlinkat(folder, path_name(path), 0);
}

static int hide_matches(struct hiding *hiding, const char *pattern, const strings *skipped,
                        sbx_error **err)
{
    struct glob_search *search = &hiding->search;
    strings found = {0};
    bool in_cache = *pattern == HIDDEN_IN_CACHE;
    if (in_cache)
        pattern++;
    const char *literal = glob_literal(search->arena, pattern);
    if (glob_find(search, pattern, skipped, &found, err) < 0)
        return -1;
    each (path, found) {
        *vec_push(search->arena, &hiding->originals) = *path;
        if (in_cache && remove_from_cache(*path) == 0)
            continue;
        if (hide_if_there(hiding, *path, literal != NULL, err) < 0)
            return -1;
    }
    return 0;
}

static int hide_backups(struct hiding *hiding, const strings *spared, sbx_error **err)
{
    strings backups = {0};
    if (backups_find(&hiding->search, &hiding->originals, &backups, err) < 0)
        return -1;
    each (path, backups)
        if (!strings_have(spared, *path) && hide_if_there(hiding, *path, false, err) < 0)
            return -1;
    return 0;
}

int guards_apply(const strings *read_only, const strings *hidden, struct mask_list *masks,
                 sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct hiding hiding = {.search.arena = &arena, .masks = masks};
    strings skipped = {0};
    strings spared = {0};
    sticky_error_reset();
    each (path, *read_only)
        if (guard_read_only(*path, err) < 0)
            return -1;
    each (entry, *hidden) {
        if (**entry == HIDDEN_SEARCHED) {
            *vec_push(&arena, &skipped) = *entry + 1;
            continue;
        }
        if (**entry == HIDDEN_NO_BACKUP) {
            *vec_push(&arena, &spared) = *entry + 1;
            continue;
        }
        if (hide_matches(&hiding, *entry, &skipped, err) < 0)
            return -1;
        skipped = (strings){0};
    }
    if (hide_backups(&hiding, &spared, err) < 0)
        return -1;
    return sticky_error_check("search for the paths to hide", err);
}
