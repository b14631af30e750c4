/*
 * Brings pending changes into the workspace. No link is ever followed. Each step leaves the path
 * as it was or as it should be, so after a kill the survey simply finds fewer changes.
 */
#include "base/file.h"
#include "base/path.h"
#include "base/quote.h"
#include "protect/protected.h"
#include "workspace/survey.h"

#include <sandbox/sandbox.h>

enum { CONFLICTS_NAMED = 5 };

struct applier {
    const struct survey *survey;
    struct stat owner; /* Of the workspace, to whom root gives what it creates. */
};

static int check_conflicts(const struct survey *survey, sbx_error **err)
{
    cleanup_buf struct buf names = {0};
    const char *previous = NULL;
    size_t count = 0;
    each (change, survey->changes) {
        if (!change->conflict || equal(previous, change->path))
            continue;
        previous = change->path;
        if (count++ < CONFLICTS_NAMED) {
            buf_puts(&names, names.length ? ", " : "");
            quote_path(&names, "", change->path);
        }
    }
    if (!count)
        return 0;
    return fail(err, EEXIST,
                "conflict: %s%s changed on the host meanwhile, so nothing was applied (see "
                "sbx-ctl diff; --force overwrites)",
                buf_text(&names), count > CONFLICTS_NAMED ? " and more" : "");
}

static int check_protected(const struct changes *changes, const struct survey *survey,
                           sbx_confirm *confirm, void *context, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct mount whole = {.kind = MOUNT_BIND,
                          .flags = MOUNT_WRITABLE | MOUNT_PROJECT | MOUNT_IS_FOLDER,
                          .source = changes->workspace,
                          .target = changes->workspace};
    doubt_reset();
    protected_list files = protected_find(&arena, &(struct plan){.mounts = {&whole, 1}});
    if (doubt_check("search for the protected files", err) < 0)
        return -1;
    each (change, survey->changes) {
        cleanup_buf struct buf shown = {0};
        const char *path = path_join(&arena, changes->workspace, change->path);
        bool protected = protected_name(change->path);
        each (file, files)
        protected |= path_within(path, file->path) != NULL;
        if (!protected || S_ISDIR(change->before | change->after))
            continue;
        quote_path(&shown, "", change->path);
        if (!confirm || !confirm(buf_text(&shown), context))
            return fail(err, EPERM,
                        "%s is protected, because the host runs or obeys it, so nothing was "
                        "applied (read the diff, then use --yes)",
                        buf_text(&shown));
    }
    return arena.failed ? fail_memory(err) : 0;
}

static int give_to_owner(const struct applier *applier, int parent, const char *name,
                         const char *like)
{
    struct stat owner;
    if (!like || fstatat(parent, like, &owner, AT_SYMLINK_NOFOLLOW) < 0)
        owner = applier->owner;
    return geteuid() == 0 ? fchownat(parent, name, owner.st_uid, owner.st_gid, AT_SYMLINK_NOFOLLOW)
                          : 0;
}

static int write_temporary(const struct applier *applier, const struct change *change, int parent)
{
    cleanup_buf struct buf text = {0};
    struct stat status;
    if (S_ISLNK(change->after))
        return layer_read(applier->survey->upper, change->path, change->after, &text) < 0
                   ? -1
                   : symlinkat(buf_text(&text), parent, APPLY_TEMPORARY);
    cleanup_fd int from = layer_open(applier->survey->upper, change->path);
    cleanup_fd int to =
        from < 0 ? -1
                 : openat(parent, APPLY_TEMPORARY, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to < 0 || fd_copy(from, to) < 0 || fchmod(to, change->after & 01777) < 0 ||
        fstat(from, &status) < 0)
        return -1;
    return futimens(to, (struct timespec[]){status.st_atim, status.st_mtim});
}

static int change_entry(const struct applier *applier, const struct change *change, int parent,
                        const char *name)
{
    (void)unlinkat(parent, APPLY_TEMPORARY, 0);
    if (!change->after)
        return unlinkat(parent, name, S_ISDIR(change->before) ? AT_REMOVEDIR : 0);
    if (S_ISDIR(change->after))
        return change->before                    ? 0
               : mkdirat(parent, name, 0700) < 0 ? -1
                                                 : give_to_owner(applier, parent, name, NULL);
    if (write_temporary(applier, change, parent) == 0 &&
        give_to_owner(applier, parent, APPLY_TEMPORARY, name) == 0 &&
        renameat(parent, APPLY_TEMPORARY, parent, name) == 0)
        return 0;
    int code = errno;
    (void)unlinkat(parent, APPLY_TEMPORARY, 0);
    return errno = code, -1;
}

static int apply_one(const struct applier *applier, const struct change *change)
{
    const char *name;
    struct stat folder;
    cleanup_fd int parent = open_parent(applier->survey->lower, change->path, &name);
    if (parent < 0 || fstat(parent, &folder) < 0)
        return -1;
    bool locked =
        !(folder.st_mode & S_IWUSR) && file_set_mode(parent, ".", folder.st_mode | S_IWUSR) == 0;
    int result = change_entry(applier, change, parent, name), code = errno;
    if (locked)
        (void)file_set_mode(parent, ".", folder.st_mode);
    return errno = code, result;
}

static int apply_all(const struct survey *survey, sbx_error **err)
{
    struct applier applier = {.survey = survey};
    if (fstat(survey->lower, &applier.owner) < 0)
        return fail_errno(err, "cannot look at the workspace");
    each (change, survey->changes)
        if (apply_one(&applier, change) < 0)
            return fail_errno(err, "cannot apply the change to %s", change->path);
    /* Last, and from the inside out: a folder's new mode may forbid what had to be done in it. */
    for (size_t i = survey->changes.count; i-- > 0;) {
        const struct change *change = &survey->changes.items[i];
        cleanup_fd int folder = S_ISDIR(change->after) ? open_beneath(survey->lower, change->path,
                                                                      O_RDONLY | O_DIRECTORY)
                                                       : -1;
        if (S_ISDIR(change->after) && (folder < 0 || fchmod(folder, change->after & 03777) < 0))
            return fail_errno(err, "cannot set the mode of %s", change->path);
    }
    /* The changes are about to be dropped, so their copies must be on the disk. */
    cleanup_fd int top = openat(survey->lower, ".", O_RDONLY | O_CLOEXEC);
    return top < 0 || syncfs(top) < 0 ? fail_errno(err, "cannot flush the workspace") : 0;
}

int sbx_changes_apply(const char *folder, unsigned flags, sbx_confirm *confirm, void *context,
                      sbx_error **err)
{
    cleanup_changes struct changes changes = {.lock = -1};
    cleanup_survey struct survey survey = {.upper = -1, .lower = -1};
    if (changes_open(&changes, folder, CHANGES_OWN, err) < 0 ||
        survey_make(&survey, &changes, err) < 0 ||
        (!(flags & SBX_APPLY_FORCE) && check_conflicts(&survey, err) < 0) ||
        check_protected(&changes, &survey, confirm, context, err) < 0)
        return -1;
    if (survey.changes.count) {
        if (mknodat(changes.lock, "applying", S_IFREG | 0600, 0) < 0 && errno != EEXIST)
            return fail_errno(err, "cannot write in %s", folder);
        if (apply_all(&survey, err) < 0)
            return fail_advice(err, "nothing is lost: mend that and apply again");
    }
    return changes_clear(&changes, err) < 0 ? -1 : (int)smaller(survey.changes.count, INT_MAX);
}
