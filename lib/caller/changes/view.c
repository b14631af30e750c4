/* Opens pending changes for showing, and reads the two versions of a changed file. */
#include "caller/changes/view.h"

#include "caller/changes/held.h"
#include "caller/changes/layer.h"
#include "caller/changes/ledger_file.h"
#include "caller/changes/repo_merge.h"
#include "caller/changes/text_merge.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"

#include <strings.h>

/* Both versions are held in memory, and git takes no patch of this size. */
#define FILE_MAX GIB

int view_survey(struct view *view, const struct survey_request *request, sbx_error **err)
{
    if (survey_make(&view->survey, request, err) < 0)
        return -1;
    text_merge_all(&view->survey, request->changes, &view->git);
    return repo_merge_all(&view->survey, request->changes, &view->git, err);
}

/* "No pending changes" for a mistyped path would pass for a review of the real one. */
static int check_paths_are_known(struct view *view, sbx_error **err)
{
    each (path, view->selection.paths) {
        const char *on_host = path_join(&view->changes.arena, view->changes.workspace, *path);
        struct selection one = {.is_partial = true, .paths = {.items = path, .count = 1}};
        if (ledger_find(&view->ledger, *path) || file_exists(AT_FDCWD, on_host))
            continue;
        if (survey_check_selection(&view->survey, &one, err) < 0)
            return -1;
    }
    return 0;
}

static int open_changes_folder(struct view *view, const char *folder, const char *const paths[],
                               sbx_error **err)
{
    struct changes *changes = &view->changes;
    struct run_start start;
    if (changes_open(changes, folder, err) < 0)
        return -1;
    if (selection_parse(&changes->arena, paths, changes->workspace, &view->selection, err) < 0)
        return -1;
    /* A step is stored before the marker moves or goes, so the marker is read first. */
    if (run_start_load(&changes->arena, changes, &start) < 0)
        return fail_errno(err, "cannot read the records in %s", changes->name);
    if (ledger_sync(&view->ledger, changes->lock, O_RDONLY) < 0)
        return fail_errno(err, "cannot read the records in %s", changes->name);
    struct survey_request request = {
        .changes = changes, .ledger = &view->ledger, .start = &start, .selection = view->selection};
    if (view_survey(view, &request, err) < 0)
        return -1;
    return check_paths_are_known(view, err);
}

int view_open(struct view *view, const char *folder, const char *const paths[], sbx_error **err)
{
    *view = (struct view)VIEW_NONE;
    cleanup_held struct held held;
    int is_workspace = held_open(&held, folder, err);
    if (is_workspace < 0)
        return -1;
    if (!is_workspace)
        return open_changes_folder(view, folder, paths, err);
    view->is_workspace = true;
    view->changes.workspace = arena_copy(&view->survey.arena, held.store.workspace);
    if (held_select(&held, paths, err) < 0)
        return -1;
    return held_survey(&held, &view->survey, err);
}

int view_mark_protected(struct view *view, sbx_error **err)
{
    if (view->is_workspace)
        return 0;
    return survey_mark_protected(&view->survey, &view->changes, err);
}

void view_close(struct view *view)
{
    libgit_close(&view->git);
    survey_free(&view->survey);
    ledger_free(&view->ledger);
    changes_close(&view->changes);
}

void versions_free(struct versions *versions)
{
    buf_free(&versions->before);
    buf_free(&versions->after);
}

static int read_version(int root, const char *path, mode_t mode, struct buf *out)
{
    if (!S_ISREG(mode) && !S_ISLNK(mode))
        return 0;
    return layer_read(root, path, mode, out, FILE_MAX);
}

static int read_versions(const struct survey *survey, const struct change *change,
                         struct versions *versions)
{
    if (larger((uint64_t)change_old_size(change), (uint64_t)change->size) >= FILE_MAX)
        return fail_with(EFBIG);
    if (read_version(survey->lower, change->path, change->before, &versions->before) < 0)
        return -1;
    if (change->contents) {
        buf_puts(&versions->after, change->contents);
        return 0;
    }
    return read_version(survey->upper, change->path, change->after, &versions->after);
}

static int read_blobs(const struct blobs *blobs, struct versions *versions, const char **why_not,
                      sbx_error **err)
{
    if (!blobs->before.data || !blobs->after.data) {
        *why_not = "it is missing, or the commit is too large";
        return 1;
    }
    buf_add(&versions->before, blobs->before.data, blobs->before.size);
    buf_add(&versions->after, blobs->after.data, blobs->after.size);
    if (versions->before.failed || versions->after.failed)
        return fail_memory(err);
    return 0;
}

int view_read(struct view *view, const struct change *change, struct versions *versions,
              const char **why_not, sbx_error **err)
{
    if (change->blobs)
        return read_blobs(change->blobs, versions, why_not, err);
    if (read_versions(&view->survey, change, versions) == 0)
        return 0;
    int code = errno;
    switch (code) {
    case EFBIG:
        *why_not = "it has 1 GiB or more";
        return 1;
    case EACCES:
        *why_not = "it cannot be read";
        return 1;
    case ENOENT:
        *why_not = "it has just been removed";
        return 1;
    default:
        return fail(err, code, "cannot read %s: %s", quote_word(&view->survey.arena, change->path),
                    strerror(code));
    }
}

static bool is_named(const char *component, size_t length, const char *name)
{
    return length == strlen(name) && strncasecmp(component, name, length) == 0;
}

/* Git also refuses the names that Windows would take for ".git". */
bool view_in_repository(const char *path)
{
    while (*path) {
        size_t length = strcspn(path, "/\\:");
        while (length > 0 && strchr(". ", path[length - 1]))
            length--;
        if (is_named(path, length, ".git") || is_named(path, length, "git~1"))
            return true;
        path += strcspn(path, "/\\");
        path += strspn(path, "/\\");
    }
    return false;
}
