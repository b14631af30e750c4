/* Reads from /proc what processes hold. See held_paths.h. */
#include "caller/history/held_paths.h"

#include "caller/changes/changes.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/proc.h"
#include "common/plan/plan.h"

#include <linux/magic.h>
#include <sys/statfs.h>

/* A process has at most 65,530 mappings, unless the host allows more. */
#define MAPS_SIZE_MAX (16 * MIB)

struct listing {
    struct arena *arena;
    const char *workspace;
    pid_t holder;
    held_path_list held;
};

/* What follows `folder` in a path of /proc. gVisor's file server has a folder before it. */
static const char *find_within(const char *target, const char *folder)
{
    const char *found = strstr(target, folder);
    if (!found)
        return NULL;
    return path_within(found, folder);
}

/* The path relative to the workspace, or NULL if it lies elsewhere or is the top. */
static const char *in_workspace(const struct listing *listing, const char *target)
{
    const char *path = find_within(target, listing->workspace);
    if (!path)
        path = find_within(target, WORKSPACE_ALIAS);
    if (!path || strlen(path) < 2 || strlen(path) > LAYER_PATH_MAX)
        return NULL;
    return path + 1;
}

static void add(struct listing *listing, const char *path)
{
    *vec_push(listing->arena, &listing->held) =
        (struct held_path){arena_copy(listing->arena, path), listing->holder};
}

static void add_linked(struct listing *listing, int folder, const char *name)
{
    char target[PATH_MAX];
    struct statfs system;
    ssize_t length = readlinkat(folder, name, target, sizeof target - 1);
    if (length < 0)
        return;
    target[length] = '\0';
    const char *path = in_workspace(listing, target);
    if (!path)
        return;
    /* Renewing the name under a hidden file's mask would take the mask off. */
    cleanup_fd int file = openat(folder, name, O_PATH | O_CLOEXEC);
    if (file >= 0 && fstatfs(file, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC)
        add(listing, path);
}

/* Only the folders count, since a line of the list cannot tell a file from a mask over it. */
static void add_mapped(struct listing *listing, int process)
{
    cleanup_buf struct buf text = {0};
    cleanup_fd int maps = openat(process, "maps", O_RDONLY | O_CLOEXEC);
    if (maps < 0 || fd_read_all(maps, &text, MAPS_SIZE_MAX) < 0)
        return;
    for (char *rest = text.data; rest;) {
        char *line = strsep(&rest, "\n");
        char *last_slash = strrchr(line, '/');
        if (!last_slash)
            continue;
        *last_slash = '\0';
        const char *folder = in_workspace(listing, line);
        if (folder)
            add(listing, folder);
    }
}

static int compare_held(const void *a, const void *b)
{
    return strcmp(((const struct held_path *)a)->path, ((const struct held_path *)b)->path);
}

/* A process that has just ended, or that may not be looked at, is passed over. */
held_path_list held_paths_list(struct arena *arena, const char *workspace, pid_t keeper)
{
    struct listing listing = {.arena = arena, .workspace = workspace};
    process_list processes = process_tree(arena, keeper, false);
    each (process, processes) {
        cleanup_fd int folder =
            open(arena_printf(arena, "/proc/%d", process->pid), O_PATH | O_CLOEXEC);
        if (process->pid == keeper || folder < 0)
            continue;
        listing.holder = process->pid;
        add_linked(&listing, folder, "cwd");
        add_linked(&listing, folder, "exe");
        add_mapped(&listing, folder);
        cleanup_dir DIR *descriptors = dir_open(folder, "fd");
        each_entry (entry, descriptors)
            add_linked(&listing, dirfd(descriptors), entry->d_name);
    }
    if (listing.held.count)
        qsort(listing.held.items, listing.held.count, sizeof *listing.held.items, compare_held);
    return listing.held;
}
