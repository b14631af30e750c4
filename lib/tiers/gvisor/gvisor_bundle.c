/* Writes an OCI bundle's configuration. Its root is the monitor's, where the guards lie already. */
#include "tiers/gvisor/gvisor_bundle.h"

#include "common/base/json.h"
#include "common/base/path.h"

#include <inttypes.h>

static void put_words(json_object *object, const char *key, const char *const *words)
{
    json_object *list = json_put(object, key, json_object_new_array());
    for (; *words; words++)
        json_put(list, NULL, json_new_text(*words));
}

static void put_mount(json_object *mounts, const char *type, const char *source, const char *target,
                      const char *const *options)
{
    json_object *entry = json_put(mounts, NULL, json_object_new_object());
    json_put(entry, "destination", json_new_text(target));
    json_put(entry, "type", json_new_text(type));
    json_put(entry, "source", json_new_text(source));
    put_words(entry, "options", options);
}

static const char *access_option(const struct mount *mount)
{
    return mount->flags & MOUNT_WRITABLE ? "rw" : "ro";
}

static void put_tmpfs(struct arena *arena, json_object *mounts, const struct mount *mount)
{
    const char *execution = mount->flags & MOUNT_NOEXEC ? "noexec" : "exec";
    const char *mode = arena_printf(arena, "mode=%o", mount_mode(mount));
    const char *size = NULL;
    if (mount->size)
        size = arena_printf(arena, "size=%" PRIu64, mount->size);
    put_mount(mounts, "tmpfs", "tmpfs", mount->target,
              WORDS(access_option(mount), execution, mode, size));
}

static bool needs_own_bind(struct arena *arena, const struct plan *plan, const struct mount *mount)
{
    /* gVisor caches the root but not other mounts, where the host's edits therefore show. */
    if ((mount->flags & MOUNT_CALLERS) && !(mount->flags & MOUNT_SYSTEM))
        return true;
    if (mount->flags & MOUNT_LASTING)
        return true;
    if (mount->kind != MOUNT_FILE)
        return false;
    /* gVisor makes each tmpfs anew, and empty. */
    const struct mount *around = plan_mount_at(plan, path_parent(arena, mount->target));
    return around && around->kind == MOUNT_TMPFS;
}

static void put_mounts(struct arena *arena, json_object *config, const struct plan *plan)
{
    static const char payload[] = MONITOR_FOLDER "/payload";
    json_object *mounts = json_put(config, "mounts", json_object_new_array());
    put_mount(mounts, "bind", payload, payload, WORDS("bind", "ro"));
    each (mount, plan->mounts) {
        if (mount->kind == MOUNT_TMPFS)
            put_tmpfs(arena, mounts, mount);
        else if (needs_own_bind(arena, plan, mount))
            put_mount(mounts, "bind", mount->target, mount->target,
                      WORDS("rbind", "rslave", access_option(mount)));
    }
}

/* The capabilities are the guest server's, and hold only within gVisor. Commands get none. */
static void put_process(json_object *config)
{
    static const char *const sets[] = {"bounding", "effective", "permitted"};
    json_object *process = json_put(config, "process", json_object_new_object());
    json_object *capabilities = json_put(process, "capabilities", json_object_new_object());
    for (size_t i = 0; i < COUNT(sets); i++)
        put_words(capabilities, sets[i],
                  WORDS("CAP_SETUID", "CAP_SETGID", "CAP_SETFCAP", "CAP_KILL", "CAP_DAC_OVERRIDE",
                        "CAP_FOWNER", "CAP_SYS_PTRACE", "CAP_SYS_RESOURCE", "CAP_NET_ADMIN",
                        "CAP_NET_BIND_SERVICE"));
    put_words(process, "args", WORDS(MONITOR_FOLDER "/payload", GVISOR_GUEST_ARGUMENT));
    json_put(process, "cwd", json_new_text("/"));
    json_put(process, "noNewPrivileges", json_object_new_boolean(true));
    json_put(process, "user", json_tokener_parse("{\"uid\": 0, \"gid\": 0}"));
}

const char *gvisor_bundle(struct arena *arena, const struct plan *plan)
{
    cleanup_json json_object *config = json_object_new_object();
    json_put(config, "ociVersion", json_new_text("1.0.2"));
    json_put(config, "hostname", json_new_text(plan->hostname));
    json_object *root = json_put(config, "root", json_object_new_object());
    json_put(root, "path", json_new_text("/"));
    json_put(root, "readonly", json_object_new_boolean(true));
    put_process(config);
    put_mounts(arena, config, plan);
    json_put(config, "linux",
             json_tokener_parse(
                 "{\"rootfsPropagation\": \"rslave\", \"namespaces\": [{\"type\": \"network\"}]}"));
    cleanup_free char *text = json_print(config, false);
    if (!text)
        arena->failed = true;
    return arena_copy(arena, text);
}
