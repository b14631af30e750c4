/* A plan: a policy resolved against this host. It only describes; making one changes nothing. */
#pragma once

#include "common/base/codec.h"
#include "common/bpf/program.h"
#include "common/host/placement.h"
#include "common/plan/settings.h"

/* The stub resolver's address inside, and the empty file that stands in for hidden ones. */
#define RESOLVER_ADDRESS "127.0.0.53"
#define EMPTY_FILE "/dev/.empty"
/* Where a monitor finds its files. A guest has a /dev of its own, so it sees none of them. */
#define MONITOR_FOLDER "/dev/.sbx"
/* The descriptors that a monitor starts with, besides its log. */
enum { MONITOR_LINK_FD = 0, MONITOR_SCRATCH_FD = 3, GUEST_VSOCK_PORT = 5000 };

enum mount_kind {
    MOUNT_BIND,  /* `source` of the host. */
    MOUNT_CACHE, /* The same, with writes that go to memory. */
    MOUNT_TMPFS,
    MOUNT_PROC,
    MOUNT_TERMINALS,
    MOUNT_FOLDER, /* An empty folder. */
    MOUNT_FILE,   /* A file that holds `text`. */
    MOUNT_LINK,   /* A link to `text`. */
    MOUNT_PAYLOAD /* A file that holds what a guest kernel starts first. */
};

enum mount_flag {
    MOUNT_WRITABLE = 1 << 0,
    MOUNT_NOEXEC = 1 << 1,
    MOUNT_DEVICE = 1 << 2,
    MOUNT_SOCKET = 1 << 3,
    MOUNT_IS_FOLDER = 1 << 4,
    MOUNT_CALLERS = 1 << 5,  /* The caller's own files: the command must appear to own them. */
    MOUNT_OVERLAID = 1 << 6, /* A cow workspace, whose owner is mapped already. */
    MOUNT_PROJECT = 1 << 7,  /* May hold files that the host runs on its own. */
    MOUNT_OURS = 1 << 8,     /* Mount points may be made in it. */
    MOUNT_OPTIONAL = 1 << 9, /* Only informs; left out if it cannot be had. */
    MOUNT_SYSTEM = 1 << 10   /* Part of the read-only root. It lies in no other mount. */
};

struct mount {
    enum mount_kind kind;
    unsigned flags, mode;
    uint64_t size, inodes;
    const char *source, *target, *text;
    const char *option; /* The flag to name if it fails. */
};

typedef VEC(struct mount) mount_list;

struct identity {
    uid_t uid, host_uid;
    gid_t gid, host_gid;
    bool remapped; /* The caller is root, and the command is somebody else on the host. */
};

/* What stays read-only within the writable mounts. All are paths of the host. */
struct protection {
    strings own_files; /* sbx's policy, logs and store. */
    strings planted;   /* Those of them that no command may create either. */
    strings lifted;    /* By --unprotect. */
};

/* What the keeper runs in place of commands, for the tiers that have a kernel of their own. */
struct monitor {
    strings argv;
    const char *guest_plan; /* Encoded; for the keeper in the guest. */
    size_t guest_plan_size;
    strings mirrored; /* A VM shares no files: these mounts are copied in, and back if writable. */
    const char *vm_folder, *vm_root;
    const char *jail, *jail_root, *jail_config; /* Firecracker's. */
};

/* An entry of a plan's `hidden` is a glob of paths inside, unless it starts with one of these. */
enum hidden_mark {
    /* Then a glob in a MOUNT_CACHE. Its files are removed, so that a tool can write them anew. */
    HIDDEN_IN_CACHE = '-',
    /* Then a folder that the next glob's "**" passes over, because the caller has searched it. */
    HIDDEN_SEARCHED = '!',
    /* Then a path that is not hidden as a backup, whatever its name: a mount lies at or in it. */
    HIDDEN_NO_BACKUP = '+'
};

enum sandbox_use { USE_AT_ONCE, USE_AS_SPARE, USE_AS_SESSION };

struct plan {
    enum tier_kind tier;
    bool shares_host;  /* The tier has no namespaces. */
    bool lasting;      /* A session: it outlives its commands. */
    bool sealed_early; /* Before a command comes, as in a spare: so guards are laid from outside. */
    bool shared_filter; /* Init loads the filter, once, and commands inherit it. */
    bool in_guest;      /* It is carried out under gVisor or in a VM. */
    bool old_mount_api; /* The kernel has only mount(2), as gVisor does. */
    bool sweep;         /* Also remove the groups of killed keepers. */
    bool stop_on_violation;
    struct identity identity;
    struct limits limits;
    struct placement placement;
    VEC(struct ulimit) ulimits;
    unsigned visible_cpus; /* How many CPUs runtimes see; 0 for all. */

    mount_list mounts; /* Each after those that it lies in. */
    strings hidden;    /* See enum hidden_mark. */
    struct protection protection;
    const char *scratch; /* A folder of the host to make and remove, if there are no mounts. */

    program filter;
    bool own_filter; /* The filter is the operator's, or there is none. */
    unsigned landlock_abi;

    const char *hostname;
    bool host_network;
    host_rules allowed;
    VEC(struct published_port) published;

    struct monitor monitor;

    /* The rest stays with the caller. */
    strings environment, degraded;
    const char *workdir, *home, *workspace;
};

void mount_codec(struct codec *codec, void *structure);
void plan_codec(struct codec *codec, void *structure);

static inline bool plan_has_guest(const struct plan *plan)
{
    return plan->monitor.argv.count > 0;
}

/* There the mounts were made outside, and orphans go to the guest server. */
static inline bool plan_in_gvisor(const struct plan *plan)
{
    return plan->in_guest && plan->tier == TIER_RUNSC;
}

/* Whether init makes the mounts. */
static inline bool plan_has_mounts(const struct plan *plan)
{
    return !plan->shares_host && !plan_in_gvisor(plan);
}

/* Adds a mount, in place of an earlier one with the same target. */
void plan_add_mount(struct arena *arena, struct plan *plan, struct mount mount);
/* Puts each mount after those that it lies in. */
void plan_sort_mounts(struct plan *plan);
/* root.c: adds the read-only root around the other mounts. With NULL, the host's allow-list. */
int plan_add_root(struct arena *arena, struct plan *plan, const char *root, sbx_error **err);

/* The host's path that a mount shows, or NULL. For an overlay, that is the folder below it. */
const char *mount_shows(const struct mount *mount);
/* Whether it is made of a tmpfs of its own. */
bool mount_in_memory(const struct mount *mount);
/* The mount that a path inside belongs to, or NULL for the bare root. */
const struct mount *plan_mount_at(const struct plan *plan, const char *path);
/* Adds each path inside at which the host's `path` appears through a mount with all of `flags`. */
void plan_aliases(struct arena *arena, const struct plan *plan, const char *path, unsigned flags,
                  strings *aliases);
