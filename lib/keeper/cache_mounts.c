/* Mounts a pool's lasting caches, and copies them for one sandbox: caller/run/shared_caches.h. */
#include "init/mount_api.h"
#include "init/userns.h"
#include "keeper/keeper.h"

#include <inttypes.h>
#include <sched.h>

/* In the caches' own namespace, their tmpfs covers this folder. Each is at NUMBER/cache in it. */
#define CACHES_FOLDER "/dev"
#define BYTES_FOR_AN_INODE (2 * KIB)

/* Returns the host's cache, read-only. */
static int open_lower(const struct mount *mount, const struct identity *identity,
                      struct owner_map *map, sbx_error **err)
{
    if (identity->remapped)
        return tree_clone_owned(mount->source, 0, identity, map, err);
    int tree = tree_clone_exactly(mount->source, true, mount_attributes(0));
    if (tree < 0)
        return fail_errno(err, "cannot mount %s", mount->source);
    return tree;
}

static int create_memory(struct arena *arena, const struct caches_request *request)
{
    const char *size = arena_printf(arena, "%" PRIu64, request->size);
    const char *inodes = arena_printf(arena, "%" PRIu64, request->size / BYTES_FOR_AN_INODE);
    cleanup_fd int memory =
        tree_create("tmpfs", WORDS("mode", "0755", "size", size, "nr_inodes", inodes),
                    mount_attributes(MOUNT_WRITABLE));
    if (memory < 0)
        return -1;
    if (tree_attach(memory, AT_FDCWD, CACHES_FOLDER) < 0)
        return -1;
    return fd_take(&memory);
}

/* `lower` is -1 where the host has no such cache. */
static int mount_cache(int memory, const char *number, int lower)
{
    if (fchdir(memory) < 0)
        return -1;
    if (mkdir(number, 0700) < 0)
        return -1;
    if (chdir(number) < 0)
        return -1;
    if (mkdir("cache", 0755) < 0)
        return -1;
    if (lower < 0)
        return 0;
    cleanup_fd int overlay = tree_overlay_here(lower, mount_attributes(MOUNT_WRITABLE));
    if (overlay < 0)
        return -1;
    return tree_attach(overlay, AT_FDCWD, "cache");
}

/* The keeper ends right after this, which closes what it has opened. Returns the tmpfs. */
static int mount_caches(struct arena *arena, const struct caches_request *request, sbx_error **err)
{
    cleanup_owner_map struct owner_map map = {.userns = -1};
    VEC(int) lowers = {0};
    each (mount, request->mounts) {
        int lower = mount->source ? open_lower(mount, &request->identity, &map, err) : -1;
        if (mount->source && lower < 0)
            return -1;
        *vec_push(arena, &lowers) = lower;
    }
    if (arena->failed)
        return fail_memory(err);
    cleanup_fd int memory = create_memory(arena, request);
    if (memory < 0)
        return fail_errno(err, "cannot make a folder in memory");
    if (request->identity.remapped && overlay_act_as(&request->identity) < 0)
        return fail_errno(err, "cannot act as the commands' user");
    for (size_t i = 0; i < lowers.count; i++)
        if (mount_cache(memory, arena_printf(arena, "%zu", i), lowers.items[i]) < 0)
            return fail_errno(err, "cannot mount %s", request->mounts.items[i].target);
    return fd_take(&memory);
}

int caches_serve(struct channel *caller, const struct message *message, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct caches_request request = {0};
    if (message_decode(message, caches_request_codec, &request, &arena) < 0)
        return fail_errno(err, "cannot read the request for caches");
    if (overlay_make_namespaces(&request.identity, "shared caches", err) < 0)
        return -1;
    cleanup_fd int memory = mount_caches(&arena, &request, err);
    if (memory < 0)
        return -1;
    struct outgoing tree = {.type = MSG_TREE, .fds = &memory, .fd_count = 1};
    if (channel_send_blocking(caller, &tree) < 0)
        return fail_errno(err, "cannot hand over the caches");
    if (overlay_send_namespaces(caller, &request.identity) < 0)
        return fail_errno(err, "cannot hand over the caches");
    return 0;
}

struct cloning {
    const struct message *namespaces;
    int *trees;
    size_t count;
    int failure; /* An errno, or 0. */
};

/*
 * An overlay remembers which names it did not find, also once the host has them. Configuring it
 * again, with no change, makes it forget. For a plain folder that fails, and is not needed.
 */
static void forget_lookups(const char *path)
{
    cleanup_fd int context = fspick(AT_FDCWD, path, FSPICK_CLOEXEC);
    if (context >= 0)
        (void)fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0);
}

static int enter_and_clone(const struct cloning *cloning)
{
    for (size_t i = 0; i < cloning->namespaces->fd_count; i++)
        if (setns(cloning->namespaces->fds[i], 0) < 0)
            return -1;
    for (size_t i = 0; i < cloning->count; i++) {
        char path[64];
        snprintf(path, sizeof path, CACHES_FOLDER "/%zu/cache", i);
        forget_lookups(path);
        cloning->trees[i] = tree_clone(AT_FDCWD, path, false, mount_attributes(MOUNT_WRITABLE));
        if (cloning->trees[i] < 0)
            return -1;
    }
    return 0;
}

static int cloning_main(void *argument)
{
    struct cloning *cloning = argument;
    cloning->failure = enter_and_clone(cloning) < 0 ? errno : 0;
    return 0;
}

/* There is no way back out of a user namespace, so a child enters it. It shares the descriptors. */
int caches_take(struct keeper *keeper, const struct message *message, sbx_error **err)
{
    _Alignas(64) char stack[32 * 1024];
    cleanup_fd int pidfd = -1;
    struct cloning cloning = {.namespaces = message, .failure = ECHILD};
    if (message_value(message, &cloning.count, sizeof cloning.count) < 0)
        return fail_errno(err, "cannot read which caches there are");
    cloning.trees = arena_alloc(&keeper->arena, cloning.count * sizeof *cloning.trees);
    if (!cloning.trees)
        return fail_memory(err);
    if (process_clone(cloning_main, stack + sizeof stack,
                      CLONE_VM | CLONE_VFORK | CLONE_FILES | CLONE_PIDFD, &cloning, &pidfd) < 0)
        return fail_errno(err, "cannot reach the shared caches");
    process_reap(pidfd);
    errno = cloning.failure;
    if (cloning.failure)
        return fail_errno(err, "cannot reach the shared caches");
    keeper->init.caches.items = cloning.trees;
    keeper->init.caches.count = cloning.count;
    return 0;
}
