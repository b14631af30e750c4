/* Id maps and idmapped mounts. */
#include "init/userns.h"

#include "common/base/file.h"
#include "common/base/proc.h"
#include "config.h"
#include "init/mount_api.h"

#include <sched.h>

int userns_map(pid_t pid, const struct identity *identity, sbx_error **err)
{
    char path[32] = "/proc/self";
    if (pid)
        snprintf(path, sizeof path, "/proc/%d", pid);
    cleanup_fd int process = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (process < 0 ||
        file_printf(process, "uid_map", "%u %u 1", identity->uid, identity->host_uid) < 0 ||
        (file_printf(process, "setgroups", "deny") < 0 && errno != ENOENT) ||
        file_printf(process, "gid_map", "%u %u 1", identity->gid, identity->host_gid) < 0) {
        error_set_errno(err, "cannot map the command's identity");
        return userns_explain(err);
    }
    return 0;
}

static bool setting_is(const char *name, const char *value)
{
    char path[96], text[16];
    snprintf(path, sizeof path, "/proc/sys/%s", name);
    return file_read_short(AT_FDCWD, path, text, sizeof text) == 0 && equal(text, value);
}

int userns_explain(sbx_error **err)
{
    int code = err ? error_code(*err) : 0;
    const char *cause =
        "a seccomp filter or security module, as in most containers, denies user "
        "namespaces: allow them there, as with Docker's --security-opt seccomp=unconfined";
    if (code != EPERM && code != EACCES && code != ENOSPC && code != EINVAL && code != ENOSYS)
        return -1;
    char release[128];
    if (file_read_short(AT_FDCWD, "/proc/sys/kernel/osrelease", release, sizeof release) == 0 &&
        strstr(release, "-Microsoft"))
        return fail_advice(
            err, "WSL 1 is no Linux kernel: run wsl --set-version DISTRIBUTION 2 in Windows");
    if (setting_is("user/max_user_namespaces", "0\n"))
        cause = "user namespaces are turned off: set the sysctl user.max_user_namespaces above 0";
    else if (code == ENOSPC)
        cause = "too many namespaces exist: raise the user.max_*_namespaces sysctls";
    else if (setting_is("kernel/unprivileged_userns_clone", "0\n"))
        cause =
            "user namespaces are turned off: set the sysctl kernel.unprivileged_userns_clone to 1";
    else if (setting_is("kernel/apparmor_restrict_unprivileged_userns", "1\n"))
        cause = "AppArmor restricts user namespaces: copy " SBX_DATA_FOLDER
                "/apparmor/sbx-tools to /etc/apparmor.d and run "
                "systemctl reload apparmor, or set the sysctl "
                "kernel.apparmor_restrict_unprivileged_userns to 0";
    return fail_advice(err, "%s; or use the weaker --runtime landlock", cause);
}

void owner_map_close(struct owner_map *map)
{
    fd_close(&map->userns);
}

/* A namespace needs a process to be made by. This one ends at once, and stays until reaped. */
static int hold_namespace(void *unused)
{
    (void)unused;
    return 0;
}

static int make_owner_map(const struct stat *owner, const struct identity *identity,
                          struct owner_map *map)
{
    _Alignas(64) char stack[32 * 1024];
    char path[48];
    cleanup_fd int pidfd = -1;
    if (map->userns >= 0 && map->uid == owner->st_uid && map->gid == owner->st_gid)
        return 0;
    owner_map_close(map);
    pid_t pid = process_clone(hold_namespace, stack + sizeof stack,
                              CLONE_NEWUSER | CLONE_VM | CLONE_VFORK | CLONE_FILES | CLONE_PIDFD,
                              NULL, &pidfd);
    if (pid < 0)
        return -1;
    struct identity mapping = {owner->st_uid, identity->host_uid, owner->st_gid, identity->host_gid,
                               true};
    snprintf(path, sizeof path, "/proc/%d/ns/user", pid);
    if (userns_map(pid, &mapping, NULL) == 0)
        *map = (struct owner_map){open(path, O_RDONLY | O_CLOEXEC), owner->st_uid, owner->st_gid};
    int saved = errno;
    process_reap(pidfd);
    errno = saved;
    return map->userns < 0 ? -1 : 0;
}

static int map_owner(int tree, const struct identity *identity, struct owner_map *map)
{
    struct stat owner;
    if (fstat(tree, &owner) < 0 || make_owner_map(&owner, identity, map) < 0)
        return -1;
    struct mount_attr change = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (unsigned)map->userns};
    return mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change);
}

int tree_clone_owned(const char *path, unsigned flags, const struct identity *identity,
                     struct owner_map *map, sbx_error **err)
{
    cleanup_fd int tree = tree_clone_exactly(path, true, mount_attributes(flags));
    if (tree < 0) {
        bool denied = errno == EPERM;
        error_set_errno(err, "cannot mount %s", path);
        return denied ? fail_advice(err, "mapping its owner needs CAP_SYS_ADMIN; --host-root keeps "
                                         "uid 0 on the host instead")
                      : -1;
    }
    if ((flags & MOUNT_OVERLAID) || map_owner(tree, identity, map) == 0 ||
        !(flags & MOUNT_WRITABLE))
        return fd_take(&tree);
    error_set_errno(err, "cannot let an unprivileged command write to %s", path);
    return fail_advice(err, "its file system, or one mounted in it, cannot map owners; --host-root "
                            "keeps uid 0 on the host instead");
}
