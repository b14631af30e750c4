/* Reads, views, writes or edits one file. */
#include "init/file_jobs.h"

#include "common/base/excerpt.h"
#include "common/base/file.h"
#include "common/base/quote.h"
#include "init/file_draft.h"
#include "init/guards.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <sandbox/sandbox.h>
#include <signal.h>
#include <sys/vfs.h>

/* This process is a copy of init, and no command may learn how init's memory is laid out. */
static int check_not_own_process(int fd, sbx_error **err)
{
    char name[32];
    char path[PATH_MAX] = "";
    struct statfs where;
    if (fstatfs(fd, &where) < 0)
        return fail_plainly(err);
    if (where.f_type != PROC_SUPER_MAGIC)
        return 0;
    snprintf(name, sizeof name, "/proc/self/fd/%d", fd);
    if (readlink(name, path, sizeof path - 1) < 0)
        return fail_plainly(err);
    snprintf(name, sizeof name, "/%d/", getpid());
    if (strstr(path, name))
        return fail(err, EACCES, "it describes the process that reads it (use a command)");
    return 0;
}

static int open_to_read(const char *path, struct stat *status, sbx_error **err)
{
    cleanup_fd int file = regular_open(path, O_RDONLY, status, err);
    if (file < 0)
        return -1;
    if (check_not_own_process(file, err) < 0)
        return -1;
    return fd_take(&file);
}

static int too_large(sbx_error **err)
{
    return fail(err, EFBIG, "it is larger than the limit of %" PRIu64 " MiB (use a command)",
                FILE_HELD_MAX / MIB);
}

static int load(const char *path, struct buf *content, struct stat *status, sbx_error **err)
{
    cleanup_fd int file = open_to_read(path, status, err);
    if (file < 0)
        return -1;
    if ((uint64_t)status->st_size > FILE_HELD_MAX)
        return too_large(err);
    if (fd_read_all(file, content, FILE_HELD_MAX) == 0)
        return 0;
    if (errno == EFBIG)
        return too_large(err);
    return fail_plainly(err);
}

/* Reading a regular file gives none of these, so they are the fault of where it is copied to. */
static bool is_error_of_writing(int code)
{
    switch (code) {
    case EBADF:
    case EDQUOT:
    case EFBIG:
    case ENOSPC:
    case EPIPE:
        return true;
    default:
        return false;
    }
}

static int read_whole(const char *path, const char **verb, sbx_error **err)
{
    struct stat status;
    cleanup_fd int file = open_to_read(path, &status, err);
    if (file < 0)
        return -1;
    if (fd_copy(file, STDOUT_FILENO) == 0)
        return 0;
    if (is_error_of_writing(errno))
        *verb = "write the copy of";
    return fail_plainly(err);
}

static int view(const struct file_job *job, const char *path, sbx_error **err)
{
    cleanup_buf struct buf content = {0};
    struct stat status;
    if (load(path, &content, &status, err) < 0)
        return -1;
    const char *data = buf_text(&content);
    struct excerpt part =
        excerpt_choose(data, content.length, job->first, job->count, job->size_max);
    if (after(part.type, "image/") && part.size > FILE_PICTURE_MAX)
        return fail(err, EFBIG,
                    "the picture is larger than the limit of %" PRIu64 " MiB (scale it down)",
                    FILE_PICTURE_MAX / MIB);
    if (dprintf(STDOUT_FILENO, "%s %" PRIu64 " %" PRIu64 " %" PRIu64 " %s\n", part.type, part.first,
                part.count, part.total, part.line_is_cut ? "cut" : "whole") < 0)
        return fail_plainly(err);
    if (fd_write_all(STDOUT_FILENO, data + part.start, part.size) < 0)
        return fail_plainly(err);
    return 0;
}

/* If the caller dies, its input simply ends. */
static int check_input(const struct file_job *job, uint64_t size, sbx_error **err)
{
    if (size < job->input_size)
        return fail(err, EIO, "its new content ended early, so nothing was changed");
    return 0;
}

static int write_whole(const struct file_job *job, const char *path, sbx_error **err)
{
    cleanup_draft struct draft draft = DRAFT_NONE;
    struct stat written;
    if (draft_open(&draft, path, err) < 0)
        return -1;
    if (fd_copy(STDIN_FILENO, draft.fd) < 0)
        return fail_plainly(err);
    if (fstat(draft.fd, &written) < 0)
        return fail_plainly(err);
    if (check_input(job, (uint64_t)written.st_size, err) < 0)
        return -1;
    return draft_commit(&draft, err);
}

static bool holds(const char *data, size_t size, const char *text)
{
    return memmem(data, size, text, strlen(text)) != NULL;
}

static int explain_no_match(const struct buf *content, const char *old, size_t size,
                            sbx_error **err)
{
    error_set(err, EINVAL, "the old text is not in it, so nothing was changed");
    bool has_plain_breaks = holds(old, size, "\n") && !holds(old, size, "\r\n");
    if (has_plain_breaks && holds(buf_text(content), content->length, "\r\n"))
        return fail_advice(err, "its lines end in \\r\\n, and so must those of the old text");
    return fail_advice(err, "read it again, and copy the text exactly");
}

/* Matches that overlap count as several. */
static int find_only_match(const struct buf *content, const char *old, size_t size, size_t *at,
                           sbx_error **err)
{
    const char *data = buf_text(content);
    if (size == 0)
        return fail(err, EINVAL, "the old text is empty (give the text to replace)");
    const char *match = memmem(data, content->length, old, size);
    if (!match)
        return explain_no_match(content, old, size, err);
    *at = (size_t)(match - data);
    if (memmem(match + 1, content->length - *at - 1, old, size))
        return fail(err, EINVAL,
                    "the old text is in it more than once, so nothing was changed (add some of "
                    "the text around it)");
    return 0;
}

static int check_unchanged(const char *path, const struct stat *before, sbx_error **err)
{
    struct stat now;
    if (stat(path, &now) < 0)
        return fail_plainly(err);
    bool same_time = now.st_mtim.tv_sec == before->st_mtim.tv_sec &&
                     now.st_mtim.tv_nsec == before->st_mtim.tv_nsec;
    if (!same_time || now.st_size != before->st_size)
        return fail(err, EAGAIN, "something else has just written it, so it was left (try again)");
    return 0;
}

static int write_edited(int fd, const struct buf *content, size_t at, const struct buf *texts,
                        size_t old_size)
{
    size_t rest = at + old_size;
    if (fd_write_all(fd, content->data, at) < 0)
        return -1;
    if (fd_write_all(fd, texts->data + old_size, texts->length - old_size) < 0)
        return -1;
    return fd_write_all(fd, content->data + rest, content->length - rest);
}

static int edit(const struct file_job *job, const char *path, sbx_error **err)
{
    cleanup_buf struct buf texts = {0};
    cleanup_buf struct buf content = {0};
    cleanup_draft struct draft draft = DRAFT_NONE;
    struct stat status;
    size_t at = 0;
    if (fd_read_all(STDIN_FILENO, &texts, 2 * FILE_HELD_MAX) < 0)
        return fail_plainly(err);
    if (texts.length < job->old_size)
        return fail(err, EINVAL, "the texts did not arrive");
    if (check_input(job, texts.length, err) < 0)
        return -1;
    if (load(path, &content, &status, err) < 0)
        return -1;
    if (find_only_match(&content, buf_text(&texts), job->old_size, &at, err) < 0)
        return -1;
    if (draft_open(&draft, path, err) < 0)
        return -1;
    if (write_edited(draft.fd, &content, at, &texts, job->old_size) < 0)
        return fail_plainly(err);
    if (check_unchanged(path, &status, err) < 0)
        return -1;
    return draft_commit(&draft, err);
}

/* It may change `verb`, which says what could not be done with the file. */
static int act(const struct file_job *job, const char *path, const char **verb, sbx_error **err)
{
    if (guards_hide(path))
        return fail(err, EACCES,
                    "that path is hidden, by --hide or because it may hold credentials");
    switch (job->action) {
    case FILE_READ:
        return read_whole(path, verb, err);
    case FILE_VIEW:
        return view(job, path, err);
    case FILE_WRITE:
        return write_whole(job, path, err);
    default:
        return edit(job, path, err);
    }
}

int file_job_run(const struct file_job *job, const char *path)
{
    static const char *const verbs[] = {
        [FILE_READ] = "read", [FILE_VIEW] = "read", [FILE_WRITE] = "write", [FILE_EDIT] = "edit"};
    cleanup_error sbx_error *error = NULL;
    cleanup_arena struct arena arena = {0};
    /* A file past --ulimit fsize is then an error, after which the draft is removed. */
    signal(SIGXFSZ, SIG_IGN);
    if (job->has_umask)
        umask(job->umask);
    const char *verb = verbs[job->action];
    if (act(job, path, &verb, &error) == 0)
        return 0;
    dprintf(STDERR_FILENO, "cannot %s %s: %s\n", verb, quote_word(&arena, path),
            error_message(error));
    /* The higher statuses are sbx's own. */
    if (error_code(error) <= 0 || error_code(error) >= SBX_STATUS_TIMEOUT)
        return EIO;
    return error_code(error);
}
