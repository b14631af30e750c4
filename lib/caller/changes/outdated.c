/* Takes outdated copies out of the upper layer. */
#include "caller/changes/outdated.h"

#include "caller/changes/layer.h"
#include "caller/changes/owner.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"

#include <sys/xattr.h>

/* One operation on one name in the upper layer. */
struct upper_edit {
    int (*operation)(int parent, const char *name, mode_t mode);
    int root;
    const char *path;
    mode_t mode;
};

static int try_edit(void *context)
{
    const struct upper_edit *edit = context;
    const char *name;
    cleanup_fd int parent = open_parent(edit->root, edit->path, &name);
    if (parent < 0)
        return -1;
    return edit->operation(parent, name, edit->mode);
}

static int edit_upper(const struct survey *survey, const char *path, mode_t mode,
                      int (*operation)(int parent, const char *name, mode_t mode))
{
    return as_owner(try_edit, &(struct upper_edit){operation, survey->upper, path, mode});
}

/* A folder is empty by now, since the list has its contents first. */
static int remove_copy(int parent, const char *name, mode_t mode)
{
    if (S_ISDIR(mode))
        return unlinkat(parent, name, AT_REMOVEDIR);
    return unlinkat(parent, name, 0);
}

/* A mode of 0 means that the whiteout does not exist yet. */
static int make_whiteout(int parent, const char *name, mode_t mode)
{
    struct stat folder;
    if (!mode && mknodat(parent, name, S_IFCHR, 0) < 0)
        return -1;
    if (geteuid() != 0)
        return 0;
    /* A command could not replace a whiteout that belongs to root. */
    if (fstat(parent, &folder) < 0)
        return -1;
    return fchownat(parent, name, folder.st_uid, folder.st_gid, AT_SYMLINK_NOFOLLOW);
}

static int make_opaque(int parent, const char *name, mode_t mode)
{
    (void)mode;
    cleanup_fd int folder = open_beneath(parent, name, O_RDONLY | O_DIRECTORY);
    if (folder < 0)
        return -1;
    return fsetxattr(folder, LAYER_OPAQUE, "y", 1, 0);
}

static int make_transparent(int parent, const char *name, mode_t mode)
{
    (void)mode;
    cleanup_fd int folder = open_beneath(parent, name, O_RDONLY | O_DIRECTORY);
    if (folder < 0)
        return -1;
    return fremovexattr(folder, LAYER_OPAQUE);
}

static int hide_host_entry(const struct survey *survey, const char *path)
{
    struct stat upper;
    if (layer_look(survey->upper, path, &upper) < 0)
        return -1;
    if (S_ISDIR(upper.st_mode))
        return edit_upper(survey, path, upper.st_mode, make_opaque);
    if (!upper.st_mode || S_ISCHR(upper.st_mode))
        return edit_upper(survey, path, upper.st_mode, make_whiteout);
    return 0;
}

/* Makes an opaque folder hide the host's entries one by one, so that one of them can be let in. */
static int split_opaque(const struct survey *survey, const char *folder)
{
    cleanup_arena struct arena arena = {0};
    strings names = {0};
    int opaque = layer_is_opaque(survey->upper, folder);
    if (opaque <= 0)
        return opaque;
    if (layer_list(&arena, survey->lower, folder, &names) < 0)
        return -1;
    each (name, names) {
        const char *path = path_join(&arena, folder, *name);
        if (arena.failed)
            return fail_with(ENOMEM);
        if (hide_host_entry(survey, path) < 0)
            return -1;
    }
    if (arena.failed)
        return fail_with(ENOMEM);
    return edit_upper(survey, folder, S_IFDIR, make_transparent);
}

static int split_folders_above(const struct survey *survey, const char *path)
{
    char folder[SURVEY_PATH_MAX + 1];
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        if (split_opaque(survey, folder) < 0)
            return -1;
    }
    return 0;
}

static int drop(const struct survey *survey, const struct outdated *copy)
{
    if (S_ISDIR(copy->upper) && S_ISDIR(copy->lower))
        return edit_upper(survey, copy->path, copy->lower & 07777, file_set_mode);
    if (copy->in_opaque_folder && split_folders_above(survey, copy->path) < 0)
        return -1;
    return edit_upper(survey, copy->path, copy->upper, remove_copy);
}

int outdated_drop(struct survey *survey, sbx_error **err)
{
    each (copy, survey->outdated) {
        if (drop(survey, copy) == 0)
            continue;
        int code = errno;
        const char *name = quote_word(&survey->arena, copy->path);
        errno = code;
        error_set_errno(err, "cannot let the host's new version of %s into the sandbox", name);
        return fail_advice(err, "mend that, or apply or discard the changes");
    }
    return 0;
}
