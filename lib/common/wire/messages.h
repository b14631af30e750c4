/*
 * What the caller, the keeper and init say to each other.
 *
 *   caller --sandbox channel--> keeper --init channel--> init
 *          --one channel for each command-->
 */
#pragma once

#include "common/base/channel.h"
#include "common/plan/layer_names.h"
#include "common/plan/plan.h"
#include "common/wire/file_job.h"

#include <sandbox/sandbox.h>

/* The keeper starts with the sandbox channel here. */
enum { KEEPER_CHANNEL_FD = 3 };

enum message_type {
    /* Either way. */
    MSG_FAILED = 1, /* An int errno, then a message. */
    MSG_READY,      /* To the caller: empty. From init: struct ready. */
    MSG_START,      /* struct launch; from the caller, the command's channel comes first. */
    MSG_SIGNAL,     /* struct order. */
    MSG_CANCEL,     /* struct order: end the command's processes. */

    /* Caller to keeper. */
    MSG_PLAN,    /* struct plan, with a guest's payload if there is one, and the caller's pidfd. */
    MSG_ENTER,   /* Before the plan: the lock and namespaces of a shared overlay. */
    MSG_NETWORK, /* After it: the upstream proxy's settings in a file, then published sockets. */
    MSG_OVERLAY, /* Instead of it: struct overlay_request. The answer is MSG_READY, with fds. */
    MSG_MOUNT_CACHES, /* Instead of it: struct caches_request. MSG_TREE and MSG_READY answer. */
    MSG_CACHES,     /* Before all else: a size_t count of lasting caches, with their namespaces. */
    MSG_LOAD_RELAY, /* Before the plan, which will allow hosts. */
    MSG_CHECK,      /* To a spare that guards early. MSG_READY answers, or else it ends. */
    MSG_RESUME,     /* After MSG_SUSPENDED: the keeper may take the terminal again. */

    /* Keeper to caller. */
    MSG_VIOLATION, /* struct violation. */
    MSG_SUSPENDED, /* Ctrl-Z has stopped the command. The caller's terminal comes with it. */
    MSG_RESULT,    /* struct result. */
    MSG_PORT_USED, /* On a session's own channel: bytes have passed through a published port. */

    /* Keeper to init. */
    MSG_MAPPED,  /* The id maps are written. */
    MSG_TREE,    /* A mount that only the keeper could open. */
    MSG_MONITOR, /* For a guest: its scratch drive, or the link and the log of a running monitor. */
    MSG_LIMITS,  /* struct limits_inside, with the files to join the groups by. */
    MSG_CONNECT, /* A uint16_t port of the sandbox. Init answers in kind, with a socket if it can.
                  */

    /* Init to keeper. */
    MSG_LISTENER, /* The listener of a filter that init itself loaded. */
    MSG_STARTED,  /* struct event, with the listener and the terminal if there are any. */
    MSG_EXITED,   /* struct event. */
    MSG_STOPPED,  /* struct event, for a command that is a job. */
    MSG_REFUSED,  /* struct event, then a message: the command did not start. */
    MSG_ENDED, /* Instead of those two, for a guest: struct event, then a checked struct result. */
    /* struct event: its processes are gone. A guest adds notes: tiers/guest/bridge.h. */
    MSG_CLEARED,
    MSG_DIAL, /* From a bridge, struct dial with a socket to connect. The keeper answers in kind. */

    /* For a live sandbox. All but the first travel on the link: see link_messages.h. */
    MSG_LINK,     /* Caller to keeper, with the link. */
    MSG_HOSTS,    /* Caller to keeper: host_rules to add. */
    MSG_RAISE,    /* Caller to keeper: the struct limits that are wanted. */
    MSG_QUESTION, /* Keeper to caller: struct host_question. */
    MSG_ANSWER    /* Either way: struct host_answer. */
};

/* A descriptor for the command. The message carries them in the same order. */
struct passed_fd {
    int number;
    bool as_is;  /* Never relayed. */
    bool orphan; /* Not for the command: a pipe to drain once the caller stops reading it. */
};

/* Of the layers of a changes folder, in bytes. */
struct disk_use {
    uint64_t limit; /* 0 for none. */
    uint64_t used;
};

struct launch {
    uint32_t id;
    strings argv, environment;
    const char *workdir;
    VEC(struct passed_fd) fds;
    uint64_t timeout, cpu_time;
    struct disk_use disk;
    bool terminal, follow_violations;
    bool is_for_shell; /* From sbx-sh: it has `umask`, and its files take late output too. */
    unsigned umask;
    bool is_job;  /* From the keeper: init leads the terminal's session, so that Ctrl-Z works. */
    uint64_t tag; /* With --ask: how the caller knows the command, */
    const char *label;      /* and how a question shows it. */
    uint16_t rows, columns; /* If the caller leaves them 0, those of its own terminal. */
    struct file_job file;
    strings read_only; /* From the keeper: the protected files, inside. */
    strings hidden;    /* In a session: the plan's, as it stands for this command. May be empty. */
};

static inline const strings *launch_hidden(const struct launch *launch, const struct plan *plan)
{
    if (launch->hidden.count)
        return &launch->hidden;
    return &plan->hidden;
}

struct order {
    uint32_t id;
    int signal;
};

struct event {
    uint32_t id;
    int status; /* A wait status; for MSG_REFUSED, sbx's exit status. */
    uint64_t time;
    bool has_listener, has_terminal;
    bool last;                 /* Of an exit: init is the only process left. */
    uint64_t cpu, peak_memory; /* Of all that init has reaped; a session's `cpu` has init's too. */
};

/* Its descriptors: the resolver, the relay's two listeners, two namespaces, then each tmpfs. */
struct ready {
    bool has_resolver, has_listener4, has_listener6, has_namespaces;
};

/* What init must do so that the limits hold and runtimes can see them. */
struct limits_inside {
    mount_list view;         /* A relative source starts at the new root. */
    uint64_t process_rlimit; /* For RLIMIT_NPROC, or 0. */
};

struct overlay_request {
    struct identity identity;
    const char *changes;
    const char *below[LAYER_COUNT]; /* NULL for a layer that is not wanted. */
};

struct caches_request {
    struct identity identity;
    uint64_t size; /* For all together. */
    mount_list mounts;
};

codec_function caches_request_codec;

struct violation {
    const char *syscall; /* NULL for a blocked host. */
    const char *host, *ip;
    const char *reason; /* For a host that is on the list and still refused. */
    uint16_t port;
    uint64_t count;
};

/* The allowed connections to one destination. */
struct traffic {
    const char *host;
    uint16_t port;
    uint64_t connections, sent, received;
};

/* One that the relay has read. */
struct logged_request {
    uint64_t id;
    const char *host, *method, *path;
    const char *secrets; /* Their names, with commas. */
    uint16_t port;
    unsigned status; /* 0 if no answer came. */
    bool was_refused;
};

typedef VEC(struct logged_request) request_list;
typedef VEC(struct violation) violation_list;
typedef VEC(struct traffic) traffic_list;

enum finding_flag {
    FOUND_BACKGROUND_KILLED = 1 << 0, /* For the CPU time of the command that had left it there. */
    FOUND_FOLDERS_FROZEN = 1 << 1,    /* Their files fill the session's memory. */
    FOUND_LEFTOVERS_KILLED = 1 << 2,  /* A fresh sandbox ended with processes that were at work. */
    FOUND_IDLE_LEFTOVERS = 1 << 3,    /* The same with ones that only waited. */
    FOUND_RELAY_LOST = 1 << 4,        /* The network is closed. */
    FOUND_RELAY_LATE = 1 << 5,        /* The result did not wait for the relay any longer. */
    FOUND_NO_PROCESSES = 1 << 6,      /* No command has a process left in the sandbox. */
    FOUND_STRAY_FILES = 1 << 7,       /* New ones outside the workspace: keeper/stray_files.h. */
    FOUND_MOUNT_UNDER_GIT = 1 << 8,   /* A protected file got its stand-in while git ran. */
    FOUND_TOO_MANY_LOOKUPS = 1 << 12  /* Not all are listed for --learn. */
};

struct folder_use {
    const char *target;
    uint64_t bytes;
};

/* Facts and not notes, so that a guest's keeper can report them without choosing any words. */
struct findings {
    unsigned flags;
    uint16_t local_port; /* The last that the command connected to on its own localhost, or 0. */
    VEC(struct folder_use) folders; /* Those whose files have taken the memory. */
};

struct result {
    sbx_outcome outcome;
    int exit_code, signal;
    unsigned limits_hit;
    uint64_t wall, cpu, peak_memory;
    bool sandbox_ended;
    uint32_t step; /* The one that it made in a changes folder, or 0. Only the caller sets it. */
    const char *message;
    violation_list violations;
    uint64_t violations_unlisted;
    traffic_list traffic;
    request_list requests;
    strings degraded, notes;
    struct findings findings;

    /* Evidence for hints. */
    const char *error_tail; /* The end of standard error, or NULL if the keeper never saw it. */
    strings full_folders, read_only;
    strings missing, unwritable, unexecutable; /* For --learn: paths inside. */
};

codec_function launch_codec, limits_inside_codec, overlay_request_codec, violation_codec,
    result_codec;

/*
 * Records that something which the command wrote did not reach the host. `message` becomes a note,
 * and a status that would hide the loss becomes SBX_STATUS_FAILED.
 */
void result_fail(struct arena *arena, struct result *result, const char *message);

/* Counts a violation, with copies of its texts. Returns its entry, or NULL if the list is full. */
struct violation *violations_add(struct arena *arena, violation_list *list,
                                 const struct violation *violation);

int send_failure(struct channel *channel, const sbx_error *error);
/* The same as a process's last words: it waits until they are sent. */
int send_last_failure(struct channel *channel, const sbx_error *error);
/* Turns a MSG_FAILED into an error. Returns -1. */
int failure_from(const struct message *message, sbx_error **err);
/* Waits for a message of one type. `peer` names the other side if it fails or goes away. */
int expect_message(struct channel *channel, uint32_t type, const char *peer,
                   struct message *message, sbx_error **err);
