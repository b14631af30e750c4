/*
 * Makes, sets, reads and removes a sandbox's cgroups.
 *
 * A keeper holds a lock on its first group for as long as it lives, so an unlocked one is stale.
 * That group is made first and removed last, and the others have the same name.
 */
#include "keeper/limits/groups.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/random.h"

#include <inttypes.h>
#include <sys/file.h>
#include <sys/sysinfo.h>

#define PREFIX "sbx-"

enum {
    /* Other users can read a group's files. They cannot open its folder, and so cannot lock it. */
    GROUP_MODE = 0711,
    TOKEN_LENGTH = 16, /* The hexadecimal digits after PREFIX. */
    NAME_ATTEMPTS = 100,
    REMOVE_ATTEMPTS = 2000,
    SWEPT_ALWAYS = 64 /* Up to about this many groups in a parent, every keeper sweeps. */
};

const char *group_path(const struct limiter *limiter, enum controller which)
{
    return path_join(limiter->arena, limiter->plan->placement.parents[which], limiter->name);
}

static int make_group(struct limiter *limiter, enum controller which)
{
    const char *path = group_path(limiter, which);
    if (mkdir(path, GROUP_MODE) < 0) {
        /* Where controllers share a hierarchy, an earlier one has made the folder. */
        bool shared = errno == EEXIST && which != FIRST_GROUP;
        if (!shared)
            return -1;
    }
    limiter->groups[which] = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (limiter->groups[which] < 0)
        return -1;
    return 0;
}

/* Another keeper's sweep can remove the group before it is locked. Then a new name is tried. */
static int make_first_group(struct limiter *limiter)
{
    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
        strcpy(limiter->name, PREFIX);
        if (random_token(limiter->name + strlen(PREFIX), TOKEN_LENGTH + 1) < 0)
            return -1;
        if (make_group(limiter, FIRST_GROUP) < 0) {
            if (errno == ENOENT || errno == ENODEV)
                continue;
            return -1;
        }
        if (flock(limiter->groups[FIRST_GROUP], LOCK_EX) < 0)
            return -1;
        if (file_exists(limiter->groups[FIRST_GROUP], "cgroup.procs"))
            return 0;
        fd_close(&limiter->groups[FIRST_GROUP]);
    }
    return -1;
}

static int fail_to_make(const struct limiter *limiter, enum controller which, sbx_error **err)
{
    return fail_errno(err, "cannot make the cgroup %s", group_path(limiter, which));
}

int groups_create(struct limiter *limiter, size_t count, sbx_error **err)
{
    if (make_first_group(limiter) < 0)
        return fail_to_make(limiter, FIRST_GROUP, err);
    for (enum controller which = FIRST_GROUP + 1; which < count; which++)
        if (make_group(limiter, which) < 0)
            return fail_to_make(limiter, which, err);
    return 0;
}

int groups_admit(const struct limiter *limiter, pid_t pid)
{
    for (size_t which = 0; which < CG_COUNT; which++) {
        if (limiter->groups[which] < 0)
            continue;
        if (file_printf(limiter->groups[which], "cgroup.procs", "%d", pid) < 0)
            return -1;
    }
    return 0;
}

/* Returns whether every group of that name is gone. */
static bool remove_named(const struct placement *placement, const char *name)
{
    char path[PATH_MAX];
    for (int which = CG_CPUSET - 1; which >= 0; which--) {
        if (!placement->parents[which])
            continue;
        snprintf(path, sizeof path, "%s/%s", placement->parents[which], name);
        if (rmdir(path) < 0 && errno == EBUSY)
            return false;
    }
    return true;
}

/* The last threads leave a group a moment after their process can be reaped. */
static void remove_once_empty(const struct placement *placement, const char *name)
{
    for (int attempt = 0; attempt < REMOVE_ATTEMPTS; attempt++) {
        if (remove_named(placement, name))
            return;
        clock_sleep(MILLISECOND);
    }
}

void groups_remove(struct limiter *limiter)
{
    if (*limiter->name)
        remove_once_empty(&limiter->plan->placement, limiter->name);
    *limiter->name = '\0';
    fd_close(&limiter->alarm);
    each (counter, limiter->counters)
        fd_close(&counter->fd);
    limiter->counters.count = 0;
    for (size_t which = 0; which < CG_COUNT; which++)
        fd_close(&limiter->groups[which]);
}

static bool is_sandbox_group(const char *name)
{
    const char *token = after(name, PREFIX);
    if (!token)
        return false;
    return strlen(token) == TOKEN_LENGTH && strspn(token, "0123456789abcdef") == TOKEN_LENGTH;
}

/* A stale group that still has processes is emptied now, and removed by a later sweep. */
static void remove_if_stale(const struct placement *placement, int parent, const char *name)
{
    cleanup_fd int group = openat(parent, name, O_RDONLY | O_CLOEXEC);
    if (group < 0)
        return;
    if (flock(group, LOCK_EX | LOCK_NB) < 0)
        return;
    if (!remove_named(placement, name))
        (void)file_printf(group, "cgroup.kill", "1");
}

/* Beside many groups only some keepers sweep, by chance, so that the cost for each stays flat. */
static bool is_chosen_to_sweep(int parent)
{
    struct stat status;
    if (fstat(parent, &status) < 0)
        return false;
    return clock_now() % status.st_nlink < SWEPT_ALWAYS;
}

void groups_sweep(const struct placement *placement)
{
    if (!placement->parents[FIRST_GROUP])
        return;
    cleanup_dir DIR *parent = dir_open(AT_FDCWD, placement->parents[FIRST_GROUP]);
    if (!parent)
        return;
    if (!is_chosen_to_sweep(dirfd(parent)))
        return;
    each_entry (entry, parent)
        if (is_sandbox_group(entry->d_name))
            remove_if_stale(placement, dirfd(parent), entry->d_name);
}

int group_set(const struct limiter *limiter, enum controller which, const char *file,
              uint64_t value, sbx_error **err)
{
    if (file_printf(limiter->groups[which], file, "%" PRIu64, value) < 0)
        return fail_errno(err, "cannot set the cgroup's %s to %" PRIu64, file, value);
    return 0;
}

int group_limit_pids(const struct limiter *limiter, enum controller which, sbx_error **err)
{
    if (!limiter->plan->limits.pids)
        return 0;
    return group_set(limiter, which, "pids.max", limiter_pids(limiter), err);
}

/* Opens a group's file on its first use. */
static int counter_fd(struct limiter *limiter, enum controller which, const char *file)
{
    each (counter, limiter->counters)
        if (equal(counter->file, file))
            return counter->fd;
    int fd = openat(limiter->groups[which], file, O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        *vec_push(limiter->arena, &limiter->counters) = (struct open_counter){file, fd};
    return fd;
}

uint64_t group_get(struct limiter *limiter, enum controller which, const char *file,
                   const char *key)
{
    char text[512] = "";
    int fd = counter_fd(limiter, which, file);
    if (fd < 0)
        return 0;
    if (pread(fd, text, sizeof text - 1, 0) < 0)
        return 0;
    return keyed_number(text, key);
}

uint64_t group_memory_held(struct limiter *limiter, enum controller which, const char *usage_file)
{
    char text[4096];
    uint64_t used = group_get(limiter, which, usage_file, "");
    if (file_read_short(limiter->groups[which], "memory.stat", text, sizeof text) < 0)
        return used;
    uint64_t cache = keyed_number(text, "active_file ") + keyed_number(text, "inactive_file ");
    return used - smaller(used, cache);
}

static bool may_have_swap(void)
{
    struct sysinfo machine;
    if (sysinfo(&machine) < 0)
        return true;
    return machine.totalswap > 0;
}

int group_forbid_swap(struct limiter *limiter, const char *file, uint64_t value, sbx_error **err)
{
    if (file_exists(limiter->groups[CG_MEMORY], file))
        return group_set(limiter, CG_MEMORY, file, value, err);
    if (may_have_swap())
        strings_add(limiter->arena, limiter->degraded,
                    "swap: not limited, because the kernel does not account for it");
    return 0;
}

void group_show(struct limiter *limiter, const char *folder, const char *target)
{
    *vec_push(limiter->arena, &limiter->inside.view) =
        (struct mount){.kind = MOUNT_BIND,
                       .flags = MOUNT_IS_FOLDER | MOUNT_NOEXEC | MOUNT_OPTIONAL,
                       .source = folder,
                       .target = target};
}
