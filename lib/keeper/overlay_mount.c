/*
 * Mounts the layers of a changes folder. The mount lives in namespaces that no process is in: the
 * caller holds them by descriptor, and each keeper enters them first. So many sandboxes share one
 * mount.
 */
#include "common/base/file.h"
#include "common/host/rights.h"
#include "init/mount_api.h"
#include "init/userns.h"
#include "keeper/keeper.h"

#include <sched.h>
#include <sys/fsuid.h>

/* Root mounts with its own rights, to map the owner. Anybody else needs a user namespace. */
int overlay_make_namespaces(const struct identity *identity, const char *purpose, sbx_error **err)
{
    struct identity same = {.uid = identity->host_uid,
                            .host_uid = identity->host_uid,
                            .gid = identity->host_gid,
                            .host_gid = identity->host_gid,
                            .program = identity->program};
    int namespaces = CLONE_NEWNS;
    if (!identity->remapped)
        namespaces |= CLONE_NEWUSER;
    if (unshare(namespaces) < 0) {
        error_set_errno(err, "cannot make the namespaces for %s", purpose);
        if (!identity->remapped)
            return userns_explain(identity, err);
        return fail_advice(err, "mapping its owner needs CAP_SYS_ADMIN; "
                                "--host-root keeps uid 0 on the host instead");
    }
    if (!identity->remapped && userns_map(0, &same, err) < 0)
        return -1;
    if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return fail_errno(err, "cannot make the mounts private");
    return 0;
}

/*
 * Overlayfs acts as whoever mounted it, which must be the command's ids with root's capabilities.
 * With CAP_DAC_READ_SEARCH it would tie each copy to the inode that it came from. After a rename on
 * either side, two names would then lead to one file, or one of them give ESTALE.
 */
int overlay_act_as(const struct identity *identity)
{
    setfsgid(identity->host_gid);
    setfsuid(identity->host_uid);
    if (rights_raise_permitted() < 0)
        return -1;
    return rights_lower(CAP_DAC_READ_SEARCH);
}

static int open_layer(const char *path, const struct identity *identity, sbx_error **err)
{
    cleanup_owner_map struct owner_map map = {.userns = -1};
    if (identity->remapped)
        return tree_clone_owned(path, MOUNT_WRITABLE, identity, &map, err);
    int tree = tree_clone_exactly(path, true, mount_attributes(MOUNT_WRITABLE));
    if (tree < 0)
        return fail_errno(err, "cannot mount %s", path);
    return tree;
}

/* Makes the changes' folder the working directory. */
static int enter_changes(const struct overlay_request *request, int changes)
{
    if (tree_attach(changes, AT_FDCWD, request->changes) < 0)
        return -1;
    if (request->identity.remapped && overlay_act_as(&request->identity) < 0)
        return -1;
    return fchdir(changes);
}

static int merge_layers(int changes, enum layer_kind kind, int lower)
{
    struct layer_names names = layer_names(kind);
    char lowers[64];
    if (kind == LAYER_ROOT)
        snprintf(lowers, sizeof lowers, "%s:" ROOT_EXTRA_LAYER, names.lower);
    else
        snprintf(lowers, sizeof lowers, "%s", names.lower);
    if (tree_restrict(lower, true, MOUNT_ATTR_RDONLY) < 0)
        return -1;
    if (tree_attach(lower, changes, names.lower) < 0)
        return -1;
    /* Without "volatile", each unmount would sync the whole file system that the changes are on. */
    cleanup_fd int overlay =
        tree_create("overlay",
                    WORDS("lowerdir", lowers, "upperdir", names.upper, "workdir", names.work,
                          "userxattr", "", "volatile", ""),
                    mount_attributes(MOUNT_WRITABLE));
    if (overlay < 0)
        return -1;
    return tree_attach(overlay, changes, names.merged);
}

/* The keeper ends right after this, which closes what it has opened. */
static int mount_overlay(const struct overlay_request *request, sbx_error **err)
{
    int lowers[LAYER_COUNT];
    each_layer (kind) {
        if (!request->below[kind])
            continue;
        lowers[kind] = open_layer(request->below[kind], &request->identity, err);
        if (lowers[kind] < 0)
            return -1;
    }
    cleanup_fd int changes = open_layer(request->changes, &request->identity, err);
    if (changes < 0)
        return -1;
    if (enter_changes(request, changes) < 0)
        return fail_errno(err, "cannot arrange the layers in %s", request->changes);
    each_layer (kind) {
        if (!request->below[kind] || merge_layers(changes, kind, lowers[kind]) == 0)
            continue;
        error_set_errno(err, "cannot lay a copy-on-write layer over %s", request->below[kind]);
        return fail_advice(err,
                           "nothing may be mounted inside the %s, and --changes must be on a local "
                           "file system other than overlayfs",
                           kind == LAYER_ROOT ? "root" : "workspace");
    }
    return 0;
}

/* Sends the new namespaces, in the order in which a keeper must enter them. */
int overlay_send_namespaces(struct channel *caller, const struct identity *identity)
{
    int fds[NAMESPACE_COUNT];
    size_t count = 0;
    cleanup_fd int user = open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC);
    if (user < 0)
        return -1;
    cleanup_fd int mounts = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    if (mounts < 0)
        return -1;
    if (!identity->remapped)
        fds[count++] = user;
    fds[count++] = mounts;
    return channel_send_blocking(
        caller, &(struct outgoing){.type = MSG_READY, .fds = fds, .fd_count = count});
}

int overlay_serve(struct channel *caller, const struct message *message, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct overlay_request request = {0};
    if (message_decode(message, overlay_request_codec, &request, &arena) < 0)
        return fail_errno(err, "cannot read the request for an overlay");
    if (overlay_make_namespaces(&request.identity, "a copy-on-write workspace", err) < 0)
        return -1;
    if (mount_overlay(&request, err) < 0)
        return -1;
    if (overlay_send_namespaces(caller, &request.identity) < 0)
        return fail_errno(err, "cannot hand over the copy-on-write workspace");
    return 0;
}
