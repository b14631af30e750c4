/* Announces a live mount, and opens one from inside its namespaces. */
#include "caller/history/live_mount.h"

#include "caller/changes/owner.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/host/mount_calls.h"

#include <dirent.h>
#include <linux/openat2.h>
#include <sched.h>

void live_mount_announce(const struct changes *changes, struct mount_namespaces namespaces)
{
    char text[96];
    struct stat status;
    if (fstat(namespaces.mounts, &status) < 0)
        return;
    snprintf(text, sizeof text, "%d %d %d %llu", getpid(), namespaces.user, namespaces.mounts,
             (unsigned long long)status.st_ino);
    if (symlinkat(text, changes->lock, CHANGES_MOUNTED) < 0)
        return;
}

struct visit {
    struct layers *layers;
    struct mount_namespaces namespaces;
    const char *paths[LAYER_COUNT];
};

static int open_layer_mount(struct layer *layer, const char *path)
{
    cleanup_fd int merged = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (merged < 0)
        return -1;
    layer->context = fspick(merged, "", FSPICK_EMPTY_PATH | FSPICK_CLOEXEC);
    if (layer->context >= 0) {
        layer->merged = fd_take(&merged);
        return 0;
    }
    /* It is a plain folder: this run does not use the layer. */
    if (errno == EINVAL)
        return 0;
    return -1;
}

/* Only a process inside may pick a mount. The user may then use what it gives from anywhere. */
static int open_from_inside(void *context)
{
    const struct visit *visit = context;
    if (visit->namespaces.user >= 0 && setns(visit->namespaces.user, CLONE_NEWUSER) < 0)
        return -1;
    if (setns(visit->namespaces.mounts, CLONE_NEWNS) < 0)
        return -1;
    each_layer (kind) {
        struct layer *layer = &visit->layers->of[kind];
        if (layer->upper >= 0 && open_layer_mount(layer, visit->paths[kind]) < 0)
            return -1;
    }
    return 0;
}

int live_mount_enter(struct layers *layers, struct mount_namespaces namespaces)
{
    cleanup_arena struct arena arena = {0};
    struct visit visit = {.layers = layers, .namespaces = namespaces};
    const char *folder = path_of_fd(&arena, layers->changes.lock);
    if (!folder)
        return -1;
    each_layer (kind)
        visit.paths[kind] = path_join(&arena, folder, layer_names(kind).merged);
    if (arena.failed)
        return fail_with(ENOMEM);
    layers_leave_mount(layers);
    layers->is_mounted = true;
    return in_child(open_from_inside, &visit, 0);
}

static int open_descriptor_of(long pid, long fd)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/fd/%ld", pid, fd);
    return open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

int live_mount_find(struct layers *layers)
{
    cleanup_arena struct arena arena = {0};
    cleanup_fd int user = -1;
    struct stat status;
    char *rest;
    const char *text = path_link(&arena, layers->changes.lock, CHANGES_MOUNTED);
    if (!text)
        return -1;
    long pid = strtol(text, &rest, 10);
    long user_number = strtol(rest, &rest, 10);
    cleanup_fd int mounts = open_descriptor_of(pid, strtol(rest, &rest, 10));
    if (mounts < 0 || fstat(mounts, &status) < 0)
        return -1;
    if (status.st_ino != strtoull(rest, NULL, 10))
        return fail_with(ESTALE);
    if (user_number >= 0) {
        user = open_descriptor_of(pid, user_number);
        if (user < 0)
            return -1;
    }
    return live_mount_enter(layers, (struct mount_namespaces){user, mounts});
}

int live_mount_refresh(const struct layer *layer)
{
    if (layer->context < 0)
        return 0;
    return fsconfig(layer->context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0);
}

bool live_mount_is_stuck_at(const struct layer *layer, const char *path)
{
    struct dirent64 entry;
    if (layer->merged < 0)
        return false;
    cleanup_fd int folder = open_resolved(layer->merged, path, O_RDONLY | O_DIRECTORY,
                                          RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH);
    return folder >= 0 && getdents64(folder, &entry, sizeof entry) < 0 && errno == ENOENT;
}
