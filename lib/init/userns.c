/* Writes id maps, and explains why a host denies user namespaces. */
#include "init/userns.h"

#include "common/base/file.h"
#include "init/apparmor_advice.h"

static int write_maps(pid_t pid, const struct identity *identity)
{
    char path[32] = "/proc/self";
    if (pid)
        snprintf(path, sizeof path, "/proc/%d", pid);
    cleanup_fd int process = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (process < 0)
        return -1;
    if (file_printf(process, "uid_map", "%u %u 1", identity->uid, identity->host_uid) < 0)
        return -1;
    /* Dropping a group could open a file that the group is denied. gVisor has no such setting. */
    if (file_printf(process, "setgroups", "deny") < 0 && errno != ENOENT)
        return -1;
    return file_printf(process, "gid_map", "%u %u 1", identity->gid, identity->host_gid);
}

int userns_map(pid_t pid, const struct identity *identity, sbx_error **err)
{
    if (write_maps(pid, identity) == 0)
        return 0;
    error_set_errno(err, "cannot map the command's identity");
    return userns_explain(identity, err);
}

static bool setting_is(const char *name, const char *value)
{
    char path[96];
    char text[16];
    snprintf(path, sizeof path, "/proc/sys/%s", name);
    if (file_read_short(AT_FDCWD, path, text, sizeof text) < 0)
        return false;
    return equal(text, value);
}

static bool is_wsl_1(void)
{
    char release[128];
    if (file_read_short(AT_FDCWD, "/proc/sys/kernel/osrelease", release, sizeof release) < 0)
        return false;
    return strstr(release, "-Microsoft") != NULL;
}

static bool may_be_a_denial(int code)
{
    switch (code) {
    case EPERM:
    case EACCES:
    case ENOSPC:
    case EINVAL:
    case ENOSYS:
        return true;
    default:
        return false;
    }
}

/* Only the first user namespace maps every id. */
static bool is_in_a_user_namespace(void)
{
    char map[128];
    if (file_read_short(AT_FDCWD, "/proc/self/uid_map", map, sizeof map) < 0)
        return false;
    return strstr(map, "4294967295") == NULL;
}

static const char *cause_of_denial(struct arena *arena, const struct identity *identity, int code)
{
    if (setting_is("user/max_user_namespaces", "0\n") && is_in_a_user_namespace())
        return "the sandbox around this one has set user.max_user_namespaces to 0: if that is sbx, "
               "give it --security-opt nesting";
    if (setting_is("user/max_user_namespaces", "0\n"))
        return "user namespaces are turned off: set the sysctl user.max_user_namespaces above 0";
    if (code == ENOSPC)
        return "too many namespaces exist: raise the user.max_*_namespaces sysctls";
    if (setting_is("kernel/unprivileged_userns_clone", "0\n"))
        return "user namespaces are turned off: set the sysctl kernel.unprivileged_userns_clone "
               "to 1";
    if (setting_is("kernel/apparmor_restrict_unprivileged_userns", "1\n"))
        return apparmor_advice(arena, identity->program);
    return "a seccomp filter or security module, as in most containers, denies user namespaces: "
           "allow them there, as with Docker's --security-opt seccomp=unconfined";
}

int userns_explain(const struct identity *identity, sbx_error **err)
{
    if (!err)
        return -1;
    int code = error_code(*err);
    if (!may_be_a_denial(code))
        return -1;
    if (is_wsl_1())
        return fail_advice(
            err, "WSL 1 is no Linux kernel: run wsl --set-version DISTRIBUTION 2 in Windows");
    cleanup_arena struct arena arena = {0};
    const char *cause = cause_of_denial(&arena, identity, code);
    return fail_advice(err, "%s; or use the weaker --runtime landlock", cause);
}
