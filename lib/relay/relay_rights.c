/* Takes away the relay's rights: root's identity, capabilities, files, and most system calls. */
#include "relay/relay_rights.h"

#include "common/host/landlock.h"
#include "common/host/rights.h"
#include "common/host/spare_ids.h"

#include <grp.h>
#include <signal.h>
#include <sys/prctl.h>

/* Compiled from seccomp-profiles/own/ at build time. */
extern const program relay_filter, relay_no_unix_filter, relay_offline_filter;

/* The resolver's settings are replaced by renaming, so a rule on each file would go stale. */
static const char *const settings_and_modules[] = {
    "/etc", "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/nix/store", NULL};
/* Where nscd, systemd-resolved, Avahi and SSSD listen. */
static const char *const name_services[] = {"/run/nscd", "/run/systemd/resolve",
                                            "/run/avahi-daemon", "/var/lib/sss/pipes", NULL};

static int become(uid_t id)
{
    if (setresgid(id, id, id) < 0)
        return -1;
    if (setgroups(0, NULL) < 0)
        return -1;
    return setresuid(id, id, id);
}

/*
 * Even with no capability, uid 0 owns most of the host's files. The relay takes an id that no other
 * process has. EINVAL means that this user namespace lacks the id; if it has none but 0, the caller
 * is an ordinary user in a namespace of their own, or has asked for --host-root.
 */
static int leave_root(void)
{
    const uid_t ids[] = {SPARE_IDS + (uid_t)getpid(), NOBODY};
    if (geteuid() != 0)
        return 0;
    for (size_t i = 0; i < COUNT(ids); i++) {
        if (become(ids[i]) == 0)
            return 0;
        if (errno != EINVAL)
            return -1;
    }
    return 0;
}

/* A change of identity resets both of these. */
static int guard_process(void)
{
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return -1;
    /* If the keeper has died already, the end of its channel ends the relay. */
    return prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
}

/* A folder that cannot be opened is of no use to the resolver either. */
static int grant(int ruleset, const char *path, uint64_t rights)
{
    cleanup_fd int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0)
        return landlock_grant(ruleset, folder, rights);
    if (errno == ENOENT || errno == EACCES || errno == ENOTDIR)
        return 0;
    return -1;
}

static int grant_all(int ruleset, const char *const *paths, uint64_t rights)
{
    for (size_t i = 0; paths[i]; i++)
        if (grant(ruleset, paths[i], rights) < 0)
            return -1;
    return 0;
}

/* /etc/resolv.conf is often a link to a file that a network manager keeps elsewhere. */
static int grant_link_target(int ruleset, const char *path)
{
    cleanup_free char *target = realpath(path, NULL);
    if (!target)
        return 0;
    *strrchr(target, '/') = '\0';
    return grant(ruleset, target, LANDLOCK_READ_FILE);
}

static int grant_name_resolution(int ruleset, uint64_t handled)
{
    uint64_t service_rights = (LANDLOCK_READ_FILE | LANDLOCK_RESOLVE_UNIX) & handled;
    if (grant_all(ruleset, settings_and_modules, LANDLOCK_READ_FILE) < 0)
        return -1;
    if (grant_all(ruleset, name_services, service_rights) < 0)
        return -1;
    if (grant_link_target(ruleset, "/etc/resolv.conf") < 0)
        return -1;
    return grant_link_target(ruleset, "/etc/hosts");
}

static int restrict_files(unsigned abi, bool connects_out)
{
    if (abi < LANDLOCK_USABLE)
        return 0;
    cleanup_fd int ruleset = landlock_create(abi);
    if (ruleset < 0)
        return -1;
    if (connects_out && grant_name_resolution(ruleset, landlock_file_rights(abi)) < 0)
        return -1;
    return landlock_enforce(ruleset);
}

static int restrict_calls(unsigned abi, bool connects_out)
{
    cleanup_arena struct arena arena = {0};
    program filter = {0};
    program_chain(&arena, &filter, &relay_filter);
    if (!connects_out)
        program_chain(&arena, &filter, &relay_offline_filter);
    /* A filter cannot tell the socket of a name service from Docker's. Only Landlock can. */
    if (abi < LANDLOCK_SOCKET_PATHS)
        program_chain(&arena, &filter, &relay_no_unix_filter);
    if (arena.failed)
        return fail_with(ENOMEM);
    return rights_load_filter(&filter);
}

int relay_give_up_rights(bool connects_out, enum relay_step *failed_step)
{
    unsigned abi = landlock_abi();
    *failed_step = STEP_RIGHTS;
    /* Leaving root costs the right to empty the bounding set, so that comes first. */
    if (rights_narrow_bounding_set(NO_CAPABILITIES) < 0 && errno != EPERM)
        return -1;
    *failed_step = STEP_IDENTITY;
    if (leave_root() < 0)
        return -1;
    *failed_step = STEP_RIGHTS;
    if (rights_keep_only(NO_CAPABILITIES) < 0)
        return -1;
    if (guard_process() < 0)
        return -1;
    *failed_step = STEP_LANDLOCK;
    if (restrict_files(abi, connects_out) < 0)
        return -1;
    *failed_step = STEP_FILTER;
    return restrict_calls(abi, connects_out);
}
