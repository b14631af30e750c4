/*
 * Brings one protected file up to date: on the host, in its stand-in and in the store.
 *
 * The order loses nothing if the keeper is killed. A change is in the store before it leaves the
 * host, and a stand-in shows it before the host's version comes back.
 */
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "keeper/protect/protect_parts.h"

enum { MOUNT_ATTEMPTS = 3 };

static int cannot(struct settling *work, const char *what, sbx_error **err)
{
    int code = errno;
    return fail(err, code, "cannot %s the protected %s: %s", what,
                news_path(work->protector, work->file->path), strerror(code));
}

static int check_memory(const struct settling *work, sbx_error **err)
{
    if (work->arena.failed)
        return fail_memory(err);
    return sticky_error_check("check the protected files", err);
}

static void add_edits(struct settling *work, const edit_list *edits, const snapshot *host)
{
    struct protected_file file = {work->file->path, work->file->kind, work->file->is_nested};
    pending_add_edits(&work->arena, &work->changes, &file, edits, host);
}

/* Returns what commands have done to the stand-in since it showed `shown`. */
static int read_stand_in(struct settling *work, const snapshot *shown, edit_list *edits,
                         sbx_error **err)
{
    struct protector *protector = work->protector;
    struct snapshot_reader reader = {.arena = &work->arena,
                                     .entries_left = SNAPSHOT_ENTRIES_MAX,
                                     .bytes_left = SNAPSHOT_BYTES_MAX,
                                     .unlocks = true,
                                     .finds_writers = protector->has_processes,
                                     .witnesses = &work->witnesses};
    snapshot unfinished = {0};
    *edits = (edit_list){0};
    if (!work->file->stand_in)
        return 0;
    if (stand_in_read(protector, work->file, &reader, &work->inside) < 0)
        return cannot(work, "keep the changes to", err);
    each (entry, work->inside) {
        if (!entry->has_writer)
            continue;
        work->witnesses.are_reliable = false;
        if (!protector->is_hurried && work->file->guard == GUARD_STAND_IN)
            *vec_push(&work->arena, &unfinished) = snapshot_at(shown, entry->path);
    }
    work->inside = snapshot_with(&work->arena, &work->inside, &unfinished);
    *edits = snapshot_compare(&work->arena, shown, &work->inside);
    return 0;
}

static bool has_fresh(const pending_list *changes)
{
    each (change, *changes)
        if (change->is_fresh)
            return true;
    return false;
}

/* A later command may bring back what this one has replaced, as `git stash pop` does. */
static void approve_replaced(struct settling *work, const snapshot *carried)
{
    snapshot replaced = {0};
    if (work->file->kind != PROTECTED_FILE)
        return;
    edit_list edits = snapshot_compare(&work->arena, &work->trusted, carried);
    each (edit, edits)
        if (edit->before.mode)
            *vec_push(&work->arena, &replaced) = edit->before;
    if (replaced.count)
        store_approve(&work->file->project->store, work->file->path, &replaced);
}

/* A stand-in cannot hide the file that it lies on, nor put a folder in a file's place. */
static bool fits_over_host(const snapshot *wanted, const snapshot *trusted)
{
    if (!wanted->count || !trusted->count)
        return wanted->count || !trusted->count;
    return S_ISDIR(wanted->items[0].mode) == S_ISDIR(trusted->items[0].mode);
}

static void tell_unshown(struct settling *work)
{
    struct protector *protector = work->protector;
    struct watched *file = work->file;
    const char *name = news_path(protector, file->path);
    if (has_fresh(&work->changes))
        news_loss(protector,
                  "%s is protected, so the change to it was taken back, and commands do not see it "
                  "until it is applied on the host",
                  name);
    else if (!file->has_told_unshown && file->kind != PROTECTED_REDIRECT)
        news_note(protector, "%s has pending changes, which this sandbox does not show", name);
    file->has_told_unshown = true;
}

static void choose_shown(struct settling *work)
{
    work->shown = pending_over(&work->arena, &work->trusted, &work->changes);
    if (!work->changes.count)
        return;
    if (guarding_can_show(work->protector, work->file) &&
        fits_over_host(&work->shown, &work->trusted))
        return;
    work->shown = work->trusted;
    tell_unshown(work);
}

static void find_conflict(struct settling *work)
{
    struct watched *file = work->file;
    bool had_conflict = file->has_conflict;
    file->has_conflict = false;
    each (change, work->changes) {
        struct file_entry host = snapshot_at(&work->trusted, change->base.path);
        if (host.mode && !entries_equal(&host, &change->base))
            file->has_conflict = true;
    }
    if (file->has_conflict && !had_conflict)
        news_note(work->protector,
                  "%s has changed on the host since its pending change, and commands still see the "
                  "pending version (on the host: sbx-ctl diff, then apply --force or discard)",
                  news_path(work->protector, file->path));
}

/* This is no conflict for commands, which may go on to remove the file too. */
static void tell_hosts_removal(struct settling *work)
{
    struct watched *file = work->file;
    bool is_removed = false;
    each (change, work->changes) {
        bool is_edit = change->base.mode && change->wanted.mode;
        if (is_edit && !snapshot_at(&work->trusted, change->base.path).mode)
            is_removed = true;
    }
    if (is_removed && !file->has_told_removal)
        news_note(work->protector,
                  "the host has removed %s, or a file in it, since its pending change, and "
                  "commands still see the pending version (on the host: sbx-ctl diff, then apply "
                  "--force or discard)",
                  news_path(work->protector, file->path));
    file->has_told_removal = is_removed;
}

static void save_store(struct settling *work)
{
    if (store_save(&work->file->project->store) == 0 || !has_fresh(&work->changes))
        return;
    const char *cause = strerror(errno);
    if (work->file->project->store.folder < 0)
        cause = "there is no writable home, /var/tmp or /tmp";
    news_loss(work->protector, "the change to the protected %s ends with this sandbox: %s",
              news_path(work->protector, work->file->path), cause);
}

/* Carries the harmless changes over into `trusted`, and stores the others. */
static int decide(struct settling *work, sbx_error **err)
{
    struct watched *file = work->file;
    work->changes = pending_rebase(&work->arena, &work->changes, &work->trusted);
    if (has_fresh(&work->changes)) {
        work->protector->verdict_count++;
        snapshot carried = verdicts_carry(work);
        approve_replaced(work, &carried);
        work->trusted = carried;
        work->changes = pending_rebase(&work->arena, &work->changes, &work->trusted);
    }
    if (check_memory(work, err) < 0)
        return -1;
    if (has_fresh(&work->changes)) {
        work->protector->change_count++;
        file->change_count = work->protector->change_count;
    }
    file->has_pending = work->changes.count > 0;
    find_conflict(work);
    tell_hosts_removal(work);
    store_set_changes(&file->project->store, file->path, &work->changes);
    save_store(work);
    choose_shown(work);
    each (change, work->changes)
        change->is_fresh = false;
    return check_memory(work, err);
}

/* A mount shows one inode, and a link's text cannot be changed. */
static bool can_be_updated(const snapshot *inside, const snapshot *shown)
{
    if (!inside->count || !shown->count)
        return false;
    const struct file_entry *top = inside->items;
    if (S_ISLNK(top->mode))
        return entries_equal(top, shown->items);
    return (top->mode & S_IFMT) == (shown->items[0].mode & S_IFMT);
}

static int update_stand_in(struct settling *work, sbx_error **err)
{
    struct watched *file = work->file;
    if (!file->stand_in)
        return 0;
    if (file->guard == GUARD_STAND_IN && can_be_updated(&work->inside, &work->shown)) {
        if (stand_in_write(work->protector, file, &work->inside, &work->shown) < 0)
            return cannot(work, "update the stand-in of", err);
        work->inside = work->shown;
        return 0;
    }
    /* Replacing the host's file takes the mount off it. */
    if (file->guard == GUARD_STAND_IN && work->disk.count && !S_ISDIR(work->disk.items[0].mode))
        work->disk.items[0].needs_new_inode = true;
    stand_in_drop(work->protector, file);
    return 0;
}

static bool has_other_status(const struct file_entry *before, const struct file_entry *now)
{
    if (S_ISDIR(now->mode))
        return before->mode != now->mode;
    return S_ISREG(now->mode) && file_time(before->modified) != file_time(now->modified);
}

/* Versions are compared without a file's time or a folder's mode, but `make` goes by the time. */
static void pass_on_hosts_status(struct settling *work)
{
    const struct watched *file = work->file;
    if (file->guard != GUARD_STAND_IN)
        return;
    each (entry, work->trusted) {
        struct file_entry before = snapshot_at(&file->trusted, entry->path);
        struct file_entry shown = snapshot_at(&work->shown, entry->path);
        bool is_same_version = entries_equal(entry, &before) && entries_equal(entry, &shown);
        if (is_same_version && has_other_status(&before, entry))
            stand_in_set_status(work->protector, file, entry);
    }
}

static bool needs_mount_now(const struct settling *work)
{
    const struct watched *file = work->file;
    if (!work->protector->has_processes || file->guard != GUARD_NONE)
        return false;
    if (!work->changes.count && !file->was_guarded)
        return false;
    if (!work->disk.count || !work->shown.count || !fits_over_host(&work->shown, &work->disk))
        return false;
    return guarding_can_show(work->protector, file);
}

static void tell_collisions(struct settling *work, const edit_list *inside)
{
    each (outer, work->planted)
        each (inner, *inside)
            if (equal(outer->after.path, inner->after.path))
                news_loss(work->protector,
                          "%s was being written while sbx began to protect it, so a part of that "
                          "may be lost (write it again)",
                          news_path(work->protector, work->file->path));
}

/* Until the mount was made, commands could still write the host's file. */
static int take_last_writes(struct settling *work, sbx_error **err)
{
    edit_list inside;
    if (host_read_again(work, err) < 0)
        return -1;
    if (!work->planted.count)
        return 0;
    if (read_stand_in(work, &work->shown, &inside, err) < 0)
        return -1;
    tell_collisions(work, &inside);
    add_edits(work, &inside, NULL);
    add_edits(work, &work->planted, &work->trusted);
    if (decide(work, err) < 0)
        return -1;
    return update_stand_in(work, err);
}

static int mount_if_needed(struct settling *work, sbx_error **err)
{
    for (int attempt = 0; attempt < MOUNT_ATTEMPTS && needs_mount_now(work); attempt++) {
        bool has_planted = work->planted.count > 0;
        if (guarding_now(work->protector, work->file, &work->shown, err) < 0)
            return -1;
        index_refresh_after_mount(work->protector, work->file);
        work->inside = work->shown;
        work->witnesses.are_reliable = false;
        if (has_planted && take_last_writes(work, err) < 0)
            return -1;
    }
    return 0;
}

/* What the host must have: the trusted version, or an empty file or folder to mount on. */
static snapshot host_target(struct settling *work)
{
    struct watched *file = work->file;
    struct pending_store *store = &file->project->store;
    struct host_mark mark = {file->path, ""};
    snapshot placeholder = {0};
    if (work->trusted.count || !work->changes.count) {
        if (!store_is_placeholder(store, file->path, &work->disk))
            store_set_mark(store, mark, false);
        return work->trusted;
    }
    if (store_is_placeholder(store, file->path, &work->disk))
        return work->disk;
    if (!work->protector->is_busy || !work->shown.count)
        return work->trusted;
    if (!is_folder(path_parent(&work->arena, file->path)))
        return work->trusted;
    struct file_entry *top = vec_push(&work->arena, &placeholder);
    *top = entry_missing("");
    top->mode = S_ISDIR(work->shown.items[0].mode) ? S_IFDIR | 0755 : S_IFREG | 0644;
    store_set_mark(store, mark, true);
    return placeholder;
}

static void tell_cut_off_writers(struct settling *work, const snapshot *target)
{
    each (entry, work->disk) {
        struct file_entry wanted = snapshot_at(target, entry->path);
        if (entry->has_writer && !entries_equal(entry, &wanted))
            news_loss(work->protector,
                      "%s is protected, and was still open when sbx took it off the host, so later "
                      "writes to it are lost (write it again, or use --unprotect)",
                      news_path(work->protector, work->file->path));
    }
}

static int write_host(struct settling *work, sbx_error **err)
{
    struct watched *file = work->file;
    snapshot target = host_target(work);
    if (check_memory(work, err) < 0)
        return -1;
    /* Without its mark, a placeholder stays behind as an empty file. */
    (void)store_save(&file->project->store);
    bool needs_new_inode = work->disk.count && work->disk.items[0].needs_new_inode;
    if (snapshots_equal(&work->disk, &target) && !needs_new_inode)
        return 0;
    enum write_manner manner = WRITE_WHOLE;
    if (work->protector->has_processes || journal_has_live_peer(file->project))
        manner = WRITE_IN_PLACE;
    tell_cut_off_writers(work, &target);
    work->witnesses.are_reliable = false;
    if (snapshot_write(AT_FDCWD, file->path, &work->disk, &target, manner) < 0)
        return cannot(work, "write the host's version of", err);
    work->disk = target;
    work->planted = (edit_list){0};
    watched_identify(work->protector, file);
    if (file->guard == GUARD_NONE)
        stand_in_drop(work->protector, file);
    return 0;
}

/* Git's own files are of no use once their repository is gone. */
static void load_changes(struct settling *work)
{
    struct watched *file = work->file;
    work->changes = store_changes_to(&work->arena, &file->project->store, file->path);
    if (!work->changes.count || !protected_is_gits_own(file->kind))
        return;
    if (!is_folder(path_parent(&work->arena, file->path)) && errno == ENOENT)
        work->changes = (pending_list){0};
}

/*
 * A change on the host's side was made without the pending one in view. Both may be the person's,
 * so the earlier one is kept as a file.
 */
static void keep_superseded(struct settling *work)
{
    const struct watched *file = work->file;
    if (file->kind != PROTECTED_FILE && file->kind != PROTECTED_HOOKS)
        return;
    each (change, work->changes) {
        struct file_entry newer = snapshot_at(&work->disk, change->wanted.path);
        if (!S_ISREG(change->wanted.mode) || entries_equal(&newer, &change->wanted))
            continue;
        each (edit, work->planted) {
            if (!equal(edit->after.path, change->wanted.path))
                continue;
            const char *copy =
                store_keep_copy(&file->project->store, &work->arena, &change->wanted);
            const char *path = arena_printf(&work->arena, "%s%s", file->path, edit->after.path);
            news_note(work->protector,
                      "%s was written on the host again while a change to it was pending; the "
                      "earlier version is kept as %s",
                      news_path(work->protector, path),
                      quote_word(&work->arena, text_or(copy, "nothing")));
        }
    }
}

static int take_steps(struct settling *work, sbx_error **err)
{
    struct watched *file = work->file;
    edit_list inside;
    load_changes(work);
    enum host_finding finding = host_read(work, err);
    if (finding == HOST_FAILED)
        return -1;
    if (finding == HOST_LEFT_ALONE)
        return 0;
    if (read_stand_in(work, &file->shown, &inside, err) < 0)
        return -1;
    work->changes = pending_rebase(&work->arena, &work->changes, &work->trusted);
    add_edits(work, &inside, NULL);
    keep_superseded(work);
    add_edits(work, &work->planted, &work->trusted);
    if (decide(work, err) < 0)
        return -1;
    if (update_stand_in(work, err) < 0)
        return -1;
    pass_on_hosts_status(work);
    if (mount_if_needed(work, err) < 0)
        return -1;
    if (write_host(work, err) < 0)
        return -1;
    if (mount_if_needed(work, err) < 0)
        return -1;
    /* On a tmpfs, even the first write through a mapping may leave no trace. */
    if (file->is_exposed && work->protector->has_processes && file->inode)
        work->witnesses.are_reliable = false;
    watched_keep(file, &work->trusted, &work->shown, &work->witnesses);
    file->generation = file->project->store.generation;
    file->is_new = false;
    return 0;
}

static void settle_opaque(struct protector *protector, struct watched *file)
{
    cleanup_arena struct arena arena = {0};
    struct witnesses witnesses;
    witnesses_begin(&witnesses);
    witnesses_look(&arena, &witnesses, AT_FDCWD, file->path);
    watched_identify(protector, file);
    watched_keep(file, &(snapshot){0}, &(snapshot){0}, &witnesses);
}

int settle(struct protector *protector, struct watched *file, sbx_error **err)
{
    struct settling work = {.protector = protector, .file = file};
    int result = 0;
    if (watched_seems_current(protector, file) && witnesses_hold(&file->witnesses))
        return 0;
    file->witnesses.are_reliable = false;
    witnesses_begin(&work.witnesses);
    if (!file->is_opaque)
        result = take_steps(&work, err);
    if (file->is_opaque)
        settle_opaque(protector, file);
    /* The next look must not take what is left on the host for the person's. */
    if (result < 0 && file->is_exposed && protector->had_processes)
        file->is_suspect = true;
    arena_free(&work.arena);
    return result;
}
