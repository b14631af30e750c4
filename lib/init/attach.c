/* One function for each kind of mount, with the kernel's new calls and with mount(2) alone. */
#include "init/attach.h"

#include "common/base/file.h"
#include "init/mount_api.h"
#include "init/old_mounts.h"

#include <inttypes.h>
#include <linux/openat2.h>

static int receive_tree(struct root *root, sbx_error **err)
{
    cleanup_message struct message message = {0};
    if (expect_message(&root->inside->keeper, MSG_TREE, "the keeper", &message, err) < 0)
        return -1;
    return message_take_fd(&message);
}

static int open_source(struct root *root, const struct mount *mount, sbx_error **err)
{
    unsigned attributes = mount_attributes(mount_source_flags(mount));
    if (!(mount->flags & MOUNT_CALLERS))
        return tree_clone(AT_FDCWD, mount->source, true, attributes);
    if (!root->inside->plan->identity.remapped)
        return tree_clone_exactly(mount->source, true, attributes);
    /* Only the keeper can map the owner of root's files. */
    return receive_tree(root, err);
}

static void keep_folder(struct root *root, int tmpfs)
{
    *vec_push(&root->inside->arena, &root->folders) = fd_duplicate(tmpfs);
}

/* A tmpfs starts writable even if it is to be read-only, since mount points may be made in it. */
static unsigned tmpfs_attributes(const struct mount *mount)
{
    unsigned attributes = mount_attributes(mount->flags | MOUNT_WRITABLE);
    if (mount->flags & MOUNT_STRICT_ATIME)
        attributes |= MOUNT_ATTR_STRICTATIME;
    return attributes;
}

static int create_tmpfs(struct root *root, const struct mount *mount)
{
    struct arena *arena = &root->inside->arena;
    const char *options[7] = {"mode", arena_printf(arena, "%o", mount_mode(mount))};
    size_t count = 2;
    /* A size of 0 would mean no bound at all. Without one, the kernel allows half of the memory. */
    if (mount->size) {
        options[count++] = "size";
        options[count++] = arena_printf(arena, "%" PRIu64, mount->size);
    }
    if (mount->size && mount->inodes) {
        options[count++] = "nr_inodes";
        options[count++] = arena_printf(arena, "%" PRIu64, mount->inodes);
    }
    int tree = tree_create("tmpfs", options, tmpfs_attributes(mount));
    if (tree >= 0)
        keep_folder(root, tree);
    return tree;
}

/* Overlayfs wants its layers attached. They lie in a tmpfs, which the overlay then covers. */
static int create_cache(struct root *root, const struct mount *mount, int parent, const char *name,
                        sbx_error **err)
{
    cleanup_fd int lower = open_source(root, mount, err);
    if (lower < 0)
        return -1;
    cleanup_fd int layers = create_tmpfs(root, mount);
    if (layers < 0)
        return -1;
    if (tree_attach(layers, parent, name) < 0)
        return -1;
    if (fchdir(layers) < 0)
        return -1;
    return tree_overlay_here(lower, mount_attributes(mount->flags));
}

static int make_tree(struct root *root, const struct mount *mount, int parent, const char *name,
                     sbx_error **err)
{
    switch (mount->kind) {
    case MOUNT_TMPFS:
        return create_tmpfs(root, mount);
    case MOUNT_CACHE:
        if (mount->flags & MOUNT_LASTING)
            return receive_tree(root, err);
        return create_cache(root, mount, parent, name, err);
    case MOUNT_PROC:
        return tree_create("proc", WORDS(NULL), mount_attributes(MOUNT_WRITABLE | MOUNT_NOEXEC));
    case MOUNT_TERMINALS:
        return tree_create("devpts", WORDS("ptmxmode", "0666", "mode", "0620", "max", "64"),
                           mount_attributes(MOUNT_WRITABLE | MOUNT_NOEXEC | MOUNT_DEVICE));
    default:
        return open_source(root, mount, err);
    }
}

static int attach_old_tmpfs(struct root *root, const struct mount *mount, int parent,
                            const char *name)
{
    struct arena *arena = &root->inside->arena;
    const char *options = arena_printf(arena, "mode=%o", mount_mode(mount));
    if (mount->size)
        options = arena_printf(arena, "%s,size=%" PRIu64, options, mount->size);
    int tree = old_create("tmpfs", options, tmpfs_attributes(mount), parent, name);
    if (tree >= 0)
        keep_folder(root, tree);
    return tree;
}

static int open_old_source(const struct root *root, const struct mount *mount)
{
    if (!(mount->flags & MOUNT_CALLERS))
        return open(mount->source, O_PATH | O_CLOEXEC);
    /* mount(2) cannot map owners. */
    if (root->inside->plan->identity.remapped)
        return fail_with(ENOTSUP);
    return open_resolved(AT_FDCWD, mount->source, O_PATH, RESOLVE_NO_SYMLINKS);
}

static int attach_old_bind(const struct root *root, const struct mount *mount, int parent,
                           const char *name)
{
    unsigned flags = mount->flags;
    /* gVisor lets no device on a read-only mount be written. */
    if (flags & MOUNT_DEVICE)
        flags |= MOUNT_WRITABLE;
    cleanup_fd int source = open_old_source(root, mount);
    if (source < 0)
        return -1;
    return old_bind(source, mount_attributes(flags), parent, name);
}

static int attach_with_old_api(struct root *root, const struct mount *mount, int parent,
                               const char *name)
{
    unsigned for_kernel_files = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC;
    switch (mount->kind) {
    case MOUNT_PROC:
        return old_create("proc", "", for_kernel_files, parent, name);
    case MOUNT_TERMINALS:
        return old_create("devpts", "ptmxmode=0666", for_kernel_files, parent, name);
    case MOUNT_TMPFS:
        return attach_old_tmpfs(root, mount, parent, name);
    case MOUNT_BIND:
        return attach_old_bind(root, mount, parent, name);
    default:
        /* Such a kernel has no overlay for a cache. */
        return fail_with(ENOTSUP);
    }
}

int attach_mount(struct root *root, const struct mount *mount, int parent, const char *name,
                 sbx_error **err)
{
    if (root->inside->plan->kernel.old_mount_api)
        return attach_with_old_api(root, mount, parent, name);
    cleanup_fd int tree = make_tree(root, mount, parent, name, err);
    if (tree < 0)
        return -1;
    if (tree_attach(tree, parent, name) < 0)
        return -1;
    return fd_take(&tree);
}
