/* Makes the folders of named volumes, and fills a new one from the root. */
#include "caller/run/named_volumes.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/random.h"

#include <linux/openat2.h>

enum { DEPTH_MAX = 128 };

/* A copy is the caller's own file, so it must not be setuid, nor let other users write. */
#define COPIED_MODE_BITS 0755

static int copy_entries(int from, int to, unsigned depth);

static int copy_file(int from, int to, const char *name, mode_t mode)
{
    cleanup_fd int source = open_beneath(from, name, O_RDONLY | O_NONBLOCK);
    if (source < 0)
        return -1;
    cleanup_fd int copy = openat(to, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (copy < 0)
        return -1;
    if (fd_copy_sparse(source, copy) < 0)
        return -1;
    return fchmod(copy, mode & COPIED_MODE_BITS);
}

static int copy_link(int from, int to, const char *name)
{
    cleanup_arena struct arena arena = {0};
    const char *text = path_link(&arena, from, name);
    if (!text)
        return -1;
    return symlinkat(text, to, name);
}

static int copy_folder(int from, int to, const char *name, mode_t mode, unsigned depth)
{
    cleanup_fd int source = open_beneath(from, name, O_RDONLY | O_DIRECTORY);
    if (source < 0)
        return -1;
    if (mkdirat(to, name, 0700) < 0)
        return -1;
    cleanup_fd int copy = open_beneath(to, name, O_RDONLY | O_DIRECTORY);
    if (copy < 0)
        return -1;
    if (copy_entries(source, copy, depth + 1) < 0)
        return -1;
    return fchmod(copy, (mode & COPIED_MODE_BITS) | S_IRWXU);
}

/* A device, socket or FIFO has no contents, and is left out. */
static int copy_entry(int from, int to, const char *name, unsigned depth)
{
    struct stat status;
    int result = 0;
    if (fstatat(from, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    if (S_ISREG(status.st_mode))
        result = copy_file(from, to, name, status.st_mode);
    else if (S_ISLNK(status.st_mode))
        result = copy_link(from, to, name);
    else if (S_ISDIR(status.st_mode))
        result = copy_folder(from, to, name, status.st_mode, depth);
    else
        return 0;
    if (result < 0)
        return -1;
    const struct timespec times[] = {status.st_atim, status.st_mtim};
    return utimensat(to, name, times, AT_SYMLINK_NOFOLLOW);
}

static int copy_entries(int from, int to, unsigned depth)
{
    cleanup_arena struct arena arena = {0};
    strings names = {0};
    if (depth > DEPTH_MAX)
        return fail_with(ELOOP);
    if (dir_names(&arena, from, ".", &names) < 0)
        return -1;
    if (arena.failed)
        return fail_with(ENOMEM);
    each (name, names)
        if (copy_entry(from, to, *name, depth) < 0)
            return -1;
    return 0;
}

static bool is_empty(int dir, const char *path)
{
    cleanup_dir DIR *folder = dir_open(dir, path);
    return folder && !dir_next(folder);
}

static int copy_and_rename(int from, const char *draft, const char *folder)
{
    cleanup_fd int to = open(draft, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (to < 0)
        return -1;
    if (copy_entries(from, to, 0) < 0)
        return -1;
    if (rename(draft, folder) == 0)
        return 0;
    /* Another run has filled it meanwhile. */
    if (errno == ENOTEMPTY || errno == EEXIST)
        return 0;
    return -1;
}

/* The copy is made beside the volume, so that no run ever finds a part of it. */
static int fill_from(int from, const char *folder)
{
    cleanup_arena struct arena arena = {0};
    char token[17];
    if (random_token(token, sizeof token) < 0)
        return -1;
    const char *draft = arena_printf(&arena, "%s/.new-%s", path_parent(&arena, folder), token);
    if (arena.failed)
        return fail_with(ENOMEM);
    if (mkdir(draft, 0700) < 0)
        return -1;
    int result = copy_and_rename(from, draft, folder);
    int code = errno;
    (void)remove_tree(AT_FDCWD, draft);
    errno = code;
    return result;
}

static int fill(const struct volume *volume, const char *root)
{
    cleanup_fd int top = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (top < 0)
        return -1;
    /* A link in an image must not lead to the host's files. */
    cleanup_fd int from = open_resolved(top, volume->target, O_RDONLY | O_DIRECTORY,
                                        RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
    if (from < 0 && errno == ENOENT)
        return 0;
    if (from < 0)
        return -1;
    if (is_empty(from, "."))
        return 0;
    return fill_from(from, volume->source);
}

static int make_volume(const struct volume *volume, const char *root, sbx_error **err)
{
    if (make_folders(volume->source, 0700) < 0) {
        error_set_errno(err, "cannot make the volume %s", volume->source);
        return fail_advice(err, "set XDG_DATA_HOME to a folder that you can write");
    }
    if (!root || volume->stays_empty)
        return 0;
    if (is_empty(AT_FDCWD, volume->source) && fill(volume, root) < 0) {
        error_set_errno(err, "cannot copy the root's %s into the volume %s", volume->target,
                        volume->source);
        return fail_advice(err, "to start it empty, add the label nocopy");
    }
    return 0;
}

int named_volumes_make(const struct resolved_policy *resolved, sbx_error **err)
{
    each (volume, resolved->settings.volumes)
        if (volume->is_named && make_volume(volume, resolved->root, err) < 0)
            return -1;
    return 0;
}
