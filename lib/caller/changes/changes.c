/* Opens, locks and empties a changes folder, and readies it for each run. */
#include "caller/changes/changes.h"

#include "caller/changes/held.h"
#include "caller/changes/run_start.h"
#include "caller/changes/survey.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/base/random.h"

#include <sys/file.h>

#define DESCRIPTION "changes.json"
#define LOCK_TIMEOUT SECOND
enum { CHANGES_VERSION = 1 };

void changes_close(struct changes *changes)
{
    fd_close(&changes->lock);
    arena_free(&changes->arena);
}

/* A run that has just ended may hold the lock a moment longer. */
static int lock(const struct changes *changes, sbx_error **err)
{
    uint64_t deadline = clock_now() + LOCK_TIMEOUT;
    while (flock(changes->lock, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return fail_errno(err, "cannot lock %s", changes->name);
        if (clock_now() > deadline)
            return fail(err, EBUSY,
                        "the changes in %s are in use by another run (wait for it, or "
                        "close its sessions)",
                        changes->name);
        clock_sleep(10 * MILLISECOND);
    }
    return 0;
}

static int open_folder(struct changes *changes, const char *folder, sbx_error **err)
{
    *changes = (struct changes){.lock = -1};
    changes->name = quote_word(&changes->arena, folder);
    changes->lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (changes->lock < 0)
        return fail_errno(err, "cannot open the changes folder %s", changes->name);
    return 0;
}

/*
 * The prefix comes from the description's modification time. That time is the same for each
 * `apply`, takes no room on a full disk, and cannot be read by a command that wants to plant such a
 * name.
 */
static int choose_staging_prefix(struct changes *changes, sbx_error **err)
{
    struct stat status;
    if (fstatat(changes->lock, DESCRIPTION, &status, 0) < 0)
        return fail_errno(err, "cannot look at %s/" DESCRIPTION, changes->name);
    changes->staging_prefix =
        arena_printf(&changes->arena, ".sbx-apply-%llx%08lx-",
                     (unsigned long long)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    if (changes->arena.failed)
        return fail_memory(err);
    return 0;
}

static int read_description(struct changes *changes, sbx_error **err)
{
    cleanup_buf struct buf text = {0};
    if (file_read(changes->lock, DESCRIPTION, &text, MIB) < 0) {
        if (errno != ENOENT)
            return fail_errno(err, "cannot read %s/" DESCRIPTION, changes->name);
        return fail(err, ENOENT,
                    "%s is not a changes folder (give the folder of --changes, which must be "
                    "empty at first, or to sbx-ctl a workspace in which you have run commands)",
                    changes->name);
    }
    cleanup_json json_object *root = json_parse(buf_text(&text), err);
    if (!root || json_check_version(root, CHANGES_VERSION, err) < 0)
        return fail_context(err, "%s/" DESCRIPTION, changes->name);
    changes->workspace = arena_copy(&changes->arena, json_text(json_member(root, "workspace")));
    if (!changes->workspace || *changes->workspace != '/')
        return fail(err, EINVAL, "%s/" DESCRIPTION " names no workspace", changes->name);
    return choose_staging_prefix(changes, err);
}

int changes_end_run(struct changes *changes, sbx_error **err)
{
    struct stat marker;
    if (fstatat(changes->lock, CHANGES_RUNNING, &marker, 0) < 0) {
        if (errno == ENOENT)
            return 0;
        return fail_errno(err, "cannot look in %s", changes->name);
    }
    int result = survey_record(changes, SURVEY_AFTER_RUN, err);
    if (result < 0)
        return -1;
    /* On a full disk, removing this earlier would let the records take the next mount's room. */
    if (remove_tree(changes->lock, "work") < 0)
        return fail_errno(err, "cannot tidy %s", changes->name);
    if (result > 0)
        return result;
    if (unlinkat(changes->lock, CHANGES_RUNNING, 0) < 0)
        return fail_errno(err, "cannot tidy %s", changes->name);
    return 0;
}

int changes_open(struct changes *changes, const char *folder, enum changes_access access,
                 sbx_error **err)
{
    if (open_folder(changes, folder, err) < 0)
        return -1;
    if (access == CHANGES_OWN && lock(changes, err) < 0)
        return -1;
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

bool changes_empty(const struct changes *changes)
{
    return has_no_entries(changes->lock, "upper");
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

/* One rename ends the changes, so a kill never leaves half of them pending. */
static int drop_upper_layer(const struct changes *changes)
{
    (void)file_set_mode(changes->lock, "upper", 0700);
    if (remove_tree(changes->lock, "dropped") < 0)
        return -1;
    if (renameat(changes->lock, "upper", changes->lock, "dropped") < 0 && errno != ENOENT)
        return -1;
    return 0;
}

int changes_clear(struct changes *changes, sbx_error **err)
{
    static const char *const leftovers[] = {CHANGES_BASE,   CHANGES_APPLYING, CHANGES_RUNNING,
                                            CHANGES_FORMER, "work",           "lower",
                                            "merged",       "dropped"};
    if (drop_upper_layer(changes) < 0)
        return fail_errno(err, "cannot drop the changes in %s", changes->name);
    for (size_t i = 0; i < COUNT(leftovers); i++)
        if (remove_tree(changes->lock, leftovers[i]) < 0)
            return fail_errno(err, "cannot remove %s/%s", changes->name, leftovers[i]);
    return 0;
}

/* Fails with errno. */
static int store_description(int folder, const char *workspace)
{
    sticky_error_reset();
    cleanup_json json_object *root = json_object_new_object();
    json_put(root, "version", json_object_new_int(CHANGES_VERSION));
    json_put(root, "workspace", json_object_new_string(workspace));
    cleanup_free char *text = json_print(root, true);
    if (!text)
        return -1;
    if (sticky_error_check("", NULL) < 0)
        return -1;
    return file_replace(folder, DESCRIPTION, text, strlen(text), 0600);
}

static int describe(struct changes *changes, const char *workspace, sbx_error **err)
{
    if (store_description(changes->lock, workspace) < 0)
        return fail_errno(err, "cannot write %s/" DESCRIPTION, changes->name);
    changes->workspace = arena_copy(&changes->arena, workspace);
    return choose_staging_prefix(changes, err);
}

/* A folder with nothing pending may serve any workspace. */
static int reuse_empty(struct changes *changes, const char *workspace, sbx_error **err)
{
    if (changes_clear(changes, err) < 0)
        return -1;
    if (equal(changes->workspace, workspace))
        return 0;
    return describe(changes, workspace, err);
}

/* Ties the folder to the workspace. Returns 1 if the disk is too full for the records. */
static int bind_to_workspace(struct changes *changes, const char *workspace, sbx_error **err)
{
    if (is_unused(changes))
        return describe(changes, workspace, err);
    if (read_description(changes, err) < 0)
        return -1;
    if (changes_empty(changes))
        return reuse_empty(changes, workspace, err);
    if (!equal(changes->workspace, workspace))
        return fail(err, EINVAL,
                    "%s holds changes to %s (apply or discard them, or give another "
                    "--changes)",
                    changes->name, quote_word(&changes->arena, changes->workspace));
    if (file_exists(changes->lock, CHANGES_APPLYING))
        return fail(err, EBUSY, "applying %s was cut short (run sbx-ctl apply again)",
                    changes->name);
    if (changes_end_run(changes, err) < 0)
        return -1;
    /* What the host added since the last run was not there when the command made its change. */
    return survey_record(changes, SURVEY_BEFORE_RUN, err);
}

static int make_layers(const struct changes *changes)
{
    struct stat top;
    int folder = changes->lock;
    if (stat(changes->workspace, &top) < 0)
        return -1;
    if (remove_tree(folder, "work") < 0)
        return -1;
    for (const char *const *name = WORDS("upper", "work", "lower", "merged"); *name; name++)
        if (mkdirat(folder, *name, 0700) < 0 && errno != EEXIST)
            return -1;
    /* The top of the upper layer gives the workspace its mode inside. */
    return file_set_mode(folder, "upper", (top.st_mode & 0777) | 0700);
}

static int prepare(struct changes *changes, const char *folder, const char *workspace,
                   sbx_error **err)
{
    if (open_folder(changes, folder, err) < 0)
        return -1;
    if (lock(changes, err) < 0)
        return -1;
    if (is_unused(changes) && held_forget(folder, err) < 0)
        return -1;
    int unrecorded = bind_to_workspace(changes, workspace, err);
    if (unrecorded < 0)
        return -1;
    if (make_layers(changes) < 0)
        return fail_errno(err, "cannot prepare %s", changes->name);
    if (run_start_mark(changes, unrecorded) < 0)
        return fail_errno(err, "cannot write in %s", changes->name);
    return 0;
}

int changes_begin_run(struct changes *changes, const char *folder, const char *workspace,
                      sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    const char *name = quote_word(&arena, folder);
    if (make_folders(folder, 0700) < 0) {
        error_set_errno(err, "cannot make %s", name);
        return fail_advice(err, "check --changes");
    }
    int result = prepare(changes, folder, workspace, err);
    if (result < 0)
        changes_close(changes);
    return result;
}
