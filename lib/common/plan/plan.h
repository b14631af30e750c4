/* A plan: a policy resolved against this host. It only describes; making one changes nothing. */
#pragma once

#include "common/base/codec.h"
#include "common/bpf/program.h"
#include "common/host/placement.h"
#include "common/network/host_rules.h"

/* The stub resolver's address inside, and the empty file that stands in for hidden ones. */
#define RESOLVER_ADDRESS "127.0.0.53"
#define EMPTY_FILE "/dev/.empty"
/* The workspace is shown here as well as at its own path. */
#define WORKSPACE_ALIAS "/workspace"
/* Holds the copies that are mounted over protected files. Init hides it. */
#define STAND_INS_FOLDER "/dev/.stand-ins"
#define WHOLE_PROC_FOLDER "/dev/.nesting"
/* Where /etc is a copy that sandboxes share, it has links to each one's own files in here. */
#define GENERATED_FOLDER "/.etc"
/* Where a monitor finds its files. A guest has a /dev of its own, so it sees none of them. */
#define MONITOR_FOLDER "/dev/.sbx"
/* The descriptors that a monitor starts with, besides its log. */
enum { MONITOR_LINK_FD = 0, MONITOR_SCRATCH_FD = 3 };

#define ONE_CPU UINT64_C(1000000)

/* Zero lifts a limit. */
struct limits {
    uint64_t memory, pids;
    uint64_t cpus; /* In millionths. */
};

static inline bool has_any_limit(const struct limits *limits)
{
    return limits->memory || limits->pids || limits->cpus;
}

/* The CPU limit, rounded up. */
static inline uint64_t whole_cpus(const struct limits *limits)
{
    return (limits->cpus + ONE_CPU - 1) / ONE_CPU;
}

struct ulimit {
    int resource;
    uint64_t soft, hard;
};

struct published_port {
    struct endpoint host;
    uint16_t port;
};

enum mount_kind {
    MOUNT_BIND,  /* `source` of the host. */
    MOUNT_CACHE, /* The same, with writes that go to memory. */
    MOUNT_TMPFS,
    MOUNT_PROC,
    MOUNT_TERMINALS,
    MOUNT_FOLDER, /* An empty folder. */
    MOUNT_FILE,   /* A file that holds `text`, which is `size` bytes of any kind if that is set. */
    MOUNT_LINK,   /* A link to `text`. */
    MOUNT_PAYLOAD /* A file that holds what a guest kernel starts first. */
};

enum mount_flag {
    MOUNT_WRITABLE = 1 << 0,
    MOUNT_NOEXEC = 1 << 1,
    MOUNT_DEVICE = 1 << 2,
    MOUNT_SOCKET = 1 << 3,
    MOUNT_IS_FOLDER = 1 << 4,
    MOUNT_CALLERS = 1 << 5,       /* The caller's own files: the command must appear to own them. */
    MOUNT_OVERLAID = 1 << 6,      /* A cow workspace, whose owner is mapped already. */
    MOUNT_PROJECT = 1 << 7,       /* May hold files that the host runs on its own. */
    MOUNT_OURS = 1 << 8,          /* Mount points may be made in it. */
    MOUNT_OPTIONAL = 1 << 9,      /* Only informs; left out if it cannot be had. */
    MOUNT_SYSTEM = 1 << 10,       /* Part of the read-only root. It lies in no other mount. */
    MOUNT_LASTING = 1 << 11,      /* A cache that a pool shares. It may have no `source`. */
    MOUNT_STRICT_ATIME = 1 << 12, /* A tmpfs on which each read changes a file's access time. */
    MOUNT_FOR_WORKTREE = 1 << 13  /* An outside worktree's placeholder, or the ".git" in it. */
};

/* Which option asked for a mount. ORIGIN_SBX is one that every sandbox of its kind has. */
enum mount_origin {
    ORIGIN_SBX,
    ORIGIN_WORKSPACE,
    ORIGIN_VOLUME,
    ORIGIN_HOME,
    ORIGIN_TMPFS,
    ORIGIN_TOOLCHAIN,
    ORIGIN_DEVICE,
    /* Files that the keeper fills, from the relay: keeper/network/trust.h. */
    ORIGIN_TRUST_PEM,
    ORIGIN_TRUST_JAVA
};

struct mount {
    enum mount_kind kind;
    unsigned flags, mode;
    uint64_t size, inodes;
    const char *source, *target, *text;
    enum mount_origin origin;
};

typedef VEC(struct mount) mount_list;

struct identity {
    uid_t uid, host_uid;
    gid_t gid, host_gid;
    bool remapped;       /* The caller is root, and the command is somebody else on the host. */
    const char *program; /* The caller's executable, by which AppArmor knows it, or NULL. */
};

/* What the keeper needs to protect files in the writable mounts. All paths are the host's. */
struct protection {
    strings own_files;    /* sbx's policy, logs and store, and the user's git settings. */
    strings planted;      /* Those of them that no command may create either. */
    strings lifted;       /* By --unprotect. */
    strings git_settings; /* The files from which the user's git takes settings for any project. */
    strings stores;       /* Where pending changes may be kept: common/protect/pending_store.h. */
    const char *home;
    bool has_stand_ins;   /* Otherwise protected files are read-only, if the tier can mount. */
    bool watches_overlay; /* A cow workspace may have hidden files that git tracks. */
};

/* For commands that make namespaces of their own. */
struct nesting {
    bool is_allowed;
    bool has_cgroups; /* They may make cgroup namespaces, and so mount their own cgroup. */
};

/* What the keeper runs in place of commands, for the tiers that have a kernel of their own. */
struct monitor {
    strings argv;
    const char *guest_plan; /* Encoded; for the keeper in the guest. */
    size_t guest_plan_size;
    strings mirrored; /* A VM shares no files: these mounts are copied in, and back if writable. */
    strings details;  /* What else the tier tells its own code in the keeper. */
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

enum sandbox_use {
    USE_AT_ONCE,
    USE_AS_SPARE,
    USE_AS_SESSION,
    USE_AS_NAMED_RUN /* A session that its caller ends with its first command. */
};

/* Who mounts the guards over protected and hidden files for the first command. */
enum guard_layer {
    GUARDS_NONE,     /* Init makes no mounts. */
    GUARDS_BY_INIT,  /* It keeps its privileges until that command comes. */
    GUARDS_BY_KEEPER /* For later commands it is always the keeper. */
};

/* How the kernel under a sandbox differs from Linux 5.15 and later, for which all are zero. */
struct kernel_quirks {
    bool old_mount_api;          /* It has only mount(2). */
    bool lacks_subreapers;       /* Orphans go to process 1, which is not init. */
    bool lacks_listener;         /* A filter cannot notify the keeper. */
    bool counts_mappings;        /* A process seems to use all the memory that it maps. */
    unsigned processes_withheld; /* RLIMIT_NPROC allows this many fewer than it says. */
};

/* What init does besides starting commands. The planner chooses by the tier and the use. */
struct init_duties {
    bool seals_early;             /* It gives up its privileges before the first command comes. */
    bool filters_early;           /* It does all of that but Landlock before the command. */
    bool shares_filter;           /* It loads the filter, once, and commands inherit it. */
    bool hands_over_namespaces;   /* To the keeper, whose helpers enter them. */
    bool marks_commands;          /* So that their processes can be told apart: init/scope.h. */
    bool avoids_oom_kill;         /* It has the kernel take any command before it. */
    bool counts_own_cpu;          /* In the totals that it reports, as the keeper's samples do. */
    bool spreads_over_cpus;       /* The CPU that it starts on says nothing of later commands. */
    bool refuses_leased_programs; /* Waiting for a lease would hold up the other commands. */
};

/* The same for the keeper. */
struct keeper_duties {
    bool serves_network;       /* The sandbox has a network of its own, behind the relay. */
    bool protects_files;       /* It searches the mounts for files that the host runs. */
    bool guards_early;         /* Before the command comes: keeper/protect/standby.c. */
    bool learns;               /* It notes the paths that commands look for in vain. */
    bool freezes_folders;      /* When their files fill the memory: keeper/memory_folders.h. */
    bool announces_ready;      /* Its caller waits for MSG_READY. */
    bool starts_unthrottled;   /* The CPU limit is for commands, and not for a boot. */
    bool counts_users_threads; /* With no user namespace, RLIMIT_NPROC counts all of them. */
    bool outlives_commands;    /* The end of a command is not the end of the sandbox. */
    bool survives_oom;         /* When memory runs out, one process is killed, not the sandbox. */
    bool keeps_rights;         /* In a guest, which the host does not trust anyway. */
    bool keeps_leftovers;      /* What a command leaves running lives on: keeper/leftovers.c. */
    bool retries_copy_back;    /* A VM lives on, and sends again what the host could not take. */
    bool tells_connects;       /* In a guest: to its caller, since the host's relay judges them. */
    bool cancels_on_refusal;   /* The relay's refusal ends a VM, once its changes are back. */
};

struct plan {
    unsigned tier; /* Its row in the table of tiers. */
    enum sandbox_use use;
    enum guard_layer guards;
    struct kernel_quirks kernel;
    struct init_duties init;
    struct keeper_duties keeper;
    bool sweep; /* Also remove the groups of killed keepers. */
    bool stop_on_violation;
    struct nesting nesting;
    struct identity identity;
    struct limits limits;
    struct placement placement;
    VEC(struct ulimit) ulimits;
    unsigned visible_cpus; /* How many CPUs runtimes see; 0 for all. */

    const char *root_layer; /* The overlay that is the root, if that is writable; or NULL. */
    mount_list mounts;      /* Each after those that it lies in. */
    strings hidden;         /* See enum hidden_mark. */
    struct protection protection;
    const char *home, *workspace;
    const char *scratch; /* A folder of the host to make and remove, if there are no mounts. */

    program filter;
    bool own_filter; /* The filter is the operator's, or there is none. */
    unsigned landlock_abi;

    const char *hostname;
    bool host_network;
    host_rules allowed;
    bool takes_hosts;     /* More may be allowed while it runs. */
    bool takes_limits;    /* Some may be raised then: see limits_raised. */
    uint64_t ask_timeout; /* How long a connect waits for the person, or 0 without --ask. */
    bool reads_requests;  /* The relay ends TLS for some of those hosts. */
    VEC(struct published_port) published;

    struct monitor monitor;

    /* The rest stays with the caller. */
    strings environment, degraded;
    const char *workdir;
};

void identity_codec(struct codec *codec, struct identity *identity);
void mount_codec(struct codec *codec, void *structure);
void plan_codec(struct codec *codec, void *structure);

/* A session outlives its commands. */
static inline bool plan_is_session(const struct plan *plan)
{
    return plan->use == USE_AS_SESSION || plan->use == USE_AS_NAMED_RUN;
}

/* Whether a connect is the relay's to judge. */
static inline bool plan_has_hosts(const struct plan *plan)
{
    return plan->allowed.count || plan->ask_timeout;
}

/* The same, now or later. */
static inline bool plan_may_get_hosts(const struct plan *plan)
{
    return plan->allowed.count || plan->takes_hosts;
}

/* Whether the relay may get a stream in either direction. */
static inline bool plan_has_outside_traffic(const struct plan *plan)
{
    return plan_may_get_hosts(plan) || plan->published.count;
}

/* The limits that a running sandbox, which has `now`, would have if it were given `wanted`. */
struct limits limits_raised(struct limits now, struct limits wanted, enum enforcement enforcement);
/* Adds a mount, in place of an earlier one with the same target. */
void plan_add_mount(struct arena *arena, struct plan *plan, struct mount mount);
/* Puts each mount after those that it lies in. */
void plan_sort_mounts(struct plan *plan);
/* root_mounts.c: reads a file of a root, following its links within it. */
int root_read(const char *root, const char *path, struct buf *out);
/* Adds all of another root around the other mounts, read-only. */
int plan_add_root(struct arena *arena, struct plan *plan, const char *root, sbx_error **err);
/* The same for the host's allow-list. `etc` is the copy to show as /etc, or NULL. */
void plan_add_hosts_root(struct arena *arena, struct plan *plan, const char *etc);
/* The paths of that list, with or without those in /etc. */
strings root_listed_paths(struct arena *arena, bool with_etc);
/* Whether a real path lies in one of the host's folders of software. */
bool root_shows_whole(const char *path);
/* The files of /etc that are written for each sandbox. */
extern const char *const generated_in_etc[];

/* The flag to name in a message, or NULL for ORIGIN_SBX. */
const char *origin_option(enum mount_origin origin);
/* The mode of a tmpfs's top folder. */
unsigned mount_mode(const struct mount *mount);
/* The flags to mount its source with. The writes to a cache must not reach it. */
unsigned mount_source_flags(const struct mount *mount);
/* The host's path that a mount shows, or NULL. For an overlay, that is the folder below it. */
const char *mount_shows(const struct mount *mount);
/* Whether it is made of a tmpfs of its own. */
bool mount_in_memory(const struct mount *mount);
/* Whether a command's writes in it reach the host. */
bool mount_writes_through(const struct mount *mount);
/* Whether commands can write any folder of the host, or a layer over one. */
bool plan_writes_host(const struct plan *plan);
/* The host's path that a command would have reached by this one, were it not in a sandbox. */
const char *plan_path_outside(struct arena *arena, const struct plan *plan, const char *path);
/* Whether any mount has all of `flags`. */
bool plan_has_mount_with(const struct plan *plan, unsigned flags);
/* Whether one lies at `folder` or below it. */
bool plan_has_mount_within(const struct plan *plan, const char *folder);
/* The mount that a path inside belongs to, or NULL for the bare root. */
const struct mount *plan_mount_at(const struct plan *plan, const char *path);
/* Adds each path inside at which the host's `path` appears through a mount with all of `flags`. */
void plan_aliases(struct arena *arena, const struct plan *plan, const char *path, unsigned flags,
                  strings *aliases);
