/* Lists, makes and removes folders. */
#include "common/base/file.h"
#include "common/base/lookup_log.h"

DIR *dir_open(int dir, const char *path)
{
    lookup_note(dir, path, LOOKUP_NAMES);
    cleanup_fd int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (sticky_error_if(fd < 0))
        return NULL;
    DIR *listing = fdopendir(fd);
    if (sticky_error_if(!listing))
        return NULL;
    fd_take(&fd); /* The listing owns the descriptor now. */
    return listing;
}

struct dirent *dir_next(DIR *dir)
{
    for (;;) {
        errno = 0;
        struct dirent *entry = readdir(dir);
        if (sticky_error_if(!entry))
            return NULL;
        if (!equal(entry->d_name, ".") && !equal(entry->d_name, ".."))
            return entry;
    }
}

int dir_names(struct arena *arena, int dir, const char *path, strings *names)
{
    cleanup_dir DIR *listing = dir_open(dir, path);
    if (!listing)
        return -1;
    each_entry (entry, listing)
        strings_add(arena, names, entry->d_name);
    /* dir_next leaves errno at 0 unless readdir failed. */
    if (errno)
        return -1;
    strings_sort(names);
    if (arena->failed)
        return fail_with(ENOMEM);
    return 0;
}

bool entry_is_folder(DIR *dir, const struct dirent *entry)
{
    struct stat status;
    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    if (file_look(dirfd(dir), entry->d_name, &status) < 0)
        return false;
    return S_ISDIR(status.st_mode);
}

/* Failures are ignored: the mkdir of the whole path reports them. */
static void make_ancestors(char *path, mode_t mode)
{
    if (!*path)
        return;
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, mode);
        *slash = '/';
    }
}

int make_folders(const char *path, mode_t mode)
{
    cleanup_free char *copy = strdup(path);
    if (!copy)
        return -1;
    make_ancestors(copy, mode);
    if (mkdir(copy, mode) == 0)
        return 0;
    if (errno == EEXIST && is_folder(copy))
        return 0;
    return -1;
}

/* A command may have taken the owner's rights from a folder to keep it from being removed. */
static DIR *open_for_removal(int dir, const char *name)
{
    DIR *listing = dir_open(dir, name);
    if (!listing && errno == EACCES) {
        if (file_set_mode(dir, name, 0700) < 0)
            return NULL;
        listing = dir_open(dir, name);
    }
    if (listing)
        (void)fchmod(dirfd(listing), 0700);
    return listing;
}

/* Moves a folder into `top`, under the next serial number that is free there. */
static int move_to_top(int top, int dir, const char *name, unsigned long *serial)
{
    char new_name[32];
    /* A move rewrites the folder's "..", so it needs the right to write there. */
    (void)file_set_mode(dir, name, 0700);
    do {
        snprintf(new_name, sizeof new_name, ".%lu", *serial);
        *serial += 1;
    } while (file_exists(top, new_name));
    return renameat(dir, name, top, new_name);
}

/* Removes the folder `name` of `top` and its files. Its own folders move up into `top`. */
static int dissolve_folder(int top, const char *name, unsigned long *serial)
{
    cleanup_dir DIR *listing = open_for_removal(top, name);
    if (!listing)
        return -1;
    each_entry (entry, listing) {
        if (unlinkat(dirfd(listing), entry->d_name, 0) == 0)
            continue;
        if (errno != EISDIR)
            return -1;
        if (move_to_top(top, dirfd(listing), entry->d_name, serial) < 0)
            return -1;
    }
    return unlinkat(top, name, AT_REMOVEDIR);
}

static int remove_entry(int top, const char *name, unsigned long *serial)
{
    if (unlinkat(top, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return -1;
    return dissolve_folder(top, name, serial);
}

/* Flattening instead of recursing needs two descriptors however deep a command made the tree. */
int remove_tree(int dir, const char *name)
{
    if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return -1;
    cleanup_dir DIR *top = open_for_removal(dir, name);
    if (!top)
        return -1;
    unsigned long serial = 0;
    bool was_empty = false;
    while (!was_empty) {
        was_empty = true;
        each_entry (entry, top) {
            was_empty = false;
            if (remove_entry(dirfd(top), entry->d_name, &serial) < 0)
                return -1;
        }
        rewinddir(top);
    }
    return unlinkat(dir, name, AT_REMOVEDIR);
}
