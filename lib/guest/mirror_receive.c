/* Applies what the other end sent. No path leaves its tree, and no link is followed. */
#include "base/file.h"
#include "base/random.h"
#include "guest/mirror.h"

#include <linux/openat2.h>

static bool is_plain_path(const char *path)
{
    while (*path == '/') {
        size_t length = strcspn(++path, "/");
        if (length == strspn(path, ".") && length <= 2)
            return false;
        path += length;
    }
    return !*path;
}

static int open_folder_of(const char *path, const char **name)
{
    char folder[PATH_MAX];
    *name = strrchr(path, '/') + 1;
    snprintf(folder, sizeof folder, "%.*s", (int)(*name - path), path);
    return open_resolved(AT_FDCWD, folder, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
}

/* A folder goes only if it is empty: what is left in it, the other end never knew. */
static int remove_entry(int dir, const char *name)
{
    return unlinkat(dir, name, 0) == 0 || errno == ENOENT ? 0
           : errno == EISDIR                              ? unlinkat(dir, name, AT_REMOVEDIR)
                                                          : -1;
}

static int open_for_writing(int dir, const char *name)
{
    int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    int file = openat(dir, name, flags, 0600);
    return file >= 0 || errno == EROFS || remove_entry(dir, name) < 0
               ? file
               : openat(dir, name, flags | O_EXCL, 0600);
}

/* Two folders of one name are simply merged. */
static bool is_conflict(struct mirror *mirror, const struct mirror_entry *entry, int dir,
                        const char *name)
{
    struct stat status;
    return mirror->keeps_own && file_look(dir, name, &status) == 0 &&
           !(S_ISDIR(status.st_mode) && entry->kind == ENTRY_FOLDER) &&
           mirror_differs(mirror, mirror->path, &status);
}

/* Leaves the path alone, and makes the arriving file's path one beside it. */
static int step_aside(struct mirror *mirror, const struct mirror_entry *entry)
{
    char token[7];
    size_t length = strlen(mirror->path), room = sizeof mirror->path - length;
    /* Beside the top of a tree is outside it. */
    if (!*entry->path)
        return mirror->problem ? -1
                               : fail(&mirror->problem, EEXIST,
                                      "the host changed %.200s meanwhile, and its version is kept",
                                      mirror->path);
    if (!mirror->conflict)
        error_set(&mirror->conflict, EEXIST, "%s", mirror->path);
    /* So that this end's version travels next time. */
    mirror_forget(mirror, mirror->path);
    if (random_token(token, sizeof token) < 0)
        return -1;
    return (size_t)snprintf(mirror->path + length, room, MIRROR_ASIDE "%s", token) < room
               ? 0
               : (errno = ENAMETOOLONG, -1);
}

/* A folder stays open to its owner, or what is in it could not be kept up to date. */
static int apply(struct mirror *mirror, const struct mirror_entry *entry)
{
    static const mode_t types[] = {[ENTRY_FOLDER] = S_IFDIR, [ENTRY_FILE] = S_IFREG};
    const char *name;
    struct stat status;
    cleanup_fd int dir = open_folder_of(mirror->path, &name);
    if (dir < 0)
        return entry->kind == ENTRY_GONE ? 0 : -1;
    if (is_conflict(mirror, entry, dir, name) && step_aside(mirror, entry) < 0)
        return -1;
    bool stays = entry->kind < COUNT(types) &&
                 fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                 (status.st_mode & S_IFMT) == types[entry->kind];
    if (!stays && remove_entry(dir, name) < 0)
        return -1;
    if (entry->kind == ENTRY_GONE)
        return 0;
    if (entry->kind == ENTRY_FILE) {
        mirror->file = open_for_writing(dir, name);
    } else if (entry->kind == ENTRY_LINK ? symlinkat(entry->target, dir, name) < 0
                                         : (!stays && mkdirat(dir, name, 0700) < 0) ||
                                               file_set_mode(dir, name, mirror->mode | 0700) < 0) {
        return -1;
    }
    if ((entry->kind == ENTRY_FILE && mirror->file < 0) ||
        fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    mirror->tree = entry->tree;
    mirror_remember(mirror, entry->tree, mirror->path, &status);
    return 0;
}

static int take_entry(struct mirror *mirror, const struct message *message)
{
    cleanup_arena struct arena arena = {0};
    struct mirror_entry entry = {0};
    if (message_decode(message, mirror_entry_codec, &entry, &arena) < 0 || mirror->file >= 0 ||
        entry.tree >= mirror->trees.count || !mirror->trees.items[entry.tree].receives ||
        entry.kind > ENTRY_LINK || !entry.path || !is_plain_path(entry.path) ||
        (!*entry.path && entry.kind != ENTRY_FOLDER && entry.kind != ENTRY_FILE) ||
        (entry.kind == ENTRY_LINK) != (entry.target != NULL))
        return -1;
    mirror->mode = entry.mode & 0777;
    mirror->time = entry.time;
    errno = ENAMETOOLONG;
    if (snprintf(mirror->path, sizeof mirror->path, "%s%s", mirror->trees.items[entry.tree].path,
                 entry.path) >= PATH_MAX ||
        apply(mirror, &entry) < 0) {
        mirror_note_problem(mirror, mirror->path);
        mirror_forget(mirror, mirror->path);
    } else if (entry.kind == ENTRY_GONE) {
        mirror_forget(mirror, mirror->path);
    }
    return 0;
}

static void take_content(struct mirror *mirror, const struct buf *content)
{
    struct stat status;
    if (content->length && fd_write_all(mirror->file, content->data, content->length) == 0)
        return;
    if (content->length || fchmod(mirror->file, mirror->mode) < 0 ||
        futimens(mirror->file, (struct timespec[]){mirror->time, mirror->time}) < 0)
        mirror_note_problem(mirror, mirror->path);
    if (fstat(mirror->file, &status) == 0)
        mirror_remember(mirror, mirror->tree, mirror->path, &status);
    fd_close(&mirror->file);
}

int mirror_receive(struct mirror *mirror, const struct message *message)
{
    if (message->type == LINK_ENTRY)
        return take_entry(mirror, message);
    if (mirror->file >= 0)
        take_content(mirror, &message->body);
    return 0;
}
