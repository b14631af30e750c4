/* Lists, makes and removes folders. */
#include "common/base/file.h"

DIR *dir_open(int dir, const char *path)
{
    cleanup_fd int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!sticky_error_if(!listing))
        fd_take(&fd);
    return listing;
}

struct dirent *dir_next(DIR *dir)
{
    struct dirent *entry;
    do {
        errno = 0;
        entry = readdir(dir);
    } while (!sticky_error_if(!entry) && (equal(entry->d_name, ".") || equal(entry->d_name, "..")));
    return entry;
}

int dir_names(struct arena *arena, int dir, const char *path, strings *names)
{
    cleanup_dir DIR *listing = dir_open(dir, path);
    each_entry (entry, listing)
        strings_add(arena, names, entry->d_name);
    if (errno)
        return -1;
    strings_sort(names);
    if (arena->failed)
        return errno = ENOMEM, -1;
    return listing ? 0 : -1;
}

bool entry_is_folder(DIR *dir, const struct dirent *entry)
{
    struct stat status;
    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    return file_look(dirfd(dir), entry->d_name, &status) == 0 && S_ISDIR(status.st_mode);
}

int make_folders(const char *path, mode_t mode)
{
    cleanup_free char *copy = strdup(path);
    if (!copy)
        return -1;
    for (char *slash = copy; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        (void)mkdir(copy, mode); /* The last mkdir reports what went wrong here. */
        *slash = '/';
    }
    if (mkdir(copy, mode) == 0 || (errno == EEXIST && is_folder(copy)))
        return 0;
    return -1;
}

static DIR *open_for_removal(int dir, const char *name)
{
    DIR *listing = dir_open(dir, name);
    if (!listing && errno == EACCES && file_set_mode(dir, name, 0700) == 0)
        listing = dir_open(dir, name);
    if (listing)
        (void)fchmod(dirfd(listing), 0700);
    return listing;
}

/* Removes the files of one folder, and moves its folders up into `top`. */
static int flatten_into(int top, int dir, const char *name, unsigned long *serial)
{
    cleanup_dir DIR *listing = open_for_removal(dir, name);
    if (!listing)
        return -1;
    each_entry (entry, listing) {
        if (unlinkat(dirfd(listing), entry->d_name, 0) == 0)
            continue;
        if (errno != EISDIR)
            return -1;
        (void)file_set_mode(dirfd(listing), entry->d_name, 0700);
        char moved[32];
        do
            snprintf(moved, sizeof moved, ".%lu", (*serial)++);
        while (file_exists(top, moved));
        if (renameat(dirfd(listing), entry->d_name, top, moved) < 0)
            return -1;
    }
    return unlinkat(dir, name, AT_REMOVEDIR);
}

/* Flattening instead of recursing needs two descriptors however deep a command made the tree. */
int remove_tree(int dir, const char *name)
{
    if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
        return 0;
    cleanup_dir DIR *top = errno == EISDIR ? open_for_removal(dir, name) : NULL;
    if (!top)
        return -1;
    unsigned long serial = 0;
    for (bool found = true; found; rewinddir(top)) {
        found = false;
        each_entry (entry, top) {
            found = true;
            if (unlinkat(dirfd(top), entry->d_name, 0) < 0 && errno != ENOENT &&
                (errno != EISDIR ||
                 flatten_into(dirfd(top), dirfd(top), entry->d_name, &serial) < 0))
                return -1;
        }
    }
    return unlinkat(dir, name, AT_REMOVEDIR);
}
