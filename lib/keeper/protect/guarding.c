/* Chooses each protected file's guard, and has the helper mount it. */
#include "common/base/path.h"
#include "keeper/protect/protect_parts.h"
#include "keeper/sandbox_namespaces.h"

strings guarding_aliases(const struct plan *plan, struct arena *arena, const char *path)
{
    strings aliases = {0};
    each (mount, plan->mounts) {
        if (!mount_writes_through(mount) || !path_within(path, mount->source))
            continue;
        const char *alias = path_join(arena, mount->target, path_within(path, mount->source));
        if (plan_mount_at(plan, alias) == mount)
            *vec_push(arena, &aliases) = alias;
    }
    return aliases;
}

/* A stand-in would cover the operator's mount. */
static bool holds_mount(const struct plan *plan, const struct watched *file)
{
    cleanup_arena struct arena arena = {0};
    strings aliases = guarding_aliases(plan, &arena, file->path);
    each (alias, aliases)
        if (plan_has_mount_within(plan, *alias))
            return true;
    return false;
}

bool guarding_can_show(const struct protector *protector, const struct watched *file)
{
    if (!protector->plan->protection.has_stand_ins || file->is_opaque)
        return false;
    if (file->guard != GUARD_NONE)
        return file->guard == GUARD_STAND_IN;
    /* To git, even an empty "commondir" on the host means something. */
    if (file->kind == PROTECTED_REDIRECT || is_own_file(file->kind))
        return false;
    return !holds_mount(protector->plan, file);
}

static bool can_be_copied(const snapshot *content)
{
    if (!content->count)
        return false;
    mode_t mode = content->items[0].mode;
    return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode);
}

/* If there is no room for a stand-in, the order is for a read-only mount. */
static struct guard_order make_order(struct protector *protector, struct arena *arena,
                                     struct watched *file, const snapshot *content)
{
    stand_in_drop(protector, file);
    if (guarding_can_show(protector, file) && can_be_copied(content))
        (void)stand_in_create(protector, file, content);
    return (struct guard_order){.aliases = guarding_aliases(protector->plan, arena, file->path),
                                .device = file->device,
                                .inode = file->inode,
                                .stand_in = file->stand_in,
                                .has_pending = file->has_pending};
}

static void take_guard(struct protector *protector, struct watched *file, enum guard guard)
{
    file->guard = guard;
    file->witnesses.are_reliable = false;
    if (guard != GUARD_STAND_IN)
        stand_in_drop(protector, file);
    if (guard == GUARD_NONE)
        return;
    /* A process that runs already may have the host's file open, or stand in its folder. */
    file->is_exposed = protector->has_processes || file->held < 0;
    each (entry, file->trusted)
        if (entry->has_other_names && S_ISREG(entry->mode))
            file->is_exposed = true;
    if (guard == GUARD_READ_ONLY && file->has_pending && !file->has_told_unshown) {
        news_note(protector, "%s has pending changes, which this sandbox does not show",
                  news_path(protector, file->path));
        file->has_told_unshown = true;
    }
}

/* A plain copy of what has just been read need not be read back by the next look. */
static void take_first_guard(struct protector *protector, struct watched *file, enum guard guard,
                             bool has_fine_times)
{
    bool is_plain_copy = file->witnesses.are_reliable && !file->has_pending;
    take_guard(protector, file, guard);
    if (is_plain_copy && guard == GUARD_STAND_IN && !file->is_exposed)
        stand_in_witness(protector, file, has_fine_times);
}

int guarding_now(struct protector *protector, struct watched *file, const snapshot *content,
                 sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct guard_request request = {0};
    struct guard_answer answer = {0};
    if (protector->namespaces[NAMESPACE_MOUNT] < 0)
        return 0;
    *vec_push(&arena, &request.orders) = make_order(protector, &arena, file, content);
    if (guard_helper_run(protector, &request, &arena, &answer, err) < 0) {
        stand_in_drop(protector, file);
        return -1;
    }
    take_guard(protector, file, answer.guards.items[0]);
    if (file->guard == GUARD_READ_ONLY && file->has_pending)
        news_loss(protector, "%s is protected, and commands no longer see their change to it",
                  news_path(protector, file->path));
    return 0;
}

/* A rebase rewrites its own files, so those cannot be read-only. They stay exposed. */
static bool needs_guard(const struct protector *protector, const struct watched *file)
{
    if (file->guard != GUARD_NONE || !file->inode || file->is_suspect)
        return false;
    if (file->kind == PROTECTED_TODO || file->kind == PROTECTED_STRATEGY)
        return guarding_can_show(protector, file);
    return true;
}

static void take_masks(struct protector *protector, const strings *inside)
{
    struct arena *arena = &protector->masks_arena;
    arena_free(arena);
    protector->masks = (strings){0};
    protector->masked_sources = (strings){0};
    each (path, *inside) {
        const struct mount *mount = plan_mount_at(protector->plan, *path);
        if (!mount || !mount->source)
            continue;
        const char *source = path_join(arena, mount->source, path_within(*path, mount->target));
        *vec_push(arena, &protector->masked_sources) = source;
        if (mount_writes_through(mount) || (mount->flags & MOUNT_OVERLAID))
            *vec_push(arena, &protector->masks) = source;
    }
}

void protector_forget_mask_search(struct protector *protector)
{
    struct mask_search *search = &protector->mask_search;
    lookup_record_free(&search->lookups);
    fd_close(&search->root);
}

static void keep_mask_search(struct protector *protector, const strings *hidden,
                             const struct guard_answer *answer, struct arena *answers_arena)
{
    struct mask_search *search = &protector->mask_search;
    *search = (struct mask_search){.lookups = answer->lookups, .root = answer->root};
    each (pattern, *hidden)
        strings_add(answers_arena, &search->hidden, *pattern);
    search->lookups.has_other_ids = true;
    search->lookups.arena = *answers_arena;
    *answers_arena = (struct arena){0};
    if (search->root < 0 || search->lookups.arena.failed)
        protector_forget_mask_search(protector);
}

/* Toolchains have hundreds of globs for secrets, and searching takes longer than a short command.
 */
static bool masks_are_current(const struct protector *protector, const strings *hidden)
{
    const struct mask_search *search = &protector->mask_search;
    /* A process could swap a link in, and so have the keeper look at the host's files. */
    if (search->root < 0 || protector->has_processes)
        return false;
    return strings_equal(&search->hidden, hidden) &&
           lookup_record_holds(&search->lookups, search->root);
}

int guarding_before_command(struct protector *protector, const strings *hidden, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    VEC(struct watched *) files = {0};
    struct guard_request request = {.hidden = hidden};
    struct guard_answer answer = {0};
    if (!hidden || protector->plan->guards == GUARDS_NONE)
        return 0;
    each_watched (file, protector) {
        if (!needs_guard(protector, file))
            continue;
        *vec_push(&arena, &files) = file;
        *vec_push(&arena, &request.orders) = make_order(protector, &arena, file, &file->shown);
    }
    if (!files.count && (!hidden->count || masks_are_current(protector, hidden)))
        return 0;
    protector_forget_mask_search(protector);
    /* A stand-in changes what the search would see, and a sandbox for one command searches once. */
    bool will_search_again =
        protector->plan->keeper.outlives_commands || protector->standby.awaits_first_command;
    request.wants_lookups = will_search_again && !files.count && !protector->has_processes;
    if (guard_helper_run(protector, &request, &arena, &answer, err) < 0)
        return -1;
    bool has_fine_times = files.count && stand_ins_have_fine_times(protector);
    for (size_t i = 0; i < files.count; i++)
        take_first_guard(protector, files.items[i], answer.guards.items[i], has_fine_times);
    take_masks(protector, &answer.masks);
    moved_masks_hold(protector);
    keep_mask_search(protector, hidden, &answer, &arena);
    return 0;
}

int protector_repeat_guards(const struct protector *protector, const strings *read_only,
                            const strings *hidden, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct guard_request request = {.read_only = *read_only, .hidden = hidden};
    struct guard_answer answer = {0};
    if (protector->plan->guards == GUARDS_NONE || (!read_only->count && !hidden->count))
        return 0;
    sticky_error_reset();
    return guard_helper_run(protector, &request, &arena, &answer, err);
}
