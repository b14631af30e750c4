/* Makes, removes and alters single entries, with an owner's override where that is needed. */
#include "caller/history/layer_ops.h"

#include "caller/changes/layer.h"
#include "caller/changes/owner.h"
#include "common/base/file.h"

#include <sys/xattr.h>

struct operation {
    int (*perform)(const struct operation *operation, int parent, const char *name);
    int root;
    const char *path;
    const struct layer_entry *entry;
    const struct op_source *source;
    const char *other_name;
};

static int try_operation(void *context)
{
    const struct operation *operation = context;
    const char *name;
    cleanup_fd int parent = open_parent(operation->root, operation->path, &name);
    if (parent < 0)
        return -1;
    return operation->perform(operation, parent, name);
}

static int perform(struct operation operation)
{
    return as_owner(try_operation, &operation);
}

static int remove_whole(const struct operation *operation, int parent, const char *name)
{
    (void)operation;
    return remove_tree(parent, name);
}

int op_remove_tree(int root, const char *path)
{
    return perform((struct operation){.perform = remove_whole, .root = root, .path = path});
}

static int remove_one(const struct operation *operation, int parent, const char *name)
{
    int flags = 0;
    if (S_ISDIR(operation->entry->mode))
        flags = AT_REMOVEDIR;
    if (unlinkat(parent, name, flags) < 0 && errno != ENOENT)
        return -1;
    return 0;
}

int op_remove(int root, const char *path, mode_t mode)
{
    struct layer_entry entry = {.mode = mode};
    return perform(
        (struct operation){.perform = remove_one, .root = root, .path = path, .entry = &entry});
}

static int set_mode(const struct operation *operation, int parent, const char *name)
{
    return file_set_mode(parent, name, operation->entry->mode);
}

int op_set_mode(int root, const char *path, mode_t mode)
{
    struct layer_entry entry = {.mode = mode};
    return perform(
        (struct operation){.perform = set_mode, .root = root, .path = path, .entry = &entry});
}

static int set_time(const struct operation *operation, int parent, const char *name)
{
    const struct layer_entry *entry = operation->entry;
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                               {entry->modified_seconds, entry->modified_nanoseconds}};
    return utimensat(parent, name, times, AT_SYMLINK_NOFOLLOW);
}

int op_set_time(int root, const char *path, struct timespec modified)
{
    struct layer_entry entry = {.modified_seconds = modified.tv_sec,
                                .modified_nanoseconds = modified.tv_nsec};
    return perform(
        (struct operation){.perform = set_time, .root = root, .path = path, .entry = &entry});
}

static int rename_over(const struct operation *operation, int parent, const char *name)
{
    return renameat(parent, operation->other_name, parent, name);
}

int op_rename_over(int root, const char *path, const char *name)
{
    return perform(
        (struct operation){.perform = rename_over, .root = root, .path = path, .other_name = name});
}

static int set_opaque(const struct operation *operation, int parent, const char *name)
{
    cleanup_fd int folder = open_beneath(parent, name, O_RDONLY | O_DIRECTORY);
    if (folder < 0)
        return -1;
    if (operation->entry->flags & ENTRY_OPAQUE)
        return fsetxattr(folder, LAYER_OPAQUE, "y", 1, 0);
    if (fremovexattr(folder, LAYER_OPAQUE) < 0 && errno != ENODATA)
        return -1;
    return 0;
}

int op_set_opaque(int root, const char *path, bool is_opaque)
{
    struct layer_entry entry = {.flags = is_opaque ? ENTRY_OPAQUE : 0};
    return perform(
        (struct operation){.perform = set_opaque, .root = root, .path = path, .entry = &entry});
}

/* A command could not replace an entry that belongs to root. */
static int give_to_folders_owner(int parent, const char *name)
{
    struct stat folder;
    if (geteuid() != 0)
        return 0;
    if (fstat(parent, &folder) < 0)
        return -1;
    return fchownat(parent, name, folder.st_uid, folder.st_gid, AT_SYMLINK_NOFOLLOW);
}

static int create_file(const struct operation *operation, int parent, const char *name)
{
    cleanup_fd int file = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return -1;
    return operation->source->fill(operation->source->context, file);
}

static int create_bare(const struct operation *operation, int parent, const char *name)
{
    mode_t type = operation->entry->mode & S_IFMT;
    switch (type) {
    case S_IFDIR:
        return mkdirat(parent, name, 0700);
    case S_IFREG:
        return create_file(operation, parent, name);
    case S_IFLNK:
        return symlinkat(operation->source->link, parent, name);
    default:
        /* A whiteout is the character device 0, which anybody may make. */
        return mknodat(parent, name, type, 0);
    }
}

static int create(const struct operation *operation, int parent, const char *name)
{
    const struct layer_entry *entry = operation->entry;
    if (create_bare(operation, parent, name) < 0)
        return -1;
    if (give_to_folders_owner(parent, name) < 0)
        return -1;
    if (entry_is_whiteout(entry))
        return 0;
    if ((entry->flags & ENTRY_OPAQUE) && set_opaque(operation, parent, name) < 0)
        return -1;
    if (S_ISDIR(entry->mode))
        return file_set_mode(parent, name, entry->mode);
    if (!S_ISLNK(entry->mode) && file_set_mode(parent, name, entry->mode & 01777) < 0)
        return -1;
    return set_time(operation, parent, name);
}

int op_create(int root, const char *path, const struct layer_entry *entry,
              const struct op_source *source)
{
    return perform((struct operation){
        .perform = create, .root = root, .path = path, .entry = entry, .source = source});
}

static int fill_from_file(void *context, int file)
{
    const int *from = context;
    return fd_copy_sparse(*from, file);
}

int op_create_copy(int root, const char *path, const struct layer_entry *entry, int from,
                   const char *from_path)
{
    cleanup_buf struct buf link = {0};
    cleanup_fd int file = -1;
    if (S_ISLNK(entry->mode) && layer_read(from, from_path, entry->mode, &link, PATH_MAX) < 0)
        return -1;
    if (S_ISREG(entry->mode)) {
        file = layer_open(from, from_path);
        if (file < 0 || file_size_allowed(entry->size) < 0)
            return -1;
    }
    return op_create(root, path, entry, &(struct op_source){fill_from_file, &file, link.data});
}

int op_look(int root, const char *path, struct layer_entry *entry)
{
    struct stat status;
    if (layer_look(root, path, &status) < 0)
        return -1;
    *entry = entry_from_status(&status);
    if (!S_ISDIR(entry->mode))
        return 0;
    int opaque = layer_is_opaque(root, path);
    if (opaque < 0)
        return -1;
    if (opaque)
        entry->flags |= ENTRY_OPAQUE;
    return 0;
}
