/* Fills the new root and enters it. Every target is reached from it without following a link. */
#include "init/new_root.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "init/mount_api.h"
#include "init/old_mounts.h"

#include <sched.h>
#include <sys/syscall.h>

#define ROOT_ATTRIBUTES (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)

static int make_mounts_private(void)
{
    return mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL);
}

static int grant_root(const struct root *root)
{
    unsigned flags = MOUNT_IS_FOLDER;
    if (root->inside->plan->root_layer)
        flags |= MOUNT_WRITABLE;
    return ruleset_grant(&root->inside->ruleset, root->fd, flags);
}

static int create_with_old_api(struct root *root)
{
    /* gVisor gives a mount namespace to the old user namespace if both are made at once. */
    if (unshare(CLONE_NEWNS) < 0)
        return -1;
    if (make_mounts_private() < 0)
        return -1;
    /* It must cover some folder, and no plan shows the host's /sys on such a kernel. */
    root->fd = old_create("tmpfs", "mode=0755", ROOT_ATTRIBUTES, AT_FDCWD, "/sys");
    if (root->fd < 0)
        return -1;
    return grant_root(root);
}

static int open_tree_for_root(struct root *root)
{
    cleanup_message struct message message = {0};
    if (!root->inside->plan->root_layer)
        return tree_create("tmpfs", WORDS("mode", "0755"), ROOT_ATTRIBUTES);
    if (expect_message(&root->inside->keeper, MSG_TREE, "the keeper", &message, NULL) < 0)
        return -1;
    return message_take_fd(&message);
}

static int create(struct root *root)
{
    /* If it could be bound, a copy of the host's / would take the new root along. */
    struct mount_attr unbindable = {.propagation = MS_UNBINDABLE};
    root->fd = open_tree_for_root(root);
    if (root->fd < 0)
        return -1;
    if (tree_attach(root->fd, AT_FDCWD, "/") < 0)
        return -1;
    if (mount_setattr(root->fd, "", AT_EMPTY_PATH, &unbindable, sizeof unbindable) < 0)
        return -1;
    return grant_root(root);
}

int root_begin(struct root *root, sbx_error **err)
{
    if (root->inside->plan->kernel.old_mount_api) {
        if (create_with_old_api(root) == 0)
            return 0;
        error_set_errno(err, "cannot make the new root");
        return fail_advice(err, "this needs Linux 5.15, or a gVisor of 2024 or later");
    }
    if (make_mounts_private() < 0)
        return fail_errno(err, "cannot make the mounts private");
    if (create(root) < 0)
        return fail_errno(err, "cannot make the new root");
    return 0;
}

/* Nothing is ever made in a folder of the user's, not even a mount point. */
static bool may_create(const struct root *root, const char *path)
{
    const struct mount *around =
        plan_mount_at(root->inside->plan, path_parent(&root->inside->arena, path));
    if (!around || around->kind != MOUNT_BIND)
        return true;
    return around->flags & MOUNT_OURS;
}

/* As open_parent, but it makes the folders that are missing, where that is allowed. */
static int open_or_make_parent(struct root *root, const char *path, const char **name)
{
    int parent = open_parent(root->fd, path, name);
    if (parent >= 0 || errno != ENOENT)
        return parent;
    const char *folder = path_parent(&root->inside->arena, path);
    const char *folder_name;
    if (!*folder || !may_create(root, folder))
        return fail_with(ENOENT);
    cleanup_fd int above = open_or_make_parent(root, folder, &folder_name);
    if (above < 0)
        return -1;
    if (mkdirat(above, folder_name, 0755) < 0)
        return -1;
    return open_parent(root->fd, path, name);
}

static int create_file(int parent, const char *name, mode_t mode)
{
    return openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
}

static int write_payload(struct root *root, int parent, const char *name)
{
    cleanup_message struct message message = {0};
    cleanup_fd int file = create_file(parent, name, 0555);
    if (file < 0)
        return -1;
    if (expect_message(&root->inside->keeper, MSG_TREE, "the keeper", &message, NULL) < 0)
        return -1;
    return fd_copy_sparse(message.fds[0], file);
}

static int write_text(const struct mount *mount, int parent, const char *name)
{
    cleanup_fd int file = create_file(parent, name, 0444);
    if (file < 0)
        return -1;
    return fd_write_all(file, mount->text, mount->size ? mount->size : strlen(mount->text));
}

/* Makes a plain entry of the root, or the point that a mount is attached to. */
static int make_entry(const struct mount *mount, int parent, const char *name)
{
    if (mount->kind == MOUNT_LINK)
        return symlinkat(mount->text, parent, name);
    if (mount->flags & MOUNT_IS_FOLDER)
        return mkdirat(parent, name, 0755);
    if (mount->kind == MOUNT_FILE)
        return write_text(mount, parent, name);
    return mknodat(parent, name, S_IFREG | 0444, 0);
}

static int ensure_entry(struct root *root, const struct mount *mount, int parent, const char *name)
{
    if (!may_create(root, mount->target)) {
        if (!file_exists(parent, name))
            return -1;
        return 0;
    }
    if (make_entry(mount, parent, name) < 0 && errno != EEXIST)
        return -1;
    return 0;
}

static bool is_plain_entry(const struct mount *mount)
{
    return mount->kind == MOUNT_FOLDER || mount->kind == MOUNT_FILE || mount->kind == MOUNT_LINK;
}

/* The rule for the root covers reading everything in it, so only further rights need one. */
static int grant(const struct root *root, const struct mount *mount, int tree)
{
    unsigned flags = mount->flags;
    if (mount->kind == MOUNT_PROC || mount->kind == MOUNT_TERMINALS)
        flags |= MOUNT_DEVICE;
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
    if (ensure_entry(root, mount, parent, name) < 0)
        return -1;
    if (is_plain_entry(mount))
        return 0;
    cleanup_fd int tree = attach_mount(root, mount, parent, name, err);
    if (tree < 0)
        return -1;
    return grant(root, mount, tree);
}

static int explain_failed_mount(const struct root *root, const struct mount *mount, sbx_error **err)
{
    int code = errno;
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
    if (mount->origin != ORIGIN_SBX)
        return fail_advice(err, "check %s", origin_option(mount->origin));
    return -1;
}

int root_add(struct root *root, const struct mount *mount, sbx_error **err)
{
    if (add(root, mount, err) == 0)
        return 0;
    if (mount->flags & MOUNT_OPTIONAL)
        return 0;
    /* The keeper has said why. */
    if (*err)
        return -1;
    return explain_failed_mount(root, mount, err);
}

/* The host's system folders are most of the mounts, so they take a shorter way where they can. */
static bool is_bound_in_bulk(const struct plan *plan, const struct mount *mount)
{
    if (plan->kernel.old_mount_api || mount->kind != MOUNT_BIND)
        return false;
    return (mount->flags & (MOUNT_SYSTEM | MOUNT_CALLERS)) == MOUNT_SYSTEM;
}

static int make_entry_with_parents(struct root *root, const struct mount *mount)
{
    const char *name;
    cleanup_fd int parent = open_or_make_parent(root, mount->target, &name);
    if (parent < 0)
        return -1;
    return make_entry(mount, parent, name);
}

/* The root holds no link yet, so plain paths are safe. They take half the calls of descriptors. */
static int bind_by_path(struct root *root, const struct mount *entry)
{
    const char *path = entry->target + 1;
    bool made = make_entry(entry, AT_FDCWD, path) == 0;
    if (!made && make_entry_with_parents(root, entry) < 0)
        return -1;
    return mount(entry->source, path, NULL, MS_BIND | MS_REC, NULL);
}

/* One call restricts all that is mounted. The root itself still has mount points to take. */
static int restrict_all_but_root(const struct root *root)
{
    struct mount_attr writable = {.attr_clr = MOUNT_ATTR_RDONLY, .propagation = MS_UNBINDABLE};
    if (tree_restrict(root->fd, true, mount_attributes(0)) < 0)
        return -1;
    return mount_setattr(root->fd, "", AT_EMPTY_PATH, &writable, sizeof writable);
}

static int bind_in_bulk(struct root *root, sbx_error **err)
{
    const struct plan *plan = root->inside->plan;
    if (fchdir(root->fd) < 0)
        return fail_errno(err, "cannot enter the new root");
    each (mount, plan->mounts)
        if (is_bound_in_bulk(plan, mount) && bind_by_path(root, mount) < 0)
            return fail_errno(err, "cannot mount %s", mount->target);
    if (restrict_all_but_root(root) < 0)
        return fail_errno(err, "cannot make the system read-only");
    return 0;
}

/* Written there, a file that is made for this one sandbox would be kept in the layer. */
static bool is_file_in_layer(const struct root *root, const struct mount *mount)
{
    const struct plan *plan = root->inside->plan;
    if (!plan->root_layer || mount->kind != MOUNT_FILE)
        return false;
    return !plan_mount_at(plan, path_parent(&root->inside->arena, mount->target));
}

/* It is written in /dev, and mounted over its place. */
static int bind_file(struct root *root, const struct mount *mount)
{
    struct mount original = *mount;
    const char *name;
    size_t number = (size_t)(mount - root->inside->plan->mounts.items);
    original.target = arena_printf(&root->inside->arena, "/dev/.files/%zu", number);
    if (add(root, &original, NULL) < 0)
        return -1;
    cleanup_fd int tree = tree_clone(root->fd, original.target + 1, false, mount_attributes(0));
    if (tree < 0)
        return -1;
    cleanup_fd int parent = open_or_make_parent(root, mount->target, &name);
    if (parent < 0)
        return -1;
    if (mknodat(parent, name, S_IFREG | 0644, 0) < 0 && errno != EEXIST)
        return -1;
    return tree_attach(tree, parent, name);
}

int root_add_planned(struct root *root, sbx_error **err)
{
    const struct plan *plan = root->inside->plan;
    if (!plan->kernel.old_mount_api && bind_in_bulk(root, err) < 0)
        return -1;
    each (mount, plan->mounts) {
        if (is_bound_in_bulk(plan, mount) || is_file_in_layer(root, mount))
            continue;
        if (root_add(root, mount, err) < 0)
            return -1;
    }
    each (mount, plan->mounts)
        if (is_file_in_layer(root, mount) && bind_file(root, mount) < 0)
            return fail_errno(err, "cannot mount %s", mount->target);
    return 0;
}

static int make_read_only(const struct root *root, int tree)
{
    if (root->inside->plan->kernel.old_mount_api)
        return old_restrict(tree, false, MOUNT_ATTR_RDONLY);
    return tree_restrict(tree, false, MOUNT_ATTR_RDONLY);
}

/* For each tmpfs that was asked for as read-only, and then for the root. */
static int end_writing(const struct root *root)
{
    size_t next = 0;
    each (mount, root->inside->plan->mounts) {
        if (!mount_in_memory(mount) || next == root->folders.count)
            continue;
        int folder = root->folders.items[next];
        next++;
        if (!(mount->flags & MOUNT_WRITABLE) && make_read_only(root, folder) < 0)
            return -1;
    }
    if (root->inside->plan->root_layer)
        return 0;
    return make_read_only(root, root->fd);
}

/* With both arguments ".", the old root lands on top of the new one, and is then taken off. */
static int pivot(int new_root)
{
    if (fchdir(new_root) < 0)
        return -1;
    if (syscall(SYS_pivot_root, ".", ".") < 0)
        return -1;
    if (umount2(".", MNT_DETACH) < 0)
        return -1;
    return chdir("/");
}

int root_enter(struct root *root, sbx_error **err)
{
    if (end_writing(root) < 0)
        return fail_errno(err, "cannot make the root read-only");
    if (pivot(root->fd) < 0)
        return fail_errno(err, "cannot enter the new root");
    fd_close(&root->fd);
    return 0;
}
