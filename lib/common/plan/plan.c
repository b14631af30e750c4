/* Questions about a plan, and its form on the way to the keeper. */
#include "common/plan/plan.h"

#include "common/base/path.h"

void identity_codec(struct codec *codec, struct identity *identity)
{
    codec_value(codec, identity->uid);
    codec_value(codec, identity->host_uid);
    codec_value(codec, identity->gid);
    codec_value(codec, identity->host_gid);
    codec_value(codec, identity->remapped);
    codec_text(codec, &identity->program);
}

void mount_codec(struct codec *codec, void *structure)
{
    struct mount *mount = structure;
    codec_value(codec, mount->kind);
    codec_value(codec, mount->flags);
    codec_value(codec, mount->mode);
    codec_value(codec, mount->size);
    codec_value(codec, mount->inodes);
    codec_text(codec, &mount->source);
    codec_text(codec, &mount->target);
    size_t size = mount->size;
    if (mount->kind == MOUNT_FILE && size)
        codec_bytes(codec, &mount->text, &size);
    else
        codec_text(codec, &mount->text);
    codec_value(codec, mount->origin);
}

static void monitor_codec(struct codec *codec, struct monitor *monitor)
{
    codec_strings(codec, &monitor->argv);
    codec_bytes(codec, &monitor->guest_plan, &monitor->guest_plan_size);
    codec_strings(codec, &monitor->mirrored);
    codec_strings(codec, &monitor->details);
}

void plan_codec(struct codec *codec, void *structure)
{
    struct plan *plan = structure;
    codec_value(codec, plan->tier);
    codec_value(codec, plan->use);
    codec_value(codec, plan->guards);
    codec_value(codec, plan->kernel);
    codec_value(codec, plan->init);
    codec_value(codec, plan->keeper);
    codec_value(codec, plan->sweep);
    codec_value(codec, plan->stop_on_violation);
    identity_codec(codec, &plan->identity);
    codec_value(codec, plan->limits);
    codec_value(codec, plan->placement.enforcement);
    codec_value(codec, plan->placement.lacks_cpu);
    for (size_t i = 0; i < CG_COUNT; i++)
        codec_text(codec, &plan->placement.parents[i]);
    codec_vec(codec, plan->ulimits, NULL);
    codec_value(codec, plan->visible_cpus);

    codec_text(codec, &plan->root_layer);
    codec_vec(codec, plan->mounts, mount_codec);
    codec_strings(codec, &plan->hidden);
    codec_strings(codec, &plan->protection.own_files);
    codec_strings(codec, &plan->protection.planted);
    codec_strings(codec, &plan->protection.lifted);
    codec_strings(codec, &plan->protection.git_settings);
    codec_strings(codec, &plan->protection.stores);
    codec_text(codec, &plan->protection.home);
    codec_value(codec, plan->protection.has_stand_ins);
    codec_value(codec, plan->protection.watches_overlay);
    codec_value(codec, plan->nesting);
    codec_text(codec, &plan->home);
    codec_text(codec, &plan->workspace);
    codec_text(codec, &plan->scratch);

    codec_vec(codec, plan->filter, NULL);
    codec_value(codec, plan->own_filter);
    codec_value(codec, plan->landlock_abi);

    codec_text(codec, &plan->hostname);
    codec_value(codec, plan->host_network);
    host_rules_codec(codec, &plan->allowed);
    codec_value(codec, plan->takes_hosts);
    codec_value(codec, plan->takes_limits);
    codec_value(codec, plan->ask_timeout);
    codec_value(codec, plan->reads_requests);
    codec_vec(codec, plan->published, NULL);
    monitor_codec(codec, &plan->monitor);
}

/* The CPUs that commands see are fixed at the start, as is the fallback's limit on processes. */
struct limits limits_raised(struct limits now, struct limits wanted, enum enforcement enforcement)
{
    if (now.memory)
        now.memory = larger(now.memory, wanted.memory);
    if (now.pids && enforcement != ENFORCE_FALLBACK)
        now.pids = larger(now.pids, wanted.pids);
    return now;
}

void plan_add_mount(struct arena *arena, struct plan *plan, struct mount mount)
{
    each (earlier, plan->mounts)
        if (equal(earlier->target, mount.target)) {
            *earlier = mount;
            return;
        }
    *vec_push(arena, &plan->mounts) = mount;
}

static int compare_targets(const void *a, const void *b)
{
    return strcmp(((const struct mount *)a)->target, ((const struct mount *)b)->target);
}

/* A path sorts after every folder that it lies in. */
void plan_sort_mounts(struct plan *plan)
{
    if (plan->mounts.count)
        qsort(plan->mounts.items, plan->mounts.count, sizeof *plan->mounts.items, compare_targets);
}

const char *origin_option(enum mount_origin origin)
{
    static const char *const options[] = {
        [ORIGIN_WORKSPACE] = "--workspace", [ORIGIN_VOLUME] = "--volume",
        [ORIGIN_HOME] = "--home",           [ORIGIN_TMPFS] = "--tmpfs",
        [ORIGIN_TOOLCHAIN] = "--toolchain", [ORIGIN_DEVICE] = "--device"};
    return options[origin];
}

unsigned mount_mode(const struct mount *mount)
{
    if (mount->mode)
        return mount->mode;
    return 0700;
}

unsigned mount_source_flags(const struct mount *mount)
{
    if (mount->kind == MOUNT_CACHE)
        return 0;
    return mount->flags;
}

const char *mount_shows(const struct mount *mount)
{
    if (mount->flags & MOUNT_OVERLAID)
        return mount->text;
    return mount->source;
}

bool mount_in_memory(const struct mount *mount)
{
    if (mount->kind == MOUNT_CACHE)
        return !(mount->flags & MOUNT_LASTING);
    return mount->kind == MOUNT_TMPFS;
}

bool mount_writes_through(const struct mount *mount)
{
    if (mount->kind != MOUNT_BIND)
        return false;
    return (mount->flags & MOUNT_WRITABLE) && !(mount->flags & MOUNT_OVERLAID);
}

bool plan_writes_host(const struct plan *plan)
{
    each (mount, plan->mounts)
        if (mount->kind == MOUNT_BIND && (mount->flags & MOUNT_WRITABLE))
            return true;
    return plan->root_layer != NULL;
}

const char *plan_path_outside(struct arena *arena, const struct plan *plan, const char *path)
{
    const struct mount *mount = plan_mount_at(plan, path);
    if (!mount)
        return path;
    const char *rest = path_within(path, mount->target);
    if (equal(mount->target, plan->home) && plan->protection.home)
        return arena_printf(arena, "%s%s", plan->protection.home, rest);
    if (mount_shows(mount) && (mount->flags & MOUNT_CALLERS))
        return arena_printf(arena, "%s%s", mount_shows(mount), rest);
    return path;
}

bool plan_has_mount_with(const struct plan *plan, unsigned flags)
{
    each (mount, plan->mounts)
        if ((mount->flags & flags) == flags)
            return true;
    return false;
}

bool plan_has_mount_within(const struct plan *plan, const char *folder)
{
    each (mount, plan->mounts)
        if (path_within(mount->target, folder))
            return true;
    return false;
}

const struct mount *plan_mount_at(const struct plan *plan, const char *path)
{
    const struct mount *deepest = NULL;
    each (mount, plan->mounts) {
        if (!path_within(path, mount->target))
            continue;
        if (!deepest || strlen(mount->target) >= strlen(deepest->target))
            deepest = mount;
    }
    return deepest;
}

void plan_aliases(struct arena *arena, const struct plan *plan, const char *path, unsigned flags,
                  strings *aliases)
{
    each (mount, plan->mounts) {
        const char *source = mount_shows(mount);
        if (!source || (mount->flags & flags) != flags)
            continue;
        const char *rest = path_within(path, source);
        if (rest)
            strings_add_once(arena, aliases, path_join(arena, mount->target, rest));
    }
}
