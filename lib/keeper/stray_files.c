/* Lists the home and the folders above the workspace. See stray_files.h. */
#include "keeper/stray_files.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/protect/witnesses.h"
#include "keeper/memory_folders.h"

#include <linux/openat2.h>

/* A command chooses how many there are. */
enum { NAMES_READ_MAX = 1000 };

/* An installer or `git config --global` writes these, and means them to last. */
static const char *const users_settings[] = {".bash_profile", ".bashrc", ".gitconfig", ".npmrc",
                                             ".profile",      ".zshrc",  NULL};

/* Tools keep their caches in the home, under hidden names. Go's has none. */
static bool is_tools_own(const struct plan *plan, const char *folder, const char *name)
{
    if (!equal(folder, plan->home))
        return false;
    if (index_of(users_settings, name) >= 0)
        return false;
    return name[0] == '.' || equal(name, "go");
}

/* Returns -1 unless it is in memory. Nobody expects a file directly in /tmp to last. */
static int open_memory_folder(const struct limiter *limiter, const char *folder)
{
    const struct mount *mount = plan_mount_at(limiter->plan, folder);
    if (!mount || mount->origin != ORIGIN_SBX)
        return -1;
    if (equal(folder, "/tmp") || equal(folder, "/var/tmp"))
        return -1;
    int top = memory_folder_of(limiter, mount);
    const char *rest = path_within(folder, mount->target);
    if (top < 0 || !rest)
        return -1;
    return open_resolved(top, *rest ? rest + 1 : ".", O_PATH | O_DIRECTORY,
                         RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
}

static uint64_t newest_in(const struct limiter *limiter, struct arena *arena, const char *folder)
{
    const struct plan *plan = limiter->plan;
    uint64_t newest = 0;
    size_t names_read = 0;
    cleanup_fd int around = open_memory_folder(limiter, folder);
    if (around < 0)
        return 0;
    cleanup_dir DIR *listing = dir_open(around, ".");
    each_entry (entry, listing) {
        const char *name = entry->d_name;
        struct stat status;
        if (names_read++ == NAMES_READ_MAX)
            break;
        if (is_tools_own(plan, folder, name) ||
            plan_has_mount_within(plan, path_join(arena, folder, name)))
            continue;
        if (fstatat(around, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            newest = larger(newest, file_time(status.st_ctim));
    }
    return newest;
}

uint64_t stray_files_newest(const struct limiter *limiter)
{
    cleanup_arena struct arena arena = {0};
    const struct plan *plan = limiter->plan;
    uint64_t newest = 0;
    if (!plan->workspace)
        return 0;
    if (!path_below(plan->workspace, plan->home))
        newest = newest_in(limiter, &arena, plan->home);
    for (const char *folder = path_parent(&arena, plan->workspace); strlen(folder) > 1;
         folder = path_parent(&arena, folder))
        newest = larger(newest, newest_in(limiter, &arena, folder));
    return newest;
}
