/* Opens a writable workspace's store, and lists what applying its changes would do. */
#include "caller/changes/held.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"

int held_open(struct held *held, const char *folder, sbx_error **err)
{
    *held = (struct held)HELD_NONE;
    const char *workspace = path_real(&held->arena, folder);
    strings places = store_places(&held->arena);
    if (held->arena.failed)
        return fail_memory(err);
    if (!workspace)
        return 0;
    if (store_open(&held->store, &places, workspace) == 0)
        return 1;
    if (errno == ENOENT)
        return 0;
    int code = errno;
    return fail(err, code, "cannot open the pending changes of %s: %s",
                quote_word(&held->arena, folder), strerror(code));
}

void held_close(struct held *held)
{
    store_close(&held->store);
    arena_free(&held->arena);
}

int held_select(struct held *held, const char *const paths[], sbx_error **err)
{
    return selection_parse(&held->arena, paths, held->store.workspace, &held->selection, err);
}

static bool is_selected(struct held *held, const struct pending_change *change)
{
    const char *top = path_within(change->top, held->store.workspace);
    const char *path =
        arena_printf(&held->arena, "%s%s", top + strspn(top, "/"), change->wanted.path);
    if (selection_covers(&held->selection, path))
        return true;
    /* A selected file needs the new folders above it. */
    bool is_new_folder = S_ISDIR(change->wanted.mode) && !S_ISDIR(change->base.mode);
    return is_new_folder && selection_names_in(&held->arena, &held->selection, path).count > 0;
}

pending_list held_split(struct held *held, const char *top, pending_list *rest)
{
    pending_list selected = {0};
    pending_list stored = store_changes_to(&held->arena, &held->store, top);
    each (change, stored) {
        struct pending_change copy = *change;
        copy.top = top;
        copy.base = entry_copy(&held->arena, &change->base);
        copy.wanted = entry_copy(&held->arena, &change->wanted);
        if (is_selected(held, change))
            *vec_push(&held->arena, &selected) = copy;
        else
            *vec_push(&held->arena, rest) = copy;
    }
    return selected;
}

static void add_change(struct survey *survey, struct change change, const struct file_entry *before,
                       const struct file_entry *after)
{
    struct blobs *blobs = arena_alloc(&survey->arena, sizeof *blobs);
    if (!blobs)
        return;
    blobs->before = (struct blob){entry_copy(&survey->arena, before).data, before->size};
    blobs->after = (struct blob){entry_copy(&survey->arena, after).data, after->size};
    change.blobs = blobs;
    change.before = before->mode;
    change.after = after->mode;
    change.host.size = (off_t)before->size;
    change.size = (off_t)after->size;
    *vec_push(&survey->arena, &survey->changes) = change;
}

static void add_edit(struct survey *survey, struct change change, const struct edit *edit)
{
    struct file_entry nothing = entry_missing(edit->after.path);
    bool keeps_type = (edit->before.mode & S_IFMT) == (edit->after.mode & S_IFMT);
    if (keeps_type) {
        add_change(survey, change, &edit->before, &edit->after);
        return;
    }
    if (edit->before.mode)
        add_change(survey, change, &edit->before, &nothing);
    if (edit->after.mode)
        add_change(survey, change, &nothing, &edit->after);
}

static void list_edits(struct held *held, const struct held_file *file, const snapshot *host,
                       const pending_list *changes, struct survey *survey)
{
    snapshot bases = {0};
    each (change, *changes)
        *vec_push(&held->arena, &bases) = change->base;
    edit_list edits = snapshot_compare(&held->arena, host, &file->target);
    each (edit, edits) {
        struct file_entry base = snapshot_at(&bases, edit->before.path);
        struct change change = {
            .path = arena_printf(&survey->arena, "%s%s", file->name, edit->after.path),
            .conflict = !entries_equal(&base, &edit->before),
            .is_protected = true};
        add_edit(survey, change, edit);
    }
}

static int read_file(struct held *held, const struct pending_change *first, struct survey *survey,
                     sbx_error **err)
{
    struct arena *arena = &held->arena;
    struct snapshot_reader reader = {
        .arena = arena, .entries_left = SNAPSHOT_ENTRIES_MAX, .bytes_left = SNAPSHOT_BYTES_MAX};
    struct held_file file = {.path = arena_copy(arena, first->top)};
    const char *name;
    if (arena->failed)
        return fail_memory(err);
    pending_list stored = held_split(held, file.path, &file.rest);
    if (!stored.count)
        return 0;
    file.name = path_within(file.path, held->store.workspace);
    file.name += strspn(file.name, "/");
    if (snapshot_read(&reader, AT_FDCWD, file.path, &file.disk) < 0) {
        int code = errno;
        return fail(err, code, "cannot read %s: %s", quote_word(arena, file.path), strerror(code));
    }
    cleanup_fd int folder = snapshot_open_parent(AT_FDCWD, file.path, &name);
    if (folder < 0) {
        /* Git's own files are of no use once their repository is gone. */
        if (protected_is_gits_own(first->kind))
            return 0;
        *vec_push(&survey->arena, &survey->omissions) =
            (struct omission){arena_copy(&survey->arena, file.name), "its folder is gone"};
        return 0;
    }
    snapshot host = file.disk;
    if (store_is_placeholder(&held->store, file.path, &file.disk))
        host = (snapshot){0};
    pending_list changes = pending_rebase(arena, &stored, &host);
    snapshot target = pending_over(arena, &host, &changes);
    file.target = snapshot_copy(arena, &target);
    file.has_changes = !snapshots_equal(&host, &target);
    *vec_push(arena, &held->files) = file;
    list_edits(held, &file, &host, &changes, survey);
    return 0;
}

int held_read(struct held *held, struct survey *survey, sbx_error **err)
{
    const char *previous = NULL;
    held->files = (__typeof__(held->files)){0};
    each (change, held->store.changes) {
        if (!equal(change->top, previous) && read_file(held, change, survey, err) < 0)
            return -1;
        previous = change->top;
    }
    if (store_count_journals(&held->store).abandoned)
        *vec_push(&survey->arena, &survey->notes) = (struct note){
            .sentence = "sbx was killed here, and has not checked its command's last writes; "
                        "any run with this workspace will"};
    if (held->arena.failed || survey->arena.failed)
        return fail_memory(err);
    return 0;
}

int held_survey(struct held *held, struct survey *survey, sbx_error **err)
{
    if (store_lock(&held->store, err) < 0)
        return -1;
    int result = held_read(held, survey, err);
    store_unlock(&held->store);
    return result;
}

int held_forget(const char *folder, sbx_error **err)
{
    cleanup_held struct held held;
    int is_workspace = held_open(&held, folder, err);
    if (is_workspace <= 0)
        return is_workspace;
    const char *name = quote_word(&held.arena, folder);
    if (store_lock(&held.store, err) < 0)
        return -1;
    if (held.store.changes.count || store_count_journals(&held.store).kept)
        return fail(err, EBUSY,
                    "%s is a workspace that is in use or has pending changes (give another "
                    "--changes)",
                    name);
    if (store_retire(&held.store) < 0)
        return fail_errno(err, "cannot make a changes folder of %s", name);
    return 0;
}
