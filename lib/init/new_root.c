/* Carries out mounts. Every target is reached from the new root without following a link. */
#include "init/new_root.h"

#include "common/base/file.h"
#include "common/base/proc.h"
#include "common/base/path.h"
#include "init/mount_api.h"

#include "init/old_mounts.h"

#include <inttypes.h>
#include <linux/openat2.h>
#include <sched.h>

static int set_propagation(int tree, unsigned long propagation)
{
    return mount_setattr(tree, "", AT_EMPTY_PATH, &(struct mount_attr){.propagation = propagation},
                         sizeof(struct mount_attr));
}

/* gVisor gives a mount namespace to the old user namespace if both are made at once. No plan shows
 * the host's /sys there. */
static int begin_with_old_api(struct root *root, sbx_error **err)
{
    if (unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
        (root->fd = old_create("tmpfs", "mode=0755", MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV, AT_FDCWD,
                               "/sys")) >= 0 &&
        ruleset_grant(&root->inside->ruleset, root->fd, MOUNT_IS_FOLDER) == 0)
        return 0;
    error_set_errno(err, "cannot make the new root");
    return fail_advice(err, "this needs Linux 5.15, or a gVisor of 2024 or later");
}

int root_begin(struct root *root, sbx_error **err)
{
    if (root->inside->plan->kernel.old_mount_api)
        return begin_with_old_api(root, err);
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return fail_errno(err, "cannot make the mounts private");
    root->fd = tree_create("tmpfs", WORDS("mode", "0755"), MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
    /* Unbindable, so that a copy of the host's / does not take the new root along. */
    if (root->fd < 0 || tree_attach(root->fd, AT_FDCWD, "/") < 0 ||
        set_propagation(root->fd, MS_UNBINDABLE) < 0 ||
        ruleset_grant(&root->inside->ruleset, root->fd, MOUNT_IS_FOLDER) < 0)
        return fail_errno(err, "cannot make the new root");
    return 0;
}

/* Nothing is ever made in a folder of the user's, not even a mount point. */
static bool may_create(const struct root *root, const char *path)
{
    const struct mount *around =
        plan_mount_at(root->inside->plan, path_parent(&root->inside->arena, path));
    return !around || around->kind != MOUNT_BIND || (around->flags & MOUNT_OURS);
}

static int open_or_make_parent(struct root *root, const char *path, const char **name)
{
    int parent = open_parent(root->fd, path, name);
    if (parent >= 0 || errno != ENOENT)
        return parent;
    const char *folder = path_parent(&root->inside->arena, path), *folder_name;
    if (!*folder || !may_create(root, folder))
        return errno = ENOENT, -1;
    cleanup_fd int above = open_or_make_parent(root, folder, &folder_name);
    if (above < 0 || mkdirat(above, folder_name, 0755) < 0)
        return -1;
    return open_parent(root->fd, path, name);
}

static int write_payload(struct root *root, int parent, const char *name)
{
    cleanup_message struct message message = {0};
    cleanup_fd int file = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0555);
    if (file < 0 ||
        expect_message(&root->inside->keeper, MSG_TREE, "the keeper", &message, NULL) < 0)
        return -1;
    return fd_copy_sparse(message.fds[0], file);
}

static int make_entry(const struct mount *mount, int parent, const char *name)
{
    if (mount->kind == MOUNT_LINK)
        return symlinkat(mount->text, parent, name);
    if (mount->flags & MOUNT_IS_FOLDER)
        return mkdirat(parent, name, 0755);
    if (mount->kind != MOUNT_FILE)
        return mknodat(parent, name, S_IFREG | 0444, 0);
    cleanup_fd int file = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    return file < 0 ? -1 : fd_write_all(file, mount->text, strlen(mount->text));
}

static int open_source(struct root *root, const struct mount *mount, sbx_error **err)
{
    cleanup_message struct message message = {0};
    unsigned attributes = mount_attributes(mount->kind == MOUNT_CACHE ? 0 : mount->flags);
    if (!(mount->flags & MOUNT_CALLERS))
        return tree_clone(AT_FDCWD, mount->source, true, attributes);
    if (!root->inside->plan->identity.remapped)
        return tree_clone_exactly(mount->source, true, attributes);
    return expect_message(&root->inside->keeper, MSG_TREE, "the keeper", &message, err) < 0
               ? -1
               : message_take_fd(&message);
}

static int create_tmpfs(struct root *root, const struct mount *mount)
{
    struct arena *arena = &root->inside->arena;
    const char *options[] = {
        "mode",      arena_printf(arena, "%o", mount->mode ? mount->mode : 0700),
        "size",      arena_printf(arena, "%" PRIu64, mount->size),
        "nr_inodes", arena_printf(arena, "%" PRIu64, mount->inodes),
        NULL};
    /* A size of 0 would mean no bound at all; the kernel's own is half of the memory. */
    if (!mount->inodes)
        options[4] = NULL;
    if (!mount->size)
        options[2] = NULL;
    int tree = tree_create("tmpfs", options, mount_attributes(mount->flags | MOUNT_WRITABLE));
    if (tree >= 0)
        *vec_push(arena, &root->folders) = fd_duplicate(tree);
    return tree;
}

/* Overlayfs wants its layers attached. They lie in a tmpfs, which the overlay then covers. */
static int create_cache(struct root *root, const struct mount *mount, int parent, const char *name,
                        sbx_error **err)
{
    cleanup_fd int lower = open_source(root, mount, err);
    cleanup_fd int layers = lower < 0 ? -1 : create_tmpfs(root, mount);
    if (layers < 0 || tree_attach(layers, parent, name) < 0 || fchdir(layers) < 0 ||
        mkdir("lower", 0700) < 0 || mkdir("upper", 0755) < 0 || mkdir("work", 0700) < 0 ||
        tree_attach(lower, layers, "lower") < 0)
        return -1;
    return tree_create(
        "overlay",
        WORDS("lowerdir", "lower", "upperdir", "upper", "workdir", "work", "userxattr", ""),
        mount_attributes(mount->flags));
}

static int make_tree(struct root *root, const struct mount *mount, int parent, const char *name,
                     sbx_error **err)
{
    switch (mount->kind) {
    case MOUNT_TMPFS:
        return create_tmpfs(root, mount);
    case MOUNT_CACHE:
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

static int attach_with_old_api(struct root *root, const struct mount *mount, int parent,
                               const char *name)
{
    struct arena *arena = &root->inside->arena;
    /* gVisor lets no device on a read-only mount be written. */
    unsigned attributes =
        mount_attributes(mount->flags | (mount->flags & MOUNT_DEVICE ? MOUNT_WRITABLE : 0));
    if (mount->kind == MOUNT_PROC || mount->kind == MOUNT_TERMINALS)
        return old_create(mount->kind == MOUNT_PROC ? "proc" : "devpts",
                          mount->kind == MOUNT_PROC ? "" : "ptmxmode=0666",
                          MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC, parent, name);
    if (mount->kind == MOUNT_TMPFS) {
        const char *size = mount->size ? arena_printf(arena, ",size=%" PRIu64, mount->size) : "";
        int tree = old_create(
            "tmpfs", arena_printf(arena, "mode=%o%s", mount->mode ? mount->mode : 0700, size),
            mount_attributes(mount->flags | MOUNT_WRITABLE), parent, name);
        if (tree >= 0)
            *vec_push(arena, &root->folders) = fd_duplicate(tree);
        return tree;
    }
    /* There is neither an overlay nor a mapping of owners. */
    if (mount->kind != MOUNT_BIND ||
        (root->inside->plan->identity.remapped && (mount->flags & MOUNT_CALLERS)))
        return errno = ENOTSUP, -1;
    cleanup_fd int source =
        mount->flags & MOUNT_CALLERS
            ? open_resolved(AT_FDCWD, mount->source, O_PATH, RESOLVE_NO_SYMLINKS)
            : open(mount->source, O_PATH | O_CLOEXEC);
    return old_bind(source, attributes, parent, name);
}

/* The rule for the root covers reading everything in it, so only further rights need one. */
static int grant(const struct root *root, const struct mount *mount, int tree)
{
    bool kernel_files = mount->kind == MOUNT_PROC || mount->kind == MOUNT_TERMINALS;
    unsigned flags = mount->flags | (kernel_files ? MOUNT_DEVICE : 0);
    if (!(flags & (MOUNT_WRITABLE | MOUNT_DEVICE | MOUNT_SOCKET)))
        return 0;
    return ruleset_grant(&root->inside->ruleset, tree, flags);
}

static int add(struct root *root, const struct mount *mount, sbx_error **err)
{
    const char *name;
    cleanup_fd int parent = open_or_make_parent(root, mount->target, &name);
    if (parent < 0)
        return -1;
    if (mount->kind == MOUNT_PAYLOAD)
        return write_payload(root, parent, name);
    if (may_create(root, mount->target)) {
        if (make_entry(mount, parent, name) < 0 && errno != EEXIST)
            return -1;
    } else if (!file_exists(parent, name)) {
        return -1;
    }
    if (mount->kind == MOUNT_FOLDER || mount->kind == MOUNT_FILE || mount->kind == MOUNT_LINK)
        return 0;
    bool old = root->inside->plan->kernel.old_mount_api;
    cleanup_fd int tree = old ? attach_with_old_api(root, mount, parent, name)
                              : make_tree(root, mount, parent, name, err);
    if (tree < 0 || (!old && tree_attach(tree, parent, name) < 0))
        return -1;
    return grant(root, mount, tree);
}

static bool is_hosts_system(const struct mount *mount)
{
    return mount->kind == MOUNT_BIND &&
           (mount->flags & (MOUNT_SYSTEM | MOUNT_CALLERS)) == MOUNT_SYSTEM;
}

/* The root holds no link yet, so plain paths are safe. They take half the calls of descriptors. */
static int bind_system(struct root *root, const struct mount *entry)
{
    const char *path = entry->target + 1, *name;
    if (make_entry(entry, AT_FDCWD, path) < 0) {
        cleanup_fd int parent = open_or_make_parent(root, entry->target, &name);
        if (parent < 0 || make_entry(entry, parent, name) < 0)
            return -1;
    }
    return mount(entry->source, path, NULL, MS_BIND | MS_REC, NULL);
}

static int add_hosts_system(struct root *root, sbx_error **err)
{
    const mount_list *mounts = &root->inside->plan->mounts;
    if (fchdir(root->fd) < 0)
        return fail_errno(err, "cannot enter the new root");
    each (mount, *mounts)
        if (is_hosts_system(mount) && bind_system(root, mount) < 0)
            return fail_errno(err, "cannot mount %s", mount->target);
    /* One call restricts them all. The root itself takes more mount points until it is entered. */
    if (tree_restrict(root->fd, true, mount_attributes(0)) < 0 ||
        mount_setattr(
            root->fd, "", AT_EMPTY_PATH,
            &(struct mount_attr){.attr_clr = MOUNT_ATTR_RDONLY, .propagation = MS_UNBINDABLE},
            sizeof(struct mount_attr)) < 0)
        return fail_errno(err, "cannot make the system read-only");
    return 0;
}

int root_add_planned(struct root *root, sbx_error **err)
{
    const struct plan *plan = root->inside->plan;
    if (!plan->kernel.old_mount_api && add_hosts_system(root, err) < 0)
        return -1;
    each (mount, plan->mounts)
        if ((plan->kernel.old_mount_api || !is_hosts_system(mount)) &&
            root_add(root, mount, err) < 0)
            return -1;
    return 0;
}

int root_add(struct root *root, const struct mount *mount, sbx_error **err)
{
    if (add(root, mount, err) == 0 || (mount->flags & MOUNT_OPTIONAL))
        return 0;
    int code = errno;
    if (*err)
        return -1;
    if (mount->source && !equal(mount->source, mount->target))
        error_set_errno(err, "cannot mount %s on %s", mount->source, mount->target);
    else
        error_set_errno(err, "cannot mount %s", mount->target);
    if (mount->kind == MOUNT_PROC && code == EPERM)
        return fail_advice(err, "this container masks parts of /proc: unmask it, as with Docker's "
                                "--security-opt systempaths=unconfined, or use --runtime landlock");
    if (code == ENOENT && !may_create(root, mount->target))
        return fail_advice(err, "it lies in a mounted folder, where sbx makes nothing: create it "
                                "there first");
    return mount->origin != ORIGIN_SBX ? fail_advice(err, "check %s", origin_option(mount->origin))
                                       : -1;
}

static int freeze(const struct root *root, int tree)
{
    return (root->inside->plan->kernel.old_mount_api ? old_restrict : tree_restrict)(
        tree, false, MOUNT_ATTR_RDONLY);
}

static int freeze_read_only_folders(const struct root *root)
{
    size_t next = 0;
    each (mount, root->inside->plan->mounts) {
        if (!mount_in_memory(mount) || next == root->folders.count)
            continue;
        int folder = root->folders.items[next++];
        if (!(mount->flags & MOUNT_WRITABLE) && freeze(root, folder) < 0)
            return -1;
    }
    return 0;
}

int root_enter(struct root *root, sbx_error **err)
{
    cleanup_fd int fd = fd_take(&root->fd);
    if (freeze_read_only_folders(root) < 0 || freeze(root, fd) < 0)
        return fail_errno(err, "cannot make the root read-only");
    /* With both arguments ".", the old root lands on top of the new one, and comes off again. */
    if (fchdir(fd) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 ||
        chdir("/") < 0)
        return fail_errno(err, "cannot enter the new root");
    return 0;
}
