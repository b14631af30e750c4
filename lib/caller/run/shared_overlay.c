/* Shares the one live mount of a changes folder among a pool's sandboxes, and reports their steps.
 */
#include "caller/run/shared_overlay.h"

#include "caller/changes/idle_holder.h"
#include "caller/history/disk_bound.h"
#include "caller/history/held_names.h"
#include "caller/history/history_bounds.h"
#include "caller/history/layers_access.h"
#include "caller/history/undo.h"
#include "caller/run/overlay_mounting.h"
#include "common/base/file.h"
#include "common/base/quote.h"
#include "common/base/units.h"

enum { LABEL_MAX = 120 };
/* With less than this, a write has probably failed. */
#define FULL_DISK_ROOM (64 * KIB)

static mode_t workspace_mode(const struct layers *layers)
{
    struct stat status;
    if (fstat(layers->of[LAYER_WORKSPACE].lower, &status) < 0)
        return 0;
    return status.st_mode;
}

static int begin_and_mount(struct shared_overlay *overlay, const struct overlay_joiner *joiner,
                           sbx_error **err)
{
    const struct resolved_policy *resolved = joiner->resolved;
    struct layers *layers = &overlay->run.layers;
    struct run_request request = {.folder = resolved->changes,
                                  .will_last =
                                      overlay->was_mounted || plan_is_session(joiner->plan),
                                  .arena = &overlay->arena,
                                  .notes = &overlay->notes};
    each_layer (kind)
        request.below[kind] = resolved_below(resolved, kind);
    if (mounted_run_begin(&overlay->run, &request, err) < 0)
        return -1;
    layers->disk_limit = resolved->settings.disk_limit;
    if (layers->disk_limit == DISK_LIMIT_AUTOMATIC)
        layers->disk_limit = disk_bound_automatic(layers);
    overlay->was_mounted = true;
    overlay->top_mode = workspace_mode(layers);
    if (overlay_mount(&overlay->run, joiner, err) == 0 &&
        overlay_send(&overlay->run, joiner, err) == 0)
        return 0;
    (void)mounted_run_end(&overlay->run, STEP_UNRECORDED, NULL, NULL);
    return -1;
}

static int join_locked(struct shared_overlay *overlay, struct overlay_user *user,
                       const struct overlay_joiner *joiner, sbx_error **err)
{
    if (overlay->users)
        return overlay_send(&overlay->run, joiner, err);
    if (begin_and_mount(overlay, joiner, err) < 0) {
        mounted_run_abandon(&overlay->run);
        return -1;
    }
    user->has_mounted = joiner->plan->use == USE_AT_ONCE;
    return 0;
}

int overlay_join(struct shared_overlay *overlay, struct overlay_user *user,
                 const struct overlay_joiner *joiner, sbx_error **err)
{
    pthread_mutex_lock(&overlay->lock);
    int result = join_locked(overlay, user, joiner, err);
    if (result == 0) {
        user->next = overlay->users;
        overlay->users = user;
    }
    pthread_mutex_unlock(&overlay->lock);
    return result;
}

/* Overlayfs gives these mode 0, so `rm -r` of the changes folder would stop halfway. */
static void open_up_work_folders(const struct changes *changes)
{
    cleanup_arena struct arena arena = {0};
    const char *path = layer_names(LAYER_WORKSPACE).work;
    for (const char *const *name = WORDS("work", "incompat", "volatile"); *name; name++) {
        path = path_join(&arena, path, *name);
        (void)file_set_mode(changes->lock, path, 0700);
    }
}

int overlay_hold(struct shared_overlay *overlay, struct overlay_user *user)
{
    pthread_mutex_lock(&overlay->lock);
    int fifo = idle_holder_begin(overlay->run.layers.changes.lock);
    if (fifo >= 0) {
        open_up_work_folders(&overlay->run.layers.changes);
        *user = (struct overlay_user){.next = overlay->users, .is_idle = true};
        overlay->users = user;
    }
    pthread_mutex_unlock(&overlay->lock);
    return fifo;
}

static bool is_open_at(int folder, const char *path)
{
    cleanup_fd int now = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return now >= 0 && fd_same_file(folder, now);
}

bool overlay_is_current(struct shared_overlay *overlay, const struct resolved_policy *resolved)
{
    cleanup_arena struct arena arena = {0};
    const struct layers *layers = &overlay->run.layers;
    const struct layer *layer = &layers->of[LAYER_WORKSPACE];
    pthread_mutex_lock(&overlay->lock);
    bool has_same_folders = is_open_at(layer->lower, resolved->workspace) &&
                            is_open_at(layer->upper, resolved_pending_files(&arena, resolved));
    bool has_same_mode = workspace_mode(layers) == overlay->top_mode;
    pthread_mutex_unlock(&overlay->lock);
    return has_same_folders && has_same_mode;
}

static bool has_guest(const struct shared_overlay *overlay)
{
    for (const struct overlay_user *user = overlay->users; user; user = user->next)
        if (user->has_monitor)
            return true;
    return false;
}

static int refresh(struct shared_overlay *overlay, struct arena *arena, struct early_news *news,
                   sbx_error **err)
{
    if (mounted_run_lock(&overlay->run, err) < 0)
        return -1;
    overlay->run.layers.has_guest = has_guest(overlay);
    if (mounted_run_refresh(&overlay->run, arena, &news->notes, err) < 0)
        return -1;
    for (const struct overlay_user *user = overlay->users; user; user = user->next) {
        bool has_processes = user->commands > 0 || user->has_leftovers || user->has_monitor;
        if (!has_processes)
            continue;
        if (held_names_renew(&overlay->run.layers, user->keeper, arena, &news->flaw, err) < 0)
            return -1;
    }
    return 0;
}

int overlay_begin_command(struct shared_overlay *overlay, struct overlay_user *user,
                          struct launch *launch, struct arena *arena, struct early_news *news,
                          sbx_error **err)
{
    struct layers *layers = &overlay->run.layers;
    int result = 0;
    pthread_mutex_lock(&overlay->lock);
    each (note, overlay->notes)
        strings_add(arena, &news->notes, *note);
    overlay->notes = (strings){0};
    arena_free(&overlay->arena);
    if (user->has_left)
        result = fail(err, EPIPE, "the sandbox has ended");
    else if (!user->has_mounted)
        result = refresh(overlay, arena, news, err);
    if (result == 0)
        result = disk_bound_admit_command(layers, err);
    changes_unlock_edits(&layers->changes);
    launch->disk = (struct disk_use){layers->disk_limit, layers->ledger.totals.layer_bytes};
    user->commands++;
    user->is_idle = false;
    pthread_mutex_unlock(&overlay->lock);
    return result;
}

/* The start of the command, with its lines joined. */
static const char *label_of(const struct step_report *report)
{
    cleanup_buf struct buf text = {0};
    if (!report->argv)
        return STEP_IN_BACKGROUND;
    each (word, *report->argv)
        if (text.length <= LABEL_MAX)
            buf_printf(&text, "%s%.*s", text.length ? " " : "", LABEL_MAX + 1, *word);
    for (size_t i = 0; i < text.length; i++)
        if (text.data[i] == '\n')
            text.data[i] = ' ';
    if (text.length > LABEL_MAX) {
        buf_truncate(&text, LABEL_MAX);
        buf_puts(&text, "...");
    }
    return arena_copy(report->arena, buf_text(&text));
}

static void add_note(const struct step_report *report, const char *note)
{
    strings_add(report->arena, &report->result->notes, note);
}

static void tell_disk_limit(const struct layers *layers, uint64_t before,
                            const struct step_report *report)
{
    struct result *result = report->result;
    if (!(result->limits_hit & SBX_LIMIT_DISK) && !disk_bound_was_passed(layers, before))
        return;
    result->limits_hit |= SBX_LIMIT_DISK;
    if (layers->ledger.totals.layer_bytes <= layers->disk_limit) {
        result_fail(report->arena, result,
                    arena_printf(report->arena,
                                 "the changes went past their limit of %s with files that are gone "
                                 "again (write less at once, or raise --disk-limit)",
                                 format_size(report->arena, layers->disk_limit)));
        return;
    }
    result_fail(report->arena, result,
                disk_bound_explain(layers, report->arena, result->step != 0));
}

static void tell_step(const struct layers *layers, uint64_t before,
                      const struct recorded_step *step, const struct step_report *report)
{
    struct arena *arena = report->arena;
    report->result->step = step->number;
    tell_disk_limit(layers, before, report);
    if (step->is_unsaved || history_disk_room(layers) < FULL_DISK_ROOM)
        add_note(report, arena_printf(arena,
                                      "the disk that holds %s is full, so a file there may be cut "
                                      "short (see sbx-ctl diff before you apply)",
                                      layers->changes.name));
    if (step->unkept && !(report->result->limits_hit & SBX_LIMIT_DISK))
        add_note(report, arena_printf(arena,
                                      "there was no room to keep a copy of %llu file%s of this "
                                      "step, so no undo can bring that back once it is changed",
                                      (unsigned long long)step->unkept, plural(step->unkept)));
    if (*step->linked_file)
        add_note(report,
                 arena_printf(arena,
                              "%s has other hard links, which in a cow workspace do not get "
                              "its changes (if they must, change each of them)",
                              quote_word(arena, step->linked_file)));
}

static void record_step(struct shared_overlay *overlay, const struct step_report *report)
{
    struct mounted_run *run = &overlay->run;
    cleanup_error sbx_error *error = NULL;
    struct recorded_step step = {0};
    uint64_t before = run->layers.ledger.totals.layer_bytes;
    int result;
    if (overlay->users) {
        result = mounted_run_lock(run, &error);
        if (result == 0)
            result = step_record(&run->layers, label_of(report), &step, &error);
        changes_unlock_edits(&run->layers.changes);
    } else {
        result = mounted_run_end(run, label_of(report), &step, &error);
    }
    if (result < 0)
        result_fail(report->arena, report->result, error_message(error));
    else
        tell_step(&run->layers, before, &step, report);
}

void overlay_end_command(struct shared_overlay *overlay, struct overlay_user *user,
                         const struct step_report *report)
{
    pthread_mutex_lock(&overlay->lock);
    if (user->commands > 0)
        user->commands--;
    user->has_leftovers = !(report->result->findings.flags & FOUND_NO_PROCESSES);
    /* A session may have been closed under its command, and then its end has made the step. */
    if (!user->has_left)
        record_step(overlay, report);
    pthread_mutex_unlock(&overlay->lock);
}

/* The user does not know of a folder that sbx named itself, so it is either removed or named. */
static void announce_own_folder(const struct changes *changes, const struct step_report *report)
{
    if (!changes_layer_is_empty(changes, LAYER_WORKSPACE))
        add_note(report, arena_printf(report->arena,
                                      "the changes are kept in %s (see sbx-ctl diff, apply and "
                                      "discard)",
                                      changes->name));
    else if (report->result->step && !changes_layer_is_empty(changes, LAYER_ROOT))
        add_note(report, "the changes to the root last only until sbx ends (--changes keeps them)");
}

static void remove_own_folder(const struct changes *changes, const struct resolved_policy *resolved)
{
    bool is_own = changes->lock >= 0 && !resolved->settings.changes;
    if (is_own && changes_layer_is_empty(changes, LAYER_WORKSPACE))
        (void)remove_tree(AT_FDCWD, resolved->changes);
}

static void remove_user(struct shared_overlay *overlay, struct overlay_user *user)
{
    struct overlay_user **link = &overlay->users;
    while (*link != user)
        link = &(*link)->next;
    *link = user->next;
    user->has_left = true;
}

static bool all_users_are_idle(const struct shared_overlay *overlay)
{
    for (const struct overlay_user *user = overlay->users; user; user = user->next)
        if (!user->is_idle)
            return false;
    return true;
}

void overlay_leave(struct shared_overlay *overlay, struct overlay_user *user,
                   const struct resolved_policy *resolved, const struct step_report *report)
{
    pthread_mutex_lock(&overlay->lock);
    if (!user->has_left) {
        remove_user(overlay, user);
        /* An idle user has written nothing, and must not make a step of a command's first half. */
        if (!user->is_idle || !overlay->users)
            record_step(overlay, report);
        if (all_users_are_idle(overlay) && !resolved->settings.changes)
            announce_own_folder(&overlay->run.layers.changes, report);
        /* A program may exit on the report, without freeing its pool. */
        if (user->is_only)
            remove_own_folder(&overlay->run.layers.changes, resolved);
    }
    pthread_mutex_unlock(&overlay->lock);
}

static int lock_for_undo(struct shared_overlay *overlay, const char *folder, sbx_error **err)
{
    struct layers *layers = &overlay->run.layers;
    if (overlay->users) {
        if (mounted_run_lock(&overlay->run, err) < 0)
            return -1;
        return step_record(layers, STEP_IN_BACKGROUND, NULL, err);
    }
    if (!file_exists(AT_FDCWD, folder))
        return fail(err, ENOENT, "there is no step to undo: no command has changed anything");
    changes_close(&layers->changes);
    return layers_open(layers, folder, "undo", err);
}

char *overlay_undo(struct shared_overlay *overlay, const struct resolved_policy *resolved,
                   unsigned step, sbx_error **err)
{
    struct layers *layers = &overlay->run.layers;
    char *text = NULL;
    pthread_mutex_lock(&overlay->lock);
    if (lock_for_undo(overlay, resolved->changes, err) == 0)
        text = undo_step(layers, step, err);
    /* That may have been another run's mount, which must not be kept alive. */
    if (!overlay->users)
        layers_leave_mount(layers);
    changes_unlock_edits(&layers->changes);
    pthread_mutex_unlock(&overlay->lock);
    return text;
}

void overlay_close(struct shared_overlay *overlay, const struct resolved_policy *resolved)
{
    remove_own_folder(&overlay->run.layers.changes, resolved);
    layers_close(&overlay->run.layers);
    arena_free(&overlay->arena);
}
