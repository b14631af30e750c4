/* Reads a protected file on the host, and sorts its changes into the person's and the commands'. */
#include "common/base/clock.h"
#include "common/base/path.h"
#include "common/base/random.h"
#include "keeper/protect/protect_parts.h"

/* A folder with more in it is not copied for each sandbox. It is read-only instead. */
enum { COPIED_ENTRIES_MAX = 512 };
#define COPIED_BYTES_MAX (8 * MIB)

/*
 * A command that is still writing gets this long, so that no file is taken from under it. So does a
 * running git: it remembers the inode that it wrote, and would take a stand-in for an edit.
 */
#define PATIENCE SECOND
#define QUIET_NANOSECONDS UINT64_C(20000000)
#define PATIENCE_AFTER_MOUNT (200 * MILLISECOND)

/* Before a later command, the writer may be a program of the person's that has the file mapped. */
static bool may_have_writers(const struct protector *protector, const struct watched *file)
{
    if (protector->has_processes)
        return file->is_exposed;
    return protector->plan->use != USE_AT_ONCE && !protector->had_processes;
}

static int read_disk(struct settling *work, bool is_brief)
{
    struct protector *protector = work->protector;
    struct watched *file = work->file;
    watched_identify(protector, file);
    struct snapshot_reader reader = {.arena = &work->arena,
                                     .entries_left = SNAPSHOT_ENTRIES_MAX,
                                     .bytes_left = SNAPSHOT_BYTES_MAX,
                                     .unlocks = file->is_exposed && protector->had_processes,
                                     .finds_writers = may_have_writers(protector, file),
                                     .witnesses = &work->witnesses};
    if (is_brief) {
        reader.entries_left = COPIED_ENTRIES_MAX;
        reader.bytes_left = COPIED_BYTES_MAX;
    }
    int result = snapshot_read(&reader, AT_FDCWD, file->path, &work->disk);
    int cause = errno;
    /* What was read came from under the guard only if the guard is still there. */
    watched_identify(protector, file);
    each (entry, work->disk) {
        if (entry->has_other_names && S_ISREG(entry->mode))
            file->is_exposed = true;
        /* A write through a mapping leaves the file's times as they are. */
        if (entry->has_writer)
            work->witnesses.are_reliable = false;
    }
    errno = cause;
    return result;
}

static int explain_failed_read(struct settling *work, sbx_error **err)
{
    int code = errno;
    const char *name = news_path(work->protector, work->file->path);
    if (code == EFBIG)
        return fail(err, code, "the protected %s has grown too large to copy (start a new sandbox)",
                    name);
    return fail(err, code, "cannot read the protected %s: %s", name, strerror(code));
}

/* The last resort, for what is too large to keep as a pending change. */
static int rename_oversized(struct settling *work)
{
    struct watched *file = work->file;
    const char *name;
    char token[7];
    cleanup_fd int folder = snapshot_open_parent(AT_FDCWD, file->path, &name);
    if (folder < 0 || random_token(token, sizeof token) < 0)
        return -1;
    const char *new_name = arena_printf(&work->arena, "%s.too-large-%s", name, token);
    if (work->arena.failed || renameat(folder, name, folder, new_name) < 0)
        return -1;
    news_loss(work->protector,
              "%s is protected, and too large to keep as a pending change, so it was renamed to "
              "end in .too-large-%s (read it and rename it back, or use --unprotect)",
              news_path(work->protector, file->path), token);
    return 0;
}

static enum host_finding give_up_reading(struct settling *work)
{
    work->file->is_opaque = true;
    return HOST_LEFT_ALONE;
}

static enum host_finding read_whatever_its_size(struct settling *work, sbx_error **err)
{
    struct watched *file = work->file;
    bool is_brief = file->is_new && !work->changes.count;
    if (read_disk(work, is_brief) == 0)
        return HOST_READ;
    if (errno != EFBIG && errno != EACCES)
        return explain_failed_read(work, err);
    bool is_large = errno == EFBIG;
    struct blame blame = blame_find(work->protector, file);
    if (is_brief && is_large && blame.from != NEVER && read_disk(work, false) == 0)
        return HOST_READ;
    bool is_commands = blame.is_ours && (blame.was_absent || !file->is_new);
    if (is_large && is_commands && rename_oversized(work) == 0) {
        file->former = file->trusted;
        work->disk = (snapshot){0};
        work->trusted = file->trusted;
        watched_identify(work->protector, file);
        return HOST_READ;
    }
    errno = is_large ? EFBIG : EACCES;
    if (!file->is_new || is_commands)
        return explain_failed_read(work, err);
    if (blame.from != NEVER)
        news_note(work->protector,
                  "%s is protected, but sbx cannot read all of it: check it yourself",
                  news_path(work->protector, file->path));
    return give_up_reading(work);
}

/* What the host has, without a placeholder. */
static snapshot host_version(const struct settling *work)
{
    if (store_is_placeholder(&work->file->project->store, work->file->path, &work->disk))
        return (snapshot){0};
    return work->disk;
}

/* Another sandbox has found a command's change first, and has put the host's version back. */
static bool is_restored(const struct settling *work, const struct edit *edit)
{
    each (change, work->changes)
        if (equal(change->base.path, edit->after.path))
            return entries_equal(&change->base, &edit->after);
    return false;
}

static bool is_being_written(const struct settling *work, const struct file_entry *entry)
{
    if (entry->has_writer)
        return true;
    if (work->protector->is_hurried || !entry->mode)
        return false;
    return file_time(entry->changed) + QUIET_NANOSECONDS > file_time_now();
}

static bool is_empty_and_open(const struct edit *edit)
{
    return edit->after.has_writer && !edit->after.size;
}

static bool may_be_gits_work(const struct settling *work)
{
    return work->file->kind == PROTECTED_FILE && activity_includes_git(work->protector);
}

/* Whether the planted changes may stay on the host until the next look. */
static bool may_put_off(struct settling *work)
{
    struct watched *file = work->file;
    bool is_written = false;
    bool is_blank = true;
    if (!work->protector->has_processes || !work->planted.count)
        return false;
    /* Git needs a rebase's list to stay as it wrote it, and only a stand-in could show that. */
    if (file->kind == PROTECTED_TODO && !guarding_can_show(work->protector, file))
        return !work->protector->is_hurried;
    each (edit, work->planted) {
        /* The search would follow it. */
        if (S_ISLNK(edit->after.mode))
            return false;
        if (is_being_written(work, &edit->after))
            is_written = true;
        if (!is_empty_and_open(edit) && !S_ISDIR(edit->after.mode))
            is_blank = false;
    }
    if (is_written && is_blank)
        return true;
    /* An editor runs `git status` all the time, so git's settings get no time at all. */
    if (file->kind != PROTECTED_FILE && file->kind != PROTECTED_HOOKS)
        return false;
    if (!is_written && !may_be_gits_work(work))
        return false;
    if (!file->suspect_since)
        file->suspect_since = clock_now();
    return clock_now() < file->suspect_since + PATIENCE;
}

/* A file that a command removes and writes anew, as git does, is a changed one. */
static const snapshot *compared_version(const struct watched *file, const snapshot *host)
{
    if (file->trusted.count || !host->count || !file->former.count)
        return &file->trusted;
    /* No stand-in could show a link in place of the folder that the host would get back. */
    if (S_ISDIR(file->former.items->mode) != S_ISDIR(host->items->mode))
        return &file->trusted;
    return &file->former;
}

static enum host_finding sort_edits(struct settling *work)
{
    struct watched *file = work->file;
    snapshot host = host_version(work);
    snapshot undone = {0};
    bool must_wait = false;
    edit_list edits = snapshot_compare(&work->arena, compared_version(file, &host), &host);
    struct blame blame = {.from = NEVER, .awaited_from = NEVER};
    if (edits.count)
        blame = blame_find(work->protector, file);
    each (edit, edits) {
        if (is_restored(work, edit))
            continue;
        if (blame_covers(&blame, edit)) {
            *vec_push(&work->arena, &work->planted) = *edit;
            *vec_push(&work->arena, &undone) = edit->before;
        } else if (blame_must_wait(&blame, edit)) {
            must_wait = true;
        }
    }
    work->trusted = snapshot_with(&work->arena, &host, &undone);
    if (must_wait && !work->planted.count) {
        if (!file->waiting_since)
            file->waiting_since = work->protector->look_began;
        return HOST_LEFT_ALONE;
    }
    file->waiting_since = 0;
    file->is_suspect = may_put_off(work);
    if (!file->is_suspect) {
        file->suspect_since = 0;
        return HOST_READ;
    }
    /* The next search will no longer know that the file was absent. */
    if (file->is_new) {
        watched_keep(file, &work->trusted, &work->trusted, NULL);
        file->is_new = false;
    }
    return HOST_LEFT_ALONE;
}

enum host_finding host_read(struct settling *work, sbx_error **err)
{
    struct watched *file = work->file;
    /* sbx writes its folders all the time, so only one that a command has just made is read. */
    if (file->is_new && file->kind == PROTECTED_OWN_FOLDER) {
        watched_identify(work->protector, file);
        if (file->inode && !blame_find(work->protector, file).was_absent)
            return give_up_reading(work);
    }
    enum host_finding finding = read_whatever_its_size(work, err);
    if (finding != HOST_READ || work->trusted.count)
        return finding;
    return sort_edits(work);
}

static bool has_writer(const snapshot *version)
{
    each (entry, *version)
        if (entry->has_writer)
            return true;
    return false;
}

/* No process can open the host's file any more, so one that has it open is the last. */
int host_read_again(struct settling *work, sbx_error **err)
{
    snapshot earlier = host_version(work);
    uint64_t deadline = clock_now() + PATIENCE_AFTER_MOUNT;
    bool had_writer = has_writer(&earlier);
    for (;;) {
        if (read_disk(work, false) < 0)
            return explain_failed_read(work, err);
        if (had_writer || !has_writer(&work->disk) || clock_now() > deadline)
            break;
        clock_sleep(5 * MILLISECOND);
    }
    snapshot host = host_version(work);
    work->planted = snapshot_compare(&work->arena, &earlier, &host);
    return 0;
}
