/* Locks a workspace's store, and loads, changes and saves its lists. */
#include "common/protect/pending_store.h"

#include "common/base/clock.h"
#include "common/base/fields.h"
#include "common/base/path.h"
#include "common/base/quote.h"

#include <sys/file.h>

#define PENDING "pending"
#define MARKS "marks"
#define LOCK_TIMEOUT (20 * SECOND)
#define NANOSECONDS UINT64_C(1000000000)
enum { FIELDS_IN_AN_ENTRY = 3, FIELDS_IN_A_CHANGE = 3 + 2 * FIELDS_IN_AN_ENTRY };

static struct file_entry take_entry(const char *path, const struct field *fields)
{
    uint64_t time = field_number(&fields[1]);
    return (struct file_entry){
        .path = path,
        .mode = (mode_t)field_number(&fields[0]),
        .modified = {(time_t)(time / NANOSECONDS), (long)(time % NANOSECONDS)},
        .data = fields[2].data,
        .size = fields[2].size};
}

static void add_entry(struct buf *out, const struct file_entry *entry)
{
    fields_add_number(out, entry->mode);
    fields_add_number(out, file_time(entry->modified));
    fields_add(out, entry->data, entry->size);
}

static bool lies_in_workspace(struct pending_store *store, const char *top, const char *rest)
{
    const char *path = arena_printf(&store->arena, "%s%s", top, rest);
    return path_below(path, store->workspace) && equal(path, path_clean(&store->arena, "/", path));
}

static int load_changes(struct pending_store *store)
{
    field_list fields = {0};
    witnesses_look(&store->arena, &store->witnesses, store->folder, PENDING);
    if (fields_load(&store->arena, store->folder, PENDING, &fields) < 0)
        return -1;
    if (fields.count % FIELDS_IN_A_CHANGE)
        return fail_with(EBADMSG);
    for (size_t i = 0; i < fields.count; i += FIELDS_IN_A_CHANGE) {
        const struct field *row = &fields.items[i];
        if (!lies_in_workspace(store, row[0].data, row[2].data))
            return fail_with(store->arena.failed ? ENOMEM : EBADMSG);
        *vec_push(&store->arena, &store->changes) = (struct pending_change){
            .top = row[0].data,
            .kind = (enum protected_kind)field_number(&row[1]),
            .base = take_entry(row[2].data, row + 3),
            .wanted = take_entry(row[2].data, row + 3 + FIELDS_IN_AN_ENTRY)};
    }
    return 0;
}

static int load_marks(struct pending_store *store)
{
    field_list fields = {0};
    witnesses_look(&store->arena, &store->witnesses, store->folder, MARKS);
    if (fields_load(&store->arena, store->folder, MARKS, &fields) < 0)
        return -1;
    for (size_t i = 0; i + 1 < fields.count; i += 2)
        *vec_push(&store->arena, &store->marks) =
            (struct host_mark){fields.items[i].data, fields.items[i + 1].data};
    return 0;
}

static int load(struct pending_store *store)
{
    arena_free(&store->arena);
    store->changes = (pending_list){0};
    store->marks = (mark_list){0};
    store->has_unsaved_changes = false;
    store->has_unsaved_marks = false;
    store->generation++;
    witnesses_begin(&store->witnesses);
    if (load_changes(store) < 0 || load_marks(store) < 0)
        return -1;
    if (store->arena.failed)
        return fail_with(ENOMEM);
    return 0;
}

static int explain_failed_load(struct pending_store *store, sbx_error **err)
{
    int code = errno;
    cleanup_arena struct arena arena = {0};
    const char *folder = path_of_fd(&arena, store->folder);
    folder = quote_word(&arena, text_or(folder, "its store"));
    store->witnesses.are_reliable = false;
    store_unlock(store);
    if (code == EPROTONOSUPPORT)
        return fail(err, code, "a newer sbx has written the pending changes in %s (upgrade)",
                    folder);
    if (code == EBADMSG)
        return fail(err, code, "the pending changes in %s are damaged (move that folder away)",
                    folder);
    return fail(err, code, "cannot read the pending changes in %s: %s", folder, strerror(code));
}

int store_lock(struct pending_store *store, sbx_error **err)
{
    uint64_t deadline = clock_now() + LOCK_TIMEOUT;
    if (store->folder < 0)
        return 0;
    while (flock(store->folder, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return fail_errno(err, "cannot lock the workspace's pending changes");
        if (clock_now() > deadline)
            return fail(
                err, EBUSY,
                "another sbx keeps the workspace's pending changes locked (is it stopped?)");
        clock_sleep(MILLISECOND / 4);
    }
    /* What could not be saved exists only here. */
    bool must_be_kept = store->has_unsaved_changes && !store->arena.failed;
    if (must_be_kept || witnesses_hold(&store->witnesses))
        return 0;
    if (load(store) < 0)
        return explain_failed_load(store, err);
    return 0;
}

void store_unlock(struct pending_store *store)
{
    (void)flock(store->folder, LOCK_UN);
}

pending_list store_changes_to(struct arena *arena, const struct pending_store *store,
                              const char *top)
{
    pending_list changes = {0};
    each (change, store->changes)
        if (equal(change->top, top))
            *vec_push(arena, &changes) = *change;
    return changes;
}

static bool lists_equal(const pending_list *a, const pending_list *b)
{
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++) {
        const struct pending_change *one = &a->items[i];
        const struct pending_change *other = &b->items[i];
        if (!equal(one->wanted.path, other->wanted.path) ||
            !entries_equal(&one->base, &other->base))
            return false;
        if (!entries_equal(&one->wanted, &other->wanted))
            return false;
    }
    return true;
}

static void note_change(struct pending_store *store, bool *is_unsaved)
{
    *is_unsaved = true;
    store->generation++;
    store->witnesses.are_reliable = false;
}

void store_set_changes(struct pending_store *store, const char *top, const pending_list *changes)
{
    cleanup_arena struct arena scratch = {0};
    struct arena *arena = &store->arena;
    pending_list all = {0};
    pending_list old = store_changes_to(&scratch, store, top);
    if (!scratch.failed && lists_equal(&old, changes))
        return;
    each (change, store->changes)
        if (!equal(change->top, top))
            *vec_push(arena, &all) = *change;
    top = arena_copy(arena, top);
    each (change, *changes)
        *vec_push(arena, &all) =
            (struct pending_change){.top = top,
                                    .kind = change->kind,
                                    .base = entry_copy(arena, &change->base),
                                    .wanted = entry_copy(arena, &change->wanted)};
    store->changes = all;
    note_change(store, &store->has_unsaved_changes);
}

static bool marks_equal(const struct host_mark *a, const struct host_mark *b)
{
    return equal(a->path, b->path) && equal(a->entry, b->entry);
}

bool store_has_mark(const struct pending_store *store, struct host_mark mark)
{
    each (other, store->marks)
        if (marks_equal(other, &mark))
            return true;
    return false;
}

void store_set_mark(struct pending_store *store, struct host_mark mark, bool is_set)
{
    struct arena *arena = &store->arena;
    mark_list all = {0};
    if (store_has_mark(store, mark) == is_set)
        return;
    each (other, store->marks)
        if (!marks_equal(other, &mark))
            *vec_push(arena, &all) = *other;
    if (is_set)
        *vec_push(arena, &all) =
            (struct host_mark){arena_copy(arena, mark.path), arena_copy(arena, mark.entry)};
    store->marks = all;
    note_change(store, &store->has_unsaved_marks);
}

static int save_changes(const struct pending_store *store)
{
    cleanup_buf struct buf text = {0};
    each (change, store->changes) {
        fields_add_text(&text, change->top);
        fields_add_number(&text, change->kind);
        fields_add_text(&text, change->wanted.path);
        add_entry(&text, &change->base);
        add_entry(&text, &change->wanted);
    }
    return fields_save(store->folder, PENDING, &text);
}

static int save_marks(const struct pending_store *store)
{
    cleanup_buf struct buf text = {0};
    each (mark, store->marks) {
        fields_add_text(&text, mark->path);
        fields_add_text(&text, mark->entry);
    }
    return fields_save(store->folder, MARKS, &text);
}

int store_save(struct pending_store *store)
{
    if (store->arena.failed)
        return fail_with(ENOMEM);
    if (store->has_unsaved_changes && save_changes(store) < 0)
        return -1;
    store->has_unsaved_changes = false;
    if (store->has_unsaved_marks && save_marks(store) < 0)
        return -1;
    store->has_unsaved_marks = false;
    return 0;
}
