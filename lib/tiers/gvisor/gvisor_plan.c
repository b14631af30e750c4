/* A plan as an OCI bundle for gVisor. Its root is the monitor's own, where the guards lie already.
 */
#include "caller/plan/steps.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/path.h"
#include "tiers/guest/monitor_plan.h"

#include <inttypes.h>

#define STATE MONITOR_FOLDER "/state"

static void put_words(json_object *object, const char *key, const char *const *words)
{
    json_object *list = json_put(object, key, json_object_new_array());
    for (; *words; words++)
        json_put(list, NULL, json_new_text(*words));
}

static void put_mount(json_object *mounts, const char *type, const char *target,
                      const char *const *flags)
{
    json_object *entry = json_put(mounts, NULL, json_object_new_object());
    json_put(entry, "destination", json_new_text(target));
    json_put(entry, "type", json_new_text(type));
    json_put(entry, "source", json_new_text(equal(type, "bind") ? target : type));
    put_words(entry, "options", flags);
}

static void put_mounts(struct arena *arena, json_object *mounts, const struct plan *inner)
{
    put_mount(mounts, "bind", MONITOR_FOLDER "/payload", WORDS("bind", "ro"));
    each (mount, inner->mounts) {
        const struct mount *around = plan_mount_at(inner, path_parent(arena, mount->target));
        const char *access = mount->flags & MOUNT_WRITABLE ? "rw" : "ro";
        /* As mounts of their own, the caller's files are not cached, so the host's edits show. */
        bool own_mount = ((mount->flags & MOUNT_CALLERS) && !(mount->flags & MOUNT_SYSTEM)) ||
                         (mount->kind == MOUNT_FILE && around && around->kind == MOUNT_TMPFS);
        if (mount->kind == MOUNT_TMPFS)
            put_mount(
                mounts, "tmpfs", mount->target,
                WORDS(access, mount->flags & MOUNT_NOEXEC ? "noexec" : "exec",
                      arena_printf(arena, "mode=%o", mount->mode ? mount->mode : 0700),
                      mount->size ? arena_printf(arena, "size=%" PRIu64, mount->size) : NULL));
        else if (own_mount)
            put_mount(mounts, "bind", mount->target, WORDS("rbind", "rslave", access));
    }
}

static const char *bundle(struct arena *arena, const struct plan *inner)
{
    cleanup_json json_object *config = json_object_new_object();
    json_put(config, "ociVersion", json_new_text("1.0.2"));
    json_put(config, "hostname", json_new_text(inner->hostname));
    json_object *root = json_put(config, "root", json_object_new_object());
    json_put(root, "path", json_new_text("/"));
    json_put(root, "readonly", json_object_new_boolean(true));

    /* The guest server's rights, in gVisor's own terms. Commands get none of them. */
    json_object *process = json_put(config, "process", json_object_new_object());
    json_object *capabilities = json_put(process, "capabilities", json_object_new_object());
    for (const char *const *set = WORDS("bounding", "effective", "permitted"); *set; set++)
        put_words(capabilities, *set,
                  WORDS("CAP_SETUID", "CAP_SETGID", "CAP_SETFCAP", "CAP_KILL", "CAP_DAC_OVERRIDE",
                        "CAP_FOWNER", "CAP_SYS_PTRACE", "CAP_SYS_RESOURCE"));
    put_words(process, "args", WORDS(MONITOR_FOLDER "/payload", "stdio"));
    json_put(process, "cwd", json_new_text("/"));
    json_put(process, "noNewPrivileges", json_object_new_boolean(true));
    json_put(process, "user", json_tokener_parse("{\"uid\": 0, \"gid\": 0}"));
    put_mounts(arena, json_put(config, "mounts", json_object_new_array()), inner);
    json_put(config, "linux",
             json_tokener_parse(
                 "{\"rootfsPropagation\": \"rslave\", \"namespaces\": [{\"type\": \"network\"}]}"));
    cleanup_free char *text = json_print(config, false);
    arena->failed |= !text;
    return arena_copy(arena, text);
}

void plan_runsc(struct planner *outer, const struct plan *inner)
{
    struct arena *arena = outer->arena;
    struct plan *plan = outer->plan;
    const char *sidecars = gvisor_programs(arena, outer->resolved->monitor);
    /* runsc mounts, and makes namespaces: it is root of this one, with no filter or Landlock. */
    plan->identity.uid = plan->identity.gid = 0;
    plan->filter = (program){0};
    plan->landlock_abi = 0;
    add_mount(outer, (struct mount){.kind = MOUNT_FILE,
                                    .target = MONITOR_FOLDER "/config.json",
                                    .text = bundle(arena, inner)});
    add_mount(outer, (struct mount){.kind = MOUNT_TMPFS,
                                    .flags = MOUNT_IS_FOLDER | MOUNT_WRITABLE,
                                    .target = STATE,
                                    .size = 16 * MIB});
    if (is_folder(sidecars))
        monitor_show(outer, sidecars, "gvisor-bin");
    /* The syscall log is how a blocked connection is seen. */
    const char *const *argv =
        WORDS(monitor_show(outer, outer->resolved->monitor, "runsc"), "--root=" STATE, "--rootless",
              "--network=none", "--ignore-cgroups", "--overlay2=none", "--strace",
              "--strace-syscalls=connect,sendto", "--strace-log-size=1", "--debug-log=/dev/stderr",
              "--debug-command=boot", "run", "--bundle=" MONITOR_FOLDER, "sbx");
    for (; *argv; argv++)
        strings_add(arena, &plan->monitor.argv, *argv);
}
