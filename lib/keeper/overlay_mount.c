/*
 * Mounts a copy-on-write workspace. The mount lives in namespaces that no process is in: the caller
 * holds them by descriptor, and each keeper enters them first. So many sandboxes share one mount.
 */
#include "common/base/file.h"
#include "init/mount_api.h"
#include "init/userns.h"
#include "keeper/keeper.h"

#include <linux/capability.h>
#include <sched.h>
#include <sys/fsuid.h>

static int make_namespaces(const struct identity *identity, bool own_user, sbx_error **err)
{
    struct identity same = {identity->host_uid, identity->host_uid, identity->host_gid,
                            identity->host_gid, false};
    if (unshare(CLONE_NEWNS | (own_user ? CLONE_NEWUSER : 0)) < 0) {
        error_set_errno(err, "cannot make the namespaces for a copy-on-write workspace");
        return identity->remapped ? fail_advice(err, "mapping its owner needs CAP_SYS_ADMIN; "
                                                     "--host-root keeps uid 0 on the host instead")
                                  : userns_explain(err);
    }
    if (own_user && userns_map(0, &same, err) < 0)
        return -1;
    if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return fail_errno(err, "cannot make the mounts private");
    return 0;
}

/* Overlayfs works with the rights of whoever mounted it: here the command's ids, root's powers. */
static int act_as(const struct identity *identity)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct powers[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &header, powers) < 0)
        return -1;
    setfsgid(identity->host_gid);
    setfsuid(identity->host_uid);
    return (int)syscall(SYS_capset, &header, powers);
}

static int layer(const char *path, const struct identity *identity, sbx_error **err)
{
    cleanup_owner_map struct owner_map map = {.userns = -1};
    if (identity->remapped)
        return tree_clone_owned(path, MOUNT_WRITABLE, identity, &map, err);
    int tree = tree_clone_exactly(path, true, mount_attributes(MOUNT_WRITABLE));
    return tree < 0 ? fail_errno(err, "cannot mount %s", path) : tree;
}

static int mount_overlay(const struct overlay_request *request, sbx_error **err)
{
    cleanup_fd int lower = layer(request->workspace, &request->identity, err);
    cleanup_fd int changes = lower < 0 ? -1 : layer(request->changes, &request->identity, err);
    if (changes < 0)
        return -1;
    if (tree_restrict(lower, true, MOUNT_ATTR_RDONLY) < 0 ||
        tree_attach(changes, AT_FDCWD, request->changes) < 0 ||
        (request->identity.remapped && act_as(&request->identity) < 0) || fchdir(changes) < 0 ||
        tree_attach(lower, changes, "lower") < 0)
        return fail_errno(err, "cannot arrange the layers in %s", request->changes);
    /* Without "volatile", each unmount would sync the whole file system that the changes are on. */
    cleanup_fd int overlay = tree_create("overlay",
                                         WORDS("lowerdir", "lower", "upperdir", "upper", "workdir",
                                               "work", "userxattr", "", "volatile", ""),
                                         mount_attributes(MOUNT_WRITABLE));
    if (overlay < 0 || tree_attach(overlay, changes, "merged") < 0) {
        error_set_errno(err, "cannot lay a copy-on-write layer over %s", request->workspace);
        return fail_advice(err,
                           "nothing may be mounted inside the workspace, and --changes must be "
                           "on a local file system other than overlayfs");
    }
    return 0;
}

int overlay_serve(struct channel *caller, const struct message *message, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct overlay_request request = {0};
    if (message_decode(message, overlay_request_codec, &request, &arena) < 0)
        return fail_errno(err, "cannot read the request for an overlay");
    bool own_user = !request.identity.remapped;
    if (make_namespaces(&request.identity, own_user, err) < 0 || mount_overlay(&request, err) < 0)
        return -1;
    cleanup_fd int user = open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC);
    cleanup_fd int mounts = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    int fds[] = {user, mounts};
    if (user < 0 || mounts < 0 ||
        channel_send_blocking(caller, &(struct outgoing){.type = MSG_READY,
                                                         .fds = fds + !own_user,
                                                         .fd_count = 1U + own_user}) < 0)
        return fail_errno(err, "cannot hand over the copy-on-write workspace");
    return 0;
}
