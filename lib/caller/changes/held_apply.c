/* Ends a writable workspace's pending changes. Its sandboxes notice that at their next look. */
#include "caller/changes/held.h"
#include "common/base/quote.h"

static size_t count_conflicts(const struct survey *survey)
{
    size_t count = 0;
    each (change, survey->changes)
        if (change->conflict)
            count++;
    return count;
}

static bool files_equal(const struct held_file *a, const struct held_file *b)
{
    return equal(a->path, b->path) && snapshots_equal(&a->target, &b->target);
}

/* The lock is not held while a person is asked, since that would stop the workspace's commands. */
static int read_again(struct held *held, const struct survey *agreed, sbx_error **err)
{
    cleanup_survey struct survey survey = SURVEY_NONE;
    const __typeof__(held->files) earlier = held->files;
    if (held_read(held, &survey, err) < 0)
        return -1;
    bool is_same = earlier.count == held->files.count;
    for (size_t i = 0; is_same && i < earlier.count; i++)
        is_same = files_equal(&earlier.items[i], &held->files.items[i]);
    if (is_same && count_conflicts(&survey) <= count_conflicts(agreed))
        return 0;
    return fail(err, EEXIST,
                "conflict: the pending changes or their files changed just now, so nothing was "
                "applied (read sbx-ctl diff again)");
}

static int write_file(struct held *held, const struct held_file *file, bool has_sandbox,
                      sbx_error **err)
{
    struct pending_store *store = &held->store;
    /* A new inode would take a running sandbox's stand-in off the file. */
    enum write_manner manner = has_sandbox ? WRITE_IN_PLACE : WRITE_WHOLE;
    store_approve(store, file->path, &file->target);
    if (snapshot_write(AT_FDCWD, file->path, &file->disk, &file->target, manner) < 0) {
        int code = errno;
        return fail(err, code, "cannot write %s: %s (nothing is lost: mend that and apply again)",
                    quote_word(&held->arena, file->path), strerror(code));
    }
    store_set_changes(store, file->path, &file->rest);
    store_set_mark(store, (struct host_mark){file->path, ""}, false);
    return 0;
}

static int save(struct held *held, sbx_error **err)
{
    if (store_save(&held->store) < 0)
        return fail_errno(err, "cannot update the workspace's pending changes");
    if (!store_count_journals(&held->store).kept)
        (void)store_remove_marks(&held->store);
    return 0;
}

static int write_all(struct held *held, sbx_error **err)
{
    bool has_sandbox = store_count_journals(&held->store).kept > 0;
    each (file, held->files) {
        if (write_file(held, file, has_sandbox, err) < 0) {
            (void)save(held, NULL);
            return -1;
        }
    }
    return save(held, err);
}

int held_apply(struct held *held, const struct survey *agreed, sbx_error **err)
{
    if (store_lock(&held->store, err) < 0)
        return -1;
    int result = read_again(held, agreed, err);
    if (result == 0)
        result = write_all(held, err);
    store_unlock(&held->store);
    return result;
}

static int drop_selected(struct held *held, sbx_error **err)
{
    cleanup_survey struct survey survey = SURVEY_NONE;
    struct pending_store *store = &held->store;
    strings tops = {0};
    if (held->selection.is_partial && held_read(held, &survey, err) < 0)
        return -1;
    if (survey_check_selection(&survey, &held->selection, err) < 0)
        return -1;
    each (change, store->changes)
        strings_add_once(&held->arena, &tops, change->top);
    each (top, tops) {
        pending_list rest = {0};
        (void)held_split(held, *top, &rest);
        if (held->arena.failed)
            break;
        store_set_changes(store, *top, &rest);
    }
    if (held->arena.failed)
        return fail_memory(err);
    return save(held, err);
}

int held_discard(struct held *held, sbx_error **err)
{
    if (store_lock(&held->store, err) < 0)
        return -1;
    int result = drop_selected(held, err);
    store_unlock(&held->store);
    return result;
}
