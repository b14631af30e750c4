/* Identity, limits and capabilities. */
#include "init/privileges.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/host/rights.h"

#include <linux/keyctl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>

/* Raw calls: this process came from clone, and glibc's wrappers would signal threads it lacks. */
int become(uid_t uid, gid_t gid, sbx_error **err)
{
    if (syscall(SYS_setresgid, gid, gid, gid) < 0 || syscall(SYS_setresuid, uid, uid, uid) < 0)
        return fail_errno(err, "cannot become uid %u and gid %u", uid, gid);
    return 0;
}

int join_limits(struct inside *inside, struct limits_inside *limits, sbx_error **err)
{
    cleanup_message struct message message = {0};
    struct rlimit now;
    if (expect_message(&inside->keeper, MSG_LIMITS, "the keeper", &message, err) < 0)
        return -1;
    if (message_decode(&message, limits_inside_codec, limits, &inside->arena) < 0)
        return fail_errno(err, "cannot read the limits");
    for (size_t i = 0; i < message.fd_count; i++)
        if (write(message.fds[i], "0", 1) != 1)
            return fail_errno(err, "cannot enter the sandbox's cgroup");
    if (!limits->process_rlimit)
        return 0;
    if (getrlimit(RLIMIT_NPROC, &now) < 0 ||
        setrlimit(RLIMIT_NPROC, &(struct rlimit){smaller(now.rlim_cur, limits->process_rlimit),
                                                 smaller(now.rlim_max, limits->process_rlimit)}) <
            0)
        return fail_errno(err, "cannot limit the number of processes");
    return 0;
}

const char *choose_cpus(struct inside *inside)
{
    cleanup_buf struct buf list = {0};
    cpu_set_t usable, chosen;
    if (sched_getaffinity(0, sizeof usable, &usable) < 0)
        return NULL;
    /* The scheduler has just put init on an idle CPU. For a session, that says nothing of later. */
    size_t available = (size_t)CPU_COUNT(&usable), wanted = inside->plan->visible_cpus;
    size_t skip = inside->plan->lasting ? clock_now() % available : 0;
    size_t cpu = inside->plan->lasting || sched_getcpu() < 0 ? 0 : (size_t)sched_getcpu();
    wanted = wanted ? smaller(wanted, available) : available;
    CPU_ZERO(&chosen);
    for (size_t seen = 0; seen < skip + wanted; cpu = (cpu + 1) % CPU_SETSIZE)
        if (CPU_ISSET(cpu, &usable) && seen++ >= skip)
            CPU_SET(cpu, &chosen);
    if (wanted < available && sched_setaffinity(0, sizeof chosen, &chosen) < 0)
        chosen = usable;

    for (size_t first = 0; first < CPU_SETSIZE; first++) {
        if (!CPU_ISSET(first, &chosen))
            continue;
        buf_printf(&list, "%s%zu", list.length ? "," : "", first);
        size_t last = first;
        while (last + 1 < CPU_SETSIZE && CPU_ISSET(last + 1, &chosen))
            last++;
        if (last > first)
            buf_printf(&list, "-%zu", last);
        first = last;
    }
    return arena_printf(&inside->arena, "%s\n", buf_text(&list));
}

int seal(struct inside *inside, sbx_error **err)
{
    /* The built-in filters refuse keyrings. Under another, the caller's must be out of reach. */
    if (inside->plan->own_filter && syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) < 0 &&
        errno != ENOSYS && errno != EPERM)
        return fail_errno(err, "cannot leave the caller's keyring");
    if (rights_keep_only(NO_CAPABILITIES) < 0)
        return fail_errno(err, "cannot drop the capabilities");
    /* Commands share init's uid. Not being dumpable keeps them out of its memory and descriptors.
     */
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return fail_errno(err, "cannot forbid new privileges");
    if (ruleset_enforce(&inside->ruleset) < 0)
        return fail_errno(err, "cannot enforce the Landlock rules");
    inside->sealed = true;
    return 0;
}
