/* Keeps a session usable when its files have taken its memory, and names the folders. */
#include "keeper/memory_folders.h"

#include "common/host/mount_calls.h"
#include "keeper/sandbox_namespaces.h"

#include <inttypes.h>
#include <sys/vfs.h>
#include <sys/wait.h>

/* With less than this left, a shell and a small program may not fit. */
#define MARGIN (16 * MIB)
/* What frozen folders may still grow by, together: a shell needs /tmp for its here-documents. */
#define SLACK_BYTES (2 * MIB)
enum { SLACK_INODES = 256, RESIZE_ATTEMPTS = 100 };

/* The limiter's folders are in the order of these mounts. Pass NULL for the first. */
static const struct mount *next_in_memory(const struct plan *plan, const struct mount *mount)
{
    size_t first = 0;
    if (mount)
        first = (size_t)(mount - plan->mounts.items) + 1;
    for (size_t i = first; i < plan->mounts.count; i++)
        if (mount_in_memory(&plan->mounts.items[i]))
            return &plan->mounts.items[i];
    return NULL;
}

int memory_folder_of(const struct limiter *limiter, const struct mount *wanted)
{
    const struct mount *mount = NULL;
    each (folder, limiter->memory_folders) {
        mount = next_in_memory(limiter->plan, mount);
        if (!mount)
            break;
        if (mount == wanted)
            return *folder;
    }
    return -1;
}

static int resize(int folder, struct folder_size size)
{
    char bytes[24], inodes[24];
    snprintf(bytes, sizeof bytes, "%" PRIu64, size.bytes);
    snprintf(inodes, sizeof inodes, "%" PRIu64, size.inodes);
    cleanup_fd int context = fspick(folder, "", FSPICK_EMPTY_PATH | FSPICK_CLOEXEC);
    if (context < 0)
        return -1;
    if (fsconfig(context, FSCONFIG_SET_STRING, "size", bytes, 0) < 0)
        return -1;
    if (fsconfig(context, FSCONFIG_SET_STRING, "nr_inodes", inodes, 0) < 0)
        return -1;
    return fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0);
}

/* The kernel refuses a size below what is in use, and a process may be writing meanwhile. */
static int shrink(int folder, struct folder_size planned, size_t folder_count)
{
    for (int attempt = 0; attempt < RESIZE_ATTEMPTS; attempt++) {
        struct statfs space;
        if (fstatfs(folder, &space) < 0)
            return -1;
        uint64_t bytes = (space.f_blocks - space.f_bfree) * (uint64_t)space.f_bsize;
        uint64_t inodes = space.f_files - space.f_ffree;
        struct folder_size size = {
            smaller(planned.bytes, bytes + SLACK_BYTES / folder_count),
            smaller(planned.inodes, inodes + 1 + SLACK_INODES / folder_count)};
        if (resize(folder, size) == 0)
            return 0;
        if (errno != EINVAL)
            return -1;
    }
    return -1;
}

static int resize_from_inside(const struct memory_folders *folders, bool freeze)
{
    if (namespaces_enter(folders->namespaces) < 0)
        return -1;
    int result = 0;
    for (size_t i = 0; i < folders->planned.count; i++) {
        int folder = folders->limiter->memory_folders.items[i];
        struct folder_size planned = folders->planned.items[i];
        if (freeze)
            result |= shrink(folder, planned, folders->planned.count);
        else
            result |= resize(folder, planned);
    }
    return result;
}

static _Noreturn void run_helper(const struct memory_folders *folders, bool freeze)
{
    if (resize_from_inside(folders, freeze) < 0)
        _exit(EXIT_FAILURE);
    _exit(EXIT_SUCCESS);
}

/* Only a process in the sandbox's namespaces may resize its mounts, and init has no rights left. */
static int resize_all(const struct memory_folders *folders, bool freeze)
{
    int status = 0;
    /* gVisor's folders cannot be resized. */
    if (folders->namespaces[0] < 0)
        return 0;
    pid_t helper = fork();
    if (helper == 0)
        run_helper(folders, freeze);
    if (helper < 0)
        return -1;
    if (waitpid(helper, &status, 0) < 0)
        return -1;
    if (status != 0)
        return -1;
    return 0;
}

static void remember_planned_sizes(struct memory_folders *folders)
{
    struct limiter *limiter = folders->limiter;
    for (size_t i = folders->planned.count; i < limiter->memory_folders.count; i++) {
        struct statfs space;
        if (fstatfs(limiter->memory_folders.items[i], &space) < 0)
            return;
        *vec_push(limiter->arena, &folders->planned) =
            (struct folder_size){space.f_blocks * (uint64_t)space.f_bsize, space.f_files};
    }
}

static void freeze(struct memory_folders *folders)
{
    remember_planned_sizes(folders);
    /* If this fails the reserve is still of use, though more files could take it. */
    (void)resize_all(folders, true);
    folders->frozen = true;
}

static void thaw(struct memory_folders *folders)
{
    if (folders->frozen && resize_all(folders, false) < 0)
        return;
    folders->frozen = false;
    limiter_set_memory_reserve(folders->limiter, 0);
}

/* With more than this in files, the folders are frozen. */
static uint64_t freeze_threshold(const struct plan *plan)
{
    uint64_t limit = plan->limits.memory;
    /* Where each process counts with all that it maps, even a small limit needs the margin. */
    if (plan->kernel.counts_mappings)
        return limit - smaller(MARGIN, limit / 2);
    return limit - smaller(MARGIN, limit / 8);
}

static bool can_freeze(const struct plan *plan)
{
    return plan->keeper.freezes_folders && plan->limits.memory;
}

void memory_folders_review(struct memory_folders *folders)
{
    struct limiter *limiter = folders->limiter;
    uint64_t limit = limiter->plan->limits.memory;
    if (!can_freeze(limiter->plan))
        return;
    if (!limiter_files_exceed(limiter, freeze_threshold(limiter->plan))) {
        thaw(folders);
        return;
    }
    if (!folders->frozen)
        freeze(folders);
    /* The watchdog lets files overshoot the limit, and the reserve must lie above them. */
    uint64_t overshoot = 0;
    if (limiter->plan->placement.enforcement == ENFORCE_FALLBACK)
        overshoot = larger(limiter_memory_in_folders(limiter), limit) - limit;
    limiter_set_memory_reserve(limiter, overshoot + MEMORY_RESERVE);
}

void memory_folders_thaw_early(struct memory_folders *folders)
{
    uint64_t limit = folders->limiter->plan->limits.memory;
    if (!folders->frozen)
        return;
    if (!limiter_files_exceed(folders->limiter, limit - smaller(MEMORY_RESERVE, limit / 2)))
        thaw(folders);
}

/* Folders with a small share are left out. */
static void list_largest(const struct limiter *limiter, struct arena *arena, struct result *result)
{
    const struct mount *mount = NULL;
    uint64_t average =
        limiter_memory_in_folders(limiter) / larger(limiter->memory_folders.count, 1);
    each (folder, limiter->memory_folders) {
        mount = next_in_memory(limiter->plan, mount);
        if (!mount)
            break;
        uint64_t bytes = limiter_memory_in_folder(*folder);
        if (bytes > average / 4)
            *vec_push(arena, &result->findings.folders) = (struct folder_use){mount->target, bytes};
    }
}

static bool is_full(int folder)
{
    struct statfs space;
    if (fstatfs(folder, &space) < 0)
        return false;
    /* A total of 0 means that there is no limit. */
    if (!space.f_blocks)
        return false;
    if (space.f_bavail <= space.f_blocks / 100)
        return true;
    return space.f_files && !space.f_ffree;
}

static void list_full(const struct limiter *limiter, struct arena *arena, struct result *result)
{
    const struct mount *mount = NULL;
    each (folder, limiter->memory_folders) {
        mount = next_in_memory(limiter->plan, mount);
        if (!mount)
            break;
        if (is_full(*folder))
            *vec_push(arena, &result->full_folders) = mount->target;
    }
}

void memory_folders_report(const struct memory_folders *folders, struct arena *arena,
                           struct result *result)
{
    const struct limiter *limiter = folders->limiter;
    uint64_t limit = limiter->plan->limits.memory;
    if (folders->frozen) {
        result->findings.flags |= FOUND_FOLDERS_FROZEN;
        list_largest(limiter, arena, result);
        return;
    }
    bool killed = limit && (result->limits_hit & SBX_LIMIT_MEMORY);
    if (killed && limiter_memory_in_folders(limiter) > limit / 4)
        list_largest(limiter, arena, result);
    if (result->exit_code != 0)
        list_full(limiter, arena, result);
}
