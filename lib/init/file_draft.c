/* Renames a draft over a file or, where the file itself must stay, copies the draft into it. */
#include "init/file_draft.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/random.h"
#include "common/wire/file_job.h"

int fail_plainly(sbx_error **err)
{
    int code = errno;
    return fail(err, code, "%s", strerror(code));
}

static int check_regular(const struct stat *status, sbx_error **err)
{
    if (S_ISREG(status->st_mode))
        return 0;
    if (S_ISDIR(status->st_mode))
        return fail(err, EISDIR, "it is a folder, not a file");
    if (S_ISFIFO(status->st_mode))
        return fail(err, EINVAL, "it is a FIFO, not a regular file (use a command)");
    if (S_ISSOCK(status->st_mode))
        return fail(err, EINVAL, "it is a socket, not a regular file");
    return fail(err, EINVAL, "it is a device, not a regular file (use a command)");
}

/* Even opening a FIFO or a device has effects, hence the first look. The second is the check. */
int regular_open(const char *path, int flags, struct stat *status, sbx_error **err)
{
    if (stat(path, status) < 0)
        return fail_plainly(err);
    if (check_regular(status, err) < 0)
        return -1;
    cleanup_fd int file = open(path, flags | O_NONBLOCK | O_NOCTTY);
    if (file < 0)
        return fail_plainly(err);
    if (fstat(file, status) < 0)
        return fail_plainly(err);
    if (check_regular(status, err) < 0)
        return -1;
    return fd_take(&file);
}

static const char *folder_of(struct arena *arena, const char *path)
{
    const char *folder = path_parent(arena, path);
    return *folder ? folder : ".";
}

/* As with a shell's ">", a link stays, and what it leads to is written. */
static const char *follow_last_links(struct arena *arena, const char *path)
{
    for (int count = 0; count < PATH_LINKS_MAX; count++) {
        const char *text = path_link(arena, AT_FDCWD, path);
        if (!text)
            break;
        path = *text == '/' ? text : path_join(arena, folder_of(arena, path), text);
    }
    return path;
}

static int look_at_file(struct draft *draft, const char *path, sbx_error **err)
{
    if (stat(path, &draft->old) < 0) {
        if (errno != ENOENT)
            return fail_plainly(err);
        if (ends_with(path, "/"))
            return fail(err, EISDIR, "that is the name of a folder");
        return 0;
    }
    draft->replaces = true;
    if (check_regular(&draft->old, err) < 0)
        return -1;
    /* A rename would not ask whether the file itself may be written. */
    if (access(path, W_OK) < 0)
        return fail_plainly(err);
    return 0;
}

static int create_beside(struct draft *draft)
{
    char token[17];
    const char *folder = folder_of(&draft->arena, draft->target);
    if (random_token(token, sizeof token) < 0)
        return -1;
    const char *name = arena_printf(&draft->arena, "%s/.sbx-part-%s", folder, token);
    if (draft->arena.failed)
        return fail_with(ENOMEM);
    if (make_folders(folder, 0777) < 0)
        return -1;
    draft->fd = open(name, O_RDWR | O_CREAT | O_EXCL, draft->replaces ? 0600 : 0666);
    if (draft->fd < 0)
        return -1;
    draft->name = name;
    return 0;
}

int draft_open(struct draft *draft, const char *path, sbx_error **err)
{
    if (look_at_file(draft, path, err) < 0)
        return -1;
    draft->target = follow_last_links(&draft->arena, path);
    if (create_beside(draft) == 0)
        return 0;
    if (!draft->replaces || draft->arena.failed)
        return fail_plainly(err);
    /* A file may be writable in a folder that is not. */
    draft->fd = memory_file("sbx-draft", "", 0);
    if (draft->fd < 0)
        return fail_plainly(err);
    return 0;
}

/* A rename would part the file from its other names, or give it another owner. */
static bool can_take_its_place(const struct draft *draft, const struct stat *written)
{
    if (!draft->name || draft->old.st_nlink > 1)
        return false;
    return written->st_uid == draft->old.st_uid && written->st_gid == draft->old.st_gid;
}

static int rename_into_place(struct draft *draft)
{
    /* As after any write, setuid and setgid are gone. */
    if (draft->replaces &&
        fchmod(draft->fd, draft->old.st_mode & ~(mode_t)(S_IFMT | S_ISUID | S_ISGID)) < 0)
        return -1;
    if (rename(draft->name, draft->target) < 0)
        return -1;
    draft->name = NULL;
    return 0;
}

static int copy_into_place(const struct draft *draft, off_t size, sbx_error **err)
{
    struct stat status;
    cleanup_fd int file = regular_open(draft->target, O_WRONLY, &status, err);
    if (file < 0)
        return -1;
    /* A full disk must show while the old content is still whole. */
    bool has_room = size == 0 || fallocate(file, FALLOC_FL_KEEP_SIZE, 0, size) == 0;
    if (!has_room && (errno == ENOSPC || errno == EDQUOT))
        return fail_plainly(err);
    if (lseek(draft->fd, 0, SEEK_SET) < 0)
        return fail_plainly(err);
    if (fd_copy(draft->fd, file) < 0)
        return fail_plainly(err);
    if (ftruncate(file, size) < 0)
        return fail_plainly(err);
    return 0;
}

static int put_in_place(struct draft *draft, sbx_error **err)
{
    struct stat written;
    if (fstat(draft->fd, &written) < 0)
        return fail_plainly(err);
    if (draft->replaces && !can_take_its_place(draft, &written))
        return copy_into_place(draft, written.st_size, err);
    if (rename_into_place(draft) == 0)
        return 0;
    /* A volume that is one file, or a protected file's stand-in, is a mount point. */
    if (draft->replaces && errno == EBUSY)
        return copy_into_place(draft, written.st_size, err);
    return fail_plainly(err);
}

static void tell_of_losses(const struct draft *draft)
{
    struct stat now;
    if (!draft->replaces || stat(draft->target, &now) < 0)
        return;
    if (draft->old.st_mode & ~now.st_mode & (S_ISUID | S_ISGID))
        dprintf(STDERR_FILENO, FILE_LOST_SET_ID "\n");
    if (now.st_nlink < draft->old.st_nlink)
        dprintf(STDERR_FILENO, FILE_LOST_LINKS "\n");
}

int draft_commit(struct draft *draft, sbx_error **err)
{
    if (put_in_place(draft, err) < 0)
        return -1;
    tell_of_losses(draft);
    return 0;
}

void draft_close(struct draft *draft)
{
    if (draft->name)
        (void)unlink(draft->name);
    fd_close(&draft->fd);
    arena_free(&draft->arena);
}
