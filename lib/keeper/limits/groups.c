/*
 * Makes and removes groups.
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

/* Others can read a group's files but not open, and so not lock, its folder. */
enum { GROUP_MODE = 0711, SWEPT_ALWAYS = 64 };

const char *group_path(const struct limiter *limiter, enum controller which)
{
    return path_join(limiter->arena, limiter->plan->placement.parents[which], limiter->name);
}

static int make_group(struct limiter *limiter, enum controller which)
{
    const char *path = group_path(limiter, which);
    if (mkdir(path, GROUP_MODE) < 0 && (errno != EEXIST || which == 0))
        return -1;
    limiter->groups[which] = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return limiter->groups[which] < 0 ? -1 : 0;
}

/* A sweep can take the group between its mkdir and its lock. Then another name is tried. */
static int make_first_group(struct limiter *limiter)
{
    for (int attempt = 0; attempt < 100; attempt++) {
        strcpy(limiter->name, PREFIX);
        if (random_token(limiter->name + strlen(PREFIX), 17) < 0)
            return -1;
        if (make_group(limiter, 0) == 0) {
            if (flock(limiter->groups[0], LOCK_EX) < 0)
                return -1;
            if (file_exists(limiter->groups[0], "cgroup.procs"))
                return 0;
            fd_close(&limiter->groups[0]);
        } else if (errno != ENOENT && errno != ENODEV) {
            return -1;
        }
    }
    return -1;
}

int groups_create(struct limiter *limiter, size_t count, sbx_error **err)
{
    for (enum controller which = 0; which < count; which++)
        if ((which == 0 ? make_first_group(limiter) : make_group(limiter, which)) < 0)
            return fail_errno(err, "cannot make the cgroup %s", group_path(limiter, which));
    return 0;
}

int groups_admit(const struct limiter *limiter, pid_t pid)
{
    for (size_t which = 0; which < CG_COUNT; which++)
        if (limiter->groups[which] >= 0 &&
            file_printf(limiter->groups[which], "cgroup.procs", "%d", pid) < 0)
            return -1;
    return 0;
}

/* Returns whether every group of that name is gone. */
static bool remove_named(const struct placement *placement, const char *name)
{
    char path[PATH_MAX];
    for (size_t which = CG_CPUSET; which-- > 0;) {
        if (!placement->parents[which])
            continue;
        snprintf(path, sizeof path, "%s/%s", placement->parents[which], name);
        if (rmdir(path) < 0 && errno == EBUSY)
            return false;
    }
    return true;
}

void groups_remove(struct limiter *limiter)
{
    /* The last threads leave a group a moment after their process can be reaped. */
    for (int attempt = 0; *limiter->name && attempt < 2000; attempt++) {
        if (remove_named(&limiter->plan->placement, limiter->name))
            break;
        clock_sleep(MILLISECOND);
    }
    *limiter->name = '\0';
    fd_close(&limiter->alarm);
    while (limiter->counters.count)
        fd_close(&limiter->counters.items[--limiter->counters.count].fd);
    for (size_t which = 0; which < CG_COUNT; which++)
        fd_close(&limiter->groups[which]);
}

void groups_sweep(const struct placement *placement)
{
    cleanup_dir DIR *parent =
        placement->parents[0] ? dir_open(AT_FDCWD, placement->parents[0]) : NULL;
    struct stat status;
    /* Beside many live groups only some keepers look, so that the cost for each stays flat. */
    if (!parent || fstat(dirfd(parent), &status) < 0 ||
        clock_now() % status.st_nlink >= SWEPT_ALWAYS)
        return;
    each_entry (entry, parent) {
        const char *token = after(entry->d_name, PREFIX);
        if (!token || strspn(token, "0123456789abcdef") != 16 || token[16])
            continue;
        cleanup_fd int group = openat(dirfd(parent), entry->d_name, O_RDONLY | O_CLOEXEC);
        if (group >= 0 && flock(group, LOCK_EX | LOCK_NB) == 0 &&
            !remove_named(placement, entry->d_name))
            (void)file_printf(group, "cgroup.kill", "1");
    }
}

int group_set(const struct limiter *limiter, enum controller which, const char *file,
              uint64_t value, sbx_error **err)
{
    if (file_printf(limiter->groups[which], file, "%" PRIu64, value) < 0)
        return fail_errno(err, "cannot set the cgroup's %s to %" PRIu64, file, value);
    return 0;
}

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
    return fd < 0 || pread(fd, text, sizeof text - 1, 0) < 0 ? 0 : keyed_number(text, key);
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

int group_forbid_swap(struct limiter *limiter, const char *file, uint64_t value, sbx_error **err)
{
    struct sysinfo machine;
    if (file_exists(limiter->groups[CG_MEMORY], file))
        return group_set(limiter, CG_MEMORY, file, value, err);
    if (sysinfo(&machine) < 0 || machine.totalswap > 0)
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
