/*
 * A tier, as the caller sees it: the facts that a plan depends on, and the steps that the tier adds
 * to making one. Each tier defines one in its folder of lib/tiers. keeper/tier_ops.h is its other
 * half.
 */
#pragma once

#include "common/plan/plan.h"

struct planner;
struct resolved_policy;

/* A list or a function that a tier has no use for is NULL. */
struct tier {
    const char *runtime;      /* The value of --runtime. */
    const char *name;         /* As the report spells it. */
    const char *const *lacks; /* The options that it cannot honour. */
    const char *memory;       /* Its own default for --memory. */
    const char *no_sockets;   /* What to advise if it refuses every socket. */

    bool has_mounts;     /* Otherwise each path is the host's own, and nothing can be hidden. */
    bool has_stand_ins;  /* Commands can write protected files: keeper/protect/protector.h. */
    bool can_nest;       /* It can honour --security-opt nesting. */
    bool has_own_kernel; /* Commands make no call to the host's. */
    bool has_own_root;   /* The system that commands see is not the host's, even with no image. */
    bool has_own_limits; /* They hold exactly, with or without the host's cgroups. */
    bool copies_files;   /* Commands write to copies, which must be fetched before the end. */

    const char *const *filter_parts; /* Built-in filters to add to the policy's profile. */
    bool needs_tcp_sockets;          /* To see a blocked connection, it must let the command try. */
    bool watches_connections;        /* Its filter sends each connect to the keeper. */

    /* Refuses what it cannot do on this host, before any file is looked at. */
    int (*check)(const struct resolved_policy *resolved, sbx_error **err);
    /* Finds its programs and files, once for a pool, and keeps them in `tier_files`. */
    int (*resolve)(struct resolved_policy *resolved, sbx_error **err);
    /* Returns a file that the keeper gets with each plan. */
    int (*open_payload)(const struct resolved_policy *resolved, sbx_error **err);
    /* Changes a plan whose mounts are complete. */
    int (*adapt_plan)(struct planner *planner);
    /* Adds to the plan's `degraded` what it cannot give on this host. */
    void (*list_shortfalls)(struct planner *planner);
    /* Makes the plan that the keeper gets in place of `inner`, as the planner's plan. */
    int (*wrap_plan)(struct planner *outer, const struct plan *inner);
};

/* In the order of lib/tiers/meson.build, and ended by NULL. The first is the default. */
extern const struct tier *const tier_table[];
