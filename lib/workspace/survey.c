/* Walks the upper layer. Its cost follows the size of the changes, not of the workspace. */
#include "workspace/survey.h"

#include "base/file.h"
#include "base/path.h"
#include "base/sha256.h"

#include <sys/sysmacros.h>
#include <sys/xattr.h>

/* Fingerprints: "-" nothing, "d MODE" a folder, "f MODE DIGEST STAMP" otherwise, "?" unknown. */
#define UNKNOWN "?"
/* Past this much, only times and sizes are kept, so that removing a big tree stays quick. */
#define DIGEST_BUDGET (64 * MIB)

struct record {
    const char *path, *fingerprint;
};

struct walker {
    struct survey *survey;
    struct arena *arena;
    VEC(struct record) records; /* Sorted. */
    bool resuming;

    const struct timespec *since; /* Set when recording. */
    struct buf base;
    uint64_t digested;
    sbx_error **err;
};

void survey_free(struct survey *survey)
{
    fd_close(&survey->upper);
    fd_close(&survey->lower);
    arena_free(&survey->arena);
}

int layer_open(int root, const char *path)
{
    const char *name;
    struct stat status;
    int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    cleanup_fd int parent = open_parent(root, path, &name);
    int fd = parent < 0 ? -1 : openat(parent, name, flags);
    if (fd >= 0 || errno != EACCES || fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        file_set_mode(parent, name, status.st_mode | S_IRUSR) < 0)
        return fd;
    fd = openat(parent, name, flags);
    (void)file_set_mode(parent, name, status.st_mode);
    return fd;
}

int layer_read(int root, const char *path, mode_t mode, struct buf *out)
{
    const char *name;
    char text[PATH_MAX];
    cleanup_fd int fd = S_ISLNK(mode) ? open_parent(root, path, &name) : layer_open(root, path);
    if (fd < 0 || !S_ISLNK(mode))
        return fd < 0 ? -1 : fd_read_all(fd, out, GIB);
    ssize_t length = readlinkat(fd, name, text, sizeof text);
    buf_add(out, text, length < 0 ? 0 : (size_t)length);
    return length < 0 ? -1 : 0;
}

/* A path that is missing, or lies behind a link or a file, has a mode of 0. */
static int look(const struct walker *walker, int root, const char *path, struct stat *status)
{
    const char *name;
    cleanup_fd int parent = open_parent(root, path, &name);
    if (parent >= 0 && fstatat(parent, name, status, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    *status = (struct stat){0};
    return errno == ENOENT || errno == ENOTDIR || errno == ELOOP
               ? 0
               : fail_errno(walker->err, "cannot look at %s", path);
}

static const char *digest(struct walker *walker, int root, const char *path,
                          const struct stat *status)
{
    char hex[SHA256_HEX_SIZE];
    cleanup_buf struct buf text = {0};
    cleanup_fd int fd = S_ISREG(status->st_mode) ? layer_open(root, path) : -1;
    if (S_ISLNK(status->st_mode) && layer_read(root, path, status->st_mode, &text) == 0)
        sha256_of(text.data, text.length, hex);
    else if (fd < 0 || sha256_of_fd(fd, hex) < 0)
        return NULL;
    return arena_copy(walker->arena, hex);
}

static const char *stamp(const struct walker *walker, const struct stat *status)
{
    return arena_printf(walker->arena, "%llu:%lld:%lld.%ld", (unsigned long long)status->st_ino,
                        (long long)status->st_size, (long long)status->st_ctim.tv_sec,
                        status->st_ctim.tv_nsec);
}

static const char *fingerprint(struct walker *walker, const char *path, const struct stat *status)
{
    const struct timespec *since = walker->since;
    if (!status->st_mode)
        return "-";
    if (S_ISDIR(status->st_mode))
        return arena_printf(walker->arena, "d %o", status->st_mode);
    if (status->st_ctim.tv_sec > since->tv_sec ||
        (status->st_ctim.tv_sec == since->tv_sec && status->st_ctim.tv_nsec > since->tv_nsec))
        return UNKNOWN;
    walker->digested += (uint64_t)status->st_size + 4 * KIB;
    const char *hex = walker->digested <= DIGEST_BUDGET
                          ? digest(walker, walker->survey->lower, path, status)
                          : NULL;
    return arena_printf(walker->arena, "f %o %s %s", status->st_mode, hex ? hex : "-",
                        stamp(walker, status));
}

static bool matches(struct walker *walker, const char *known, int root, const char *path,
                    const struct stat *status)
{
    if (!known || !status->st_mode)
        return equal(known, "-");
    if (S_ISDIR(status->st_mode))
        return equal(known, arena_printf(walker->arena, "d %o", status->st_mode));
    const char *rest = after(known, arena_printf(walker->arena, "f %o ", status->st_mode));
    if (!rest || !strchr(rest, ' '))
        return false;
    if (equal(strchr(rest, ' ') + 1, stamp(walker, status)))
        return true;
    const char *hex = *rest == '-' ? NULL : digest(walker, root, path, status);
    return hex && after(rest, hex);
}

static int compare_records(const void *a, const void *b)
{
    return strcmp(((const struct record *)a)->path, ((const struct record *)b)->path);
}

static const char *base_of(const struct walker *walker, const char *path)
{
    const struct record *found =
        !walker->records.count
            ? NULL
            : bsearch(&(struct record){.path = path}, walker->records.items, walker->records.count,
                      sizeof(struct record), compare_records);
    return found ? found->fingerprint : NULL;
}

static void record(struct walker *walker, const char *path, const struct stat *lower)
{
    if (base_of(walker, path))
        return;
    const char *text = fingerprint(walker, path, lower);
    buf_add(&walker->base, text, strlen(text) + 1);
    buf_add(&walker->base, path, strlen(path) + 1);
}

static void add_change(struct walker *walker, const char *path, const struct stat *lower,
                       mode_t before, mode_t after)
{
    const char *known = base_of(walker, path);
    /* Folders merge, and what an interrupted apply removed to make room is no news. */
    bool fine =
        S_ISDIR(lower->st_mode)
            ? S_ISDIR(after) || (known && *known == 'd')
            : (walker->resuming && !lower->st_mode && known && (*known == 'd') != S_ISDIR(after)) ||
                  matches(walker, known, walker->survey->lower, path, lower);
    *vec_push(walker->arena, &walker->survey->changes) =
        (struct change){path, before, after, !fine};
}

static int list(const struct walker *walker, int root, const char *path, strings *names)
{
    cleanup_fd int folder = open_beneath(root, path, O_PATH | O_DIRECTORY);
    if (folder < 0 || dir_names(walker->arena, folder, ".", names) < 0)
        return fail_errno(walker->err, "cannot list %s", *path ? path : "the workspace");
    return 0;
}

static int visit_removed(struct walker *walker, const char *path)
{
    struct stat lower;
    strings names = {0};
    if (look(walker, walker->survey->lower, path, &lower) < 0 ||
        (S_ISDIR(lower.st_mode) && list(walker, walker->survey->lower, path, &names) < 0))
        return -1;
    each (name, names)
        if (!equal(*name, APPLY_TEMPORARY) &&
            visit_removed(walker, path_join(walker->arena, path, *name)) < 0)
            return -1;
    if (walker->since)
        record(walker, path, &lower);
    else if (lower.st_mode)
        add_change(walker, path, &lower, lower.st_mode, 0);
    return 0;
}

static int visit_folder(struct walker *walker, const char *path, bool has_lower, bool opaque);

static bool same_contents(struct walker *walker, const char *path, const struct stat *upper,
                          const struct stat *lower)
{
    if (upper->st_mode != lower->st_mode || S_ISDIR(upper->st_mode))
        return upper->st_mode == lower->st_mode;
    const char *hex = upper->st_size == lower->st_size
                          ? digest(walker, walker->survey->upper, path, upper)
                          : NULL;
    return hex && equal(hex, digest(walker, walker->survey->lower, path, lower));
}

static int visit(struct walker *walker, const char *path, bool opaque)
{
    struct stat upper, lower;
    if (look(walker, walker->survey->upper, path, &upper) < 0 ||
        look(walker, walker->survey->lower, path, &lower) < 0)
        return -1;
    /* A whiteout. FIFOs and sockets are not carried over, but they do replace what was there. */
    if (!S_ISREG(upper.st_mode) && !S_ISLNK(upper.st_mode) && !S_ISDIR(upper.st_mode))
        return visit_removed(walker, path);
    /* Neither bit is ever applied; a folder inherits setgid from its parent. */
    upper.st_mode =
        (upper.st_mode & ~(mode_t)(S_ISUID | S_ISGID)) |
        (S_ISDIR(upper.st_mode) && S_ISDIR(lower.st_mode) ? lower.st_mode & S_ISGID : 0);
    bool retyped = lower.st_mode && (lower.st_mode & S_IFMT) != (upper.st_mode & S_IFMT);
    bool untouched = !walker->since &&
                     matches(walker, base_of(walker, path), walker->survey->upper, path, &upper);
    if (untouched && !S_ISDIR(upper.st_mode))
        return 0;
    /* A folder that the host no longer has must be made again, for what is in it. */
    untouched = untouched && S_ISDIR(lower.st_mode);
    if (retyped && visit_removed(walker, path) < 0)
        return -1;
    if (walker->since && !retyped)
        record(walker, path, &lower);
    else if (!walker->since && !untouched && !same_contents(walker, path, &upper, &lower))
        add_change(walker, path, &lower, retyped ? 0 : lower.st_mode, upper.st_mode);
    if (!S_ISDIR(upper.st_mode))
        return 0;
    if ((upper.st_mode & 0500) != 0500)
        (void)file_set_mode(walker->survey->upper, path, upper.st_mode | 0500);
    return visit_folder(walker, path, S_ISDIR(lower.st_mode), opaque);
}

/* A folder that was removed and made again is opaque: it hides all of the host's. */
static int visit_folder(struct walker *walker, const char *path, bool has_lower, bool opaque)
{
    strings ours = {0}, theirs = {0};
    char mark = 0;
    {
        cleanup_fd int folder = open_beneath(walker->survey->upper, path, O_RDONLY | O_DIRECTORY);
        opaque |= fgetxattr(folder, "user.overlay.opaque", &mark, 1) == 1 && mark == 'y';
    }
    if (list(walker, walker->survey->upper, path, &ours) < 0 ||
        (opaque && has_lower && list(walker, walker->survey->lower, path, &theirs) < 0))
        return -1;
    size_t next = 0;
    each (name, theirs) {
        while (next < ours.count && strcmp(ours.items[next], *name) < 0)
            next++;
        bool kept =
            equal(*name, APPLY_TEMPORARY) || (next < ours.count && equal(ours.items[next], *name));
        if (!kept && visit_removed(walker, path_join(walker->arena, path, *name)) < 0)
            return -1;
    }
    each (name, ours)
        if (!equal(*name, APPLY_TEMPORARY) &&
            visit(walker, path_join(walker->arena, path, *name), opaque) < 0)
            return -1;
    return 0;
}

static int walk(struct walker *walker, const struct changes *changes)
{
    struct survey *survey = walker->survey;
    survey->upper = openat(changes->lock, "upper", O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (survey->upper < 0)
        return errno == ENOENT ? 0
                               : fail_errno(walker->err, "cannot open %s/upper", changes->folder);
    survey->lower = open(changes->workspace, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (survey->lower < 0)
        return fail_errno(walker->err, "cannot open the workspace %s", changes->workspace);
    if (file_read(changes->lock, "base", &walker->base, 4 * GIB) < 0 && errno != ENOENT)
        return fail_errno(walker->err, "cannot read %s/base", changes->folder);

    const char *at = arena_slice(walker->arena, walker->base.data, walker->base.length);
    for (const char *end = at + walker->base.length;
         !walker->arena->failed && at + strlen(at) < end; at += strlen(at) + 1) {
        struct record *next = vec_push(walker->arena, &walker->records);
        next->fingerprint = at;
        next->path = at += strlen(at) + 1;
        if (at + strlen(at) + 1 >= end)
            break;
    }
    if (walker->records.count)
        qsort(walker->records.items, walker->records.count, sizeof(struct record), compare_records);
    walker->resuming = file_exists(changes->lock, "applying");
    if (visit_folder(walker, "", true, false) < 0)
        return -1;
    return walker->arena->failed || walker->base.failed ? fail_memory(walker->err) : 0;
}

int survey_make(struct survey *survey, const struct changes *changes, sbx_error **err)
{
    *survey = (struct survey){.upper = -1, .lower = -1};
    struct walker walker = {.survey = survey, .arena = &survey->arena, .err = err};
    int result = walk(&walker, changes);
    buf_free(&walker.base);
    /* While it is mounted, the newest changes have no record yet. */
    each (change, survey->changes)
        change->conflict &=
            base_of(&walker, change->path) || !file_exists(changes->lock, "running");
    return result;
}

int survey_record(const struct changes *changes, const struct timespec *since, sbx_error **err)
{
    cleanup_survey struct survey survey = {.upper = -1, .lower = -1};
    struct walker walker = {.survey = &survey, .arena = &survey.arena, .since = since, .err = err};
    struct stat old = {0};
    (void)fstatat(changes->lock, "base", &old, 0);
    int result = walk(&walker, changes);
    if (result == 0 && walker.base.length > (size_t)old.st_size &&
        file_replace(changes->lock, "base", walker.base.data, walker.base.length, 0600) < 0)
        result = fail_errno(err, "cannot write %s/base", changes->folder);
    buf_free(&walker.base);
    return result;
}
