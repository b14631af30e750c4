/* A policy's options as checked, typed values. */
#pragma once

#include "common/network/interception.h"
#include "common/plan/plan.h"

enum workspace_mode { WORKSPACE_UNSAID, WORKSPACE_RW, WORKSPACE_RO, WORKSPACE_COW };

enum protection_mode { PROTECTION_UNSAID, PROTECTION_PENDING, PROTECTION_READ_ONLY };

struct volume {
    const char *source, *target;
    bool writable;
    bool is_named;    /* Its source is a folder that sbx makes and keeps. */
    bool stays_empty; /* A named one is not filled from the root. */
};

struct tmpfs {
    const char *target;
    uint64_t size, inodes; /* 0 leaves the choice to sbx. */
    unsigned mode;
    bool executable, read_only;
};

/* The limit follows from the room that the disk has. */
#define DISK_LIMIT_AUTOMATIC UINT64_MAX

struct settings {
    struct arena *arena;

    struct limits limits;
    uint64_t timeout, cpu_time;
    VEC(struct ulimit) ulimits;
    bool require_cgroup;
    uint64_t disk_limit; /* 0 for none. */

    const char *workspace, *changes, *home, *rootfs, *image, *workdir;
    enum workspace_mode workspace_mode;
    bool writable_root;
    VEC(struct volume) volumes;
    VEC(struct tmpfs) tmpfs;
    strings hide, unprotect, toolchains, devices;
    enum protection_mode protection;

    strings env, env_files;
    const char *user, *hostname, *name;
    VEC(int) keep_fds;
    bool terminal, host_root, detaches;

    bool host_network, asks;
    uint64_t ask_timeout;
    host_rules allowed; /* By any option. */
    strings allowed_as_typed;
    strings allowed_wholly; /* The values of --allow-host without ":ro". */
    struct interception interception;
    VEC(struct published_port) published;

    const char *agent;
    strings agent_program;
    const char *agent_advice; /* How to get that program, if it is not installed. */

    const char *seccomp; /* "default", "strict", "unconfined" or an absolute path. */
    const char *preset, *report, *audit_log, *learn;
    strings policy_files;
    bool stop_on_violation, allows_nesting;
    unsigned tier; /* Its row in the table of tiers. */
};

/* Whether commands write to the layers of a changes folder. */
static inline bool settings_have_layers(const struct settings *settings)
{
    return settings->workspace_mode == WORKSPACE_COW || settings->writable_root;
}
