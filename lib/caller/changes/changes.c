/* Opens, locks and empties a changes folder, and readies it for each run. */
#include "caller/changes/changes.h"

#include "caller/changes/held.h"
#include "caller/changes/idle_holder.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/base/random.h"

#include <sys/file.h>

#define DESCRIPTION CHANGES_DESCRIPTION
#define LOCK_TIMEOUT SECOND
/* An `apply` of many files holds the lock for as long as it copies them. */
#define EDIT_TIMEOUT (60 * SECOND)
enum { CHANGES_VERSION = 2 };

/* The key of each layer in the description. */
static const char *const layer_keys[LAYER_COUNT] = {"workspace", "root"};

void changes_close(struct changes *changes)
{
    changes_unlock_edits(changes);
    fd_close(&changes->lock);
    arena_free(&changes->arena);
}

/* Fails with errno, which is EWOULDBLOCK once the time is up. */
static int lock_within(int fd, uint64_t timeout)
{
    uint64_t deadline = clock_now() + timeout;
    while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK || clock_now() > deadline)
            return -1;
        clock_sleep(2 * MILLISECOND);
    }
    return 0;
}

/* A run that has just ended may hold the lock a moment longer, and a pool until it is asked. */
static int lock(const struct changes *changes, sbx_error **err)
{
    uint64_t deadline = clock_now() + LOCK_TIMEOUT;
    while (clock_now() < deadline) {
        if (lock_within(changes->lock, LOCK_TIMEOUT / 20) == 0)
            return 0;
        if (errno != EWOULDBLOCK)
            return fail_errno(err, "cannot lock %s", changes->name);
        idle_holder_dismiss(changes->lock);
    }
    return fail(err, EBUSY,
                "the changes in %s are in use by another run (wait for it, close its sessions, or "
                "work on a copy from sbx-ctl fork)",
                changes->name);
}

int changes_is_in_use(const struct changes *changes)
{
    if (flock(changes->lock, LOCK_EX | LOCK_NB) == 0)
        return flock(changes->lock, LOCK_UN);
    if (errno == EWOULDBLOCK)
        return 1;
    return -1;
}

static int open_folder(struct changes *changes, const char *folder, sbx_error **err)
{
    *changes = (struct changes)CHANGES_NONE;
    changes->name = quote_word(&changes->arena, folder);
    changes->lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (changes->lock < 0)
        return fail_errno(err, "cannot open the changes folder %s", changes->name);
    idle_holder_dismiss(changes->lock);
    return 0;
}

/*
 * The prefix comes from the description's modification time. That time is the same for each
 * `apply`, takes no room on a full disk, and cannot be read by a command that wants to plant such a
 * name.
 */
static const char *staging_prefix(struct arena *arena, const struct stat *description)
{
    return arena_printf(arena, ".sbx-apply-%llx%08lx-",
                        (unsigned long long)description->st_mtim.tv_sec,
                        description->st_mtim.tv_nsec);
}

static int fail_undescribed(const struct changes *changes, sbx_error **err)
{
    if (errno != ENOENT)
        return fail_errno(err, "cannot read %s/" DESCRIPTION, changes->name);
    return fail(
        err, ENOENT,
        "%s is not a changes folder (a new one for --changes must be empty; sbx-ctl takes the "
        "folder that a cow run was given or has named, or a writable workspace in which you have "
        "run commands)",
        changes->name);
}

static int parse_description(struct changes *changes, const char *text, sbx_error **err)
{
    cleanup_json json_object *root = json_parse(text, err);
    if (!root || json_check_version(root, CHANGES_VERSION, err) < 0)
        return fail_context(err, "%s/" DESCRIPTION, changes->name);
    changes->version = json_object_get_int(json_member(root, "version"));
    each_layer (kind) {
        const char *path = json_text(json_member(root, layer_keys[kind]));
        if (path && *path != '/')
            path = NULL;
        changes->below[kind] = arena_copy(&changes->arena, path);
    }
    changes->workspace = changes->below[LAYER_WORKSPACE];
    if (!changes->workspace && !changes->below[LAYER_ROOT])
        return fail(err, EINVAL, "%s/" DESCRIPTION " names no workspace", changes->name);
    return 0;
}

/* A description is replaced, never edited, so one with the same prefix is the same. */
static int read_description(struct changes *changes, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buf struct buf text = {0};
    struct stat status;
    if (fstatat(changes->lock, DESCRIPTION, &status, 0) < 0)
        return fail_undescribed(changes, err);
    const char *prefix = staging_prefix(&arena, &status);
    if (equal(prefix, changes->staging_prefix))
        return 0;
    if (file_read(changes->lock, DESCRIPTION, &text, MIB) < 0)
        return fail_undescribed(changes, err);
    if (parse_description(changes, buf_text(&text), err) < 0)
        return -1;
    changes->staging_prefix = arena_copy(&changes->arena, prefix);
    if (arena.failed || changes->arena.failed)
        return fail_memory(err);
    return 0;
}

int changes_open(struct changes *changes, const char *folder, sbx_error **err)
{
    if (open_folder(changes, folder, err) < 0)
        return -1;
    return read_description(changes, err);
}

/* A child of the caller may have a copy of the descriptor, so closing it would not be enough. */
void changes_unlock_edits(struct changes *changes)
{
    int code = errno;
    if (changes->edit_lock >= 0)
        (void)flock(changes->edit_lock, LOCK_UN);
    fd_close(&changes->edit_lock);
    errno = code;
}

static int fail_to_lock_edits(const struct changes *changes, sbx_error **err)
{
    if (errno != EWOULDBLOCK)
        return fail_errno(err, "cannot lock %s/" DESCRIPTION, changes->name);
    return fail(err, EBUSY,
                "another process has been at work on the changes in %s for a minute (let it end, "
                "or resume it if it is stopped)",
                changes->name);
}

int changes_lock_edits(struct changes *changes, sbx_error **err)
{
    struct stat locked = {0};
    /* A run may replace the description while this waits for it. */
    while (locked.st_nlink == 0) {
        changes_unlock_edits(changes);
        changes->edit_lock = openat(changes->lock, DESCRIPTION, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (changes->edit_lock < 0)
            return fail_undescribed(changes, err);
        if (lock_within(changes->edit_lock, EDIT_TIMEOUT) < 0)
            return fail_to_lock_edits(changes, err);
        if (fstat(changes->edit_lock, &locked) < 0)
            return fail_to_lock_edits(changes, err);
    }
    return read_description(changes, err);
}

static bool has_no_entries(int dir, const char *path)
{
    cleanup_dir DIR *listing = dir_open(dir, path);
    if (!listing)
        return errno == ENOENT;
    return !dir_next(listing) && errno == 0;
}

/* A first run that was killed may have left the start of a description, and nothing else. */
static bool is_unused(const struct changes *changes)
{
    cleanup_dir DIR *listing = dir_open(changes->lock, ".");
    each_entry (entry, listing)
        if (!after(entry->d_name, DESCRIPTION ".") || !ends_with(entry->d_name, ".tmp"))
            return false;
    return listing && errno == 0;
}

bool changes_layer_is_empty(const struct changes *changes, enum layer_kind kind)
{
    return has_no_entries(changes->lock, layer_names(kind).upper);
}

bool changes_empty(const struct changes *changes)
{
    return changes_layer_is_empty(changes, LAYER_WORKSPACE) &&
           changes_layer_is_empty(changes, LAYER_ROOT);
}

const char *changes_set_aside(struct changes *changes, sbx_error **err)
{
    char token[9];
    if (random_token(token, sizeof token) < 0) {
        error_set_errno(err, "cannot name a folder in %s", changes->name);
        return NULL;
    }
    const char *name = arena_printf(&changes->arena, "unapplied-%s", token);
    if (renameat(changes->lock, "upper", changes->lock, name) < 0) {
        error_set_errno(err, "cannot set the changes in %s aside", changes->name);
        return NULL;
    }
    if (changes_clear(changes, err) < 0)
        return NULL;
    return name;
}

/* One rename ends a layer's changes, so a kill never leaves half of them pending. */
static int drop_layer(const struct changes *changes, enum layer_kind kind)
{
    const char *upper = layer_names(kind).upper;
    struct stat status;
    if (fstatat(changes->lock, upper, &status, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
        return 0;
    (void)file_set_mode(changes->lock, upper, 0700);
    if (remove_tree(changes->lock, "dropped") < 0)
        return -1;
    return renameat(changes->lock, upper, changes->lock, "dropped");
}

static int remove_all(const struct changes *changes, const char *const *names)
{
    for (; *names; names++)
        if (remove_tree(changes->lock, *names) < 0)
            return -1;
    return 0;
}

int changes_tidy(const struct changes *changes)
{
    return remove_all(changes,
                      WORDS(CHANGES_MOUNTED, CHANGES_IDLE, layer_names(LAYER_WORKSPACE).work,
                            layer_names(LAYER_ROOT).work, ROOT_EXTRA_LAYER));
}

/* The marker goes last: until then, the next process compares the layers with the ledger. */
static int clear(const struct changes *changes)
{
    (void)mknodat(changes->lock, CHANGES_RUNNING, S_IFREG | 0600, 0);
    each_layer (kind)
        if (drop_layer(changes, kind) < 0)
            return -1;
    if (remove_all(changes, WORDS(CHANGES_HISTORY, CHANGES_BASE, CHANGES_APPLYING, CHANGES_CONTENTS,
                                  CHANGES_FORMER, CHANGES_FROZEN, "dropped")) < 0)
        return -1;
    each_layer (kind)
        if (remove_all(changes, WORDS(layer_names(kind).lower, layer_names(kind).merged)) < 0)
            return -1;
    if (changes_tidy(changes) < 0)
        return -1;
    return remove_tree(changes->lock, CHANGES_RUNNING);
}

int changes_clear(struct changes *changes, sbx_error **err)
{
    if (clear(changes) < 0)
        return fail_errno(err, "cannot drop the changes in %s", changes->name);
    return 0;
}

int changes_describe(int folder, const char *const below[LAYER_COUNT])
{
    sticky_error_reset();
    cleanup_json json_object *root = json_object_new_object();
    json_put(root, "version", json_object_new_int(CHANGES_VERSION));
    each_layer (kind)
        if (below[kind])
            json_put(root, layer_keys[kind], json_object_new_string(below[kind]));
    cleanup_free char *text = json_print(root, true);
    if (!text)
        return -1;
    if (sticky_error_check("", NULL) < 0)
        return -1;
    return file_replace(folder, DESCRIPTION, text, strlen(text), 0600);
}

static int describe(struct changes *changes, const char *const below[LAYER_COUNT], sbx_error **err)
{
    if (changes_describe(changes->lock, below) < 0)
        return fail_errno(err, "cannot write %s/" DESCRIPTION, changes->name);
    changes->staging_prefix = NULL;
    return changes_lock_edits(changes, err);
}

static int fail_on_other_folder(struct changes *changes, enum layer_kind kind, sbx_error **err)
{
    if (kind == LAYER_ROOT)
        return fail(err, EINVAL,
                    "%s holds changes over another root, or an earlier image of this name (give "
                    "another --changes; sbx-ctl discard drops them, but the workspace's too, so "
                    "apply those first)",
                    changes->name);
    return fail(err, EINVAL,
                "%s holds changes to %s (apply or discard them, or give another --changes)",
                changes->name, quote_word(&changes->arena, changes->workspace));
}

/* A folder with nothing pending may serve any workspace or root, but its history ends with that. */
static int bind_layers(struct changes *changes, const char *const wanted[LAYER_COUNT],
                       sbx_error **err)
{
    const char *below[LAYER_COUNT];
    bool is_described = changes->version == CHANGES_VERSION;
    each_layer (kind) {
        below[kind] = text_or(wanted[kind], changes->below[kind]);
        if (!wanted[kind] || equal(wanted[kind], changes->below[kind]))
            continue;
        is_described = false;
        if (!changes->below[kind])
            continue;
        if (!changes_empty(changes))
            return fail_on_other_folder(changes, kind, err);
        if (changes_clear(changes, err) < 0)
            return -1;
        return describe(changes, wanted, err);
    }
    if (changes_empty(changes) && file_exists(changes->lock, CHANGES_APPLYING)) {
        /* The `apply` was killed with nothing left to do but tidy. */
        if (changes_clear(changes, err) < 0)
            return -1;
    }
    if (changes_check_not_applying(changes, err) < 0)
        return -1;
    if (is_described)
        return 0;
    return describe(changes, below, err);
}

int changes_check_not_applying(const struct changes *changes, sbx_error **err)
{
    if (!file_exists(changes->lock, CHANGES_APPLYING))
        return 0;
    return fail(err, EBUSY, "applying %s was cut short (run sbx-ctl apply again)", changes->name);
}

int changes_make_layer(const struct changes *changes, enum layer_kind kind)
{
    struct layer_names names = layer_names(kind);
    struct stat top;
    if (stat(changes->below[kind], &top) < 0)
        return -1;
    for (const char *const *name = WORDS(names.upper, names.work, names.lower, names.merged); *name;
         name++)
        if (mkdirat(changes->lock, *name, 0700) < 0 && errno != EEXIST)
            return -1;
    /* The top of the upper layer gives the workspace its mode inside. */
    return file_set_mode(changes->lock, names.upper, (top.st_mode & 0777) | 0700);
}

int changes_begin_run(struct changes *changes, const char *folder,
                      const char *const below[LAYER_COUNT], sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    const char *name = quote_word(&arena, folder);
    if (make_folders(folder, 0700) < 0) {
        error_set_errno(err, "cannot make %s", name);
        return fail_advice(err, "check --changes");
    }
    if (open_folder(changes, folder, err) < 0)
        return -1;
    if (lock(changes, err) < 0)
        return -1;
    if (is_unused(changes)) {
        if (held_forget(folder, err) < 0)
            return -1;
        return describe(changes, below, err);
    }
    if (changes_lock_edits(changes, err) < 0)
        return -1;
    return bind_layers(changes, below, err);
}

int changes_fail_to_open_workspace(const struct changes *changes, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    int code = errno;
    const char *workspace = quote_word(&arena, changes->workspace);
    errno = code;
    (void)fail_errno(err, "cannot open the workspace %s", workspace);
    if (code != ENOENT)
        return -1;
    return fail_advice(err, "if it was renamed, give it that name again; the changes are intact");
}
