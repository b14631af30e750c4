/* What a policy resolves to once, for all the sandboxes that are made from it. */
#pragma once

#include "caller/images/store.h"
#include "caller/plan/etc_copy.h"
#include "caller/plan/index.h"
#include "caller/plan/tier.h"
#include "caller/policy/policy.h"
#include "caller/policy/recipes.h"
#include "common/base/path.h"
#include "common/plan/layer_names.h"
#include "common/plan/plan.h"

/* Which sandboxes are made so that they can take their first host while they run. */
enum readiness { READY_NONE, READY_SESSIONS, READY_ALL };

struct resolved_policy {
    struct settings settings;
    enum readiness readiness; /* Only a live sandbox or server sets this. */
    struct identity identity;
    const char *user_name;
    struct nesting nesting;
    struct placement placement;
    program profile; /* Empty if unconfined. */
    unsigned landlock_abi;
    strings variables;  /* What the operator passes in. */
    bool has_variables; /* They and the secrets are there before resolved_make, which keeps them. */
    const char *caller_home, *caller_path, *caller_cwd;
    recipe_list recipes;       /* Those to show. */
    recipe_list known_recipes; /* All, if the sandbox sees any of the caller's files. */
    const char *root;          /* Another root's folder, or NULL. */
    struct etc_copy etc;       /* All zero if the root is not the host's, or not made of mounts. */
    bool is_for_one_run; /* Its one sandbox follows at once, and checks that copy meanwhile. */
    struct image image;
    void *tier_files; /* What the tier has found on this host, in a form of its own. */
    bool old_mount_api;
    bool keeps_caches;               /* By sbx_pool_keep_caches. */
    const char *workspace, *changes; /* Real paths. */
    strings own_files, planted;
    strings git_settings, stores; /* As in a plan. */
    struct name_index *index;     /* For globs with "**", or NULL. It has a lock of its own. */
};

static inline const struct tier *resolved_tier(const struct resolved_policy *resolved)
{
    return tier_table[resolved->settings.tier];
}

/* Whether this tier and this kernel could let commands write protected files. */
static inline bool resolved_allows_stand_ins(const struct resolved_policy *resolved)
{
    return resolved_tier(resolved)->has_stand_ins && !resolved->old_mount_api;
}

static inline bool resolved_has_stand_ins(const struct resolved_policy *resolved)
{
    return resolved->settings.protection != PROTECTION_READ_ONLY &&
           resolved_allows_stand_ins(resolved);
}

/* Fills all but `settings` and `placement`, which must be there already. */
int resolved_make(const sbx_policy *policy, struct resolved_policy *resolved, sbx_error **err);
void resolved_free(struct resolved_policy *resolved);

/* The host's folder that gets a layer of this kind, or NULL. */
static inline const char *resolved_below(const struct resolved_policy *resolved,
                                         enum layer_kind kind)
{
    if (kind == LAYER_ROOT)
        return resolved->settings.writable_root ? resolved->root : NULL;
    return resolved->settings.workspace_mode == WORKSPACE_COW ? resolved->workspace : NULL;
}

/* The folder that holds the files which commands wrote in a cow workspace, or NULL. */
static inline const char *resolved_pending_files(struct arena *arena,
                                                 const struct resolved_policy *resolved)
{
    if (!resolved_below(resolved, LAYER_WORKSPACE))
        return NULL;
    return path_join(arena, resolved->changes, layer_names(LAYER_WORKSPACE).upper);
}

/* Whether the operator has asked for any of the caller's files to be mounted. */
static inline bool mounts_callers_files(const struct settings *settings)
{
    return settings->workspace || settings->volumes.count || settings->home;
}

/* searched.c: the index that the policy's globs need, if they need one. */
int resolved_make_index(struct resolved_policy *resolved, sbx_error **err);
/*
 * For a session's command: the plan's `hidden`, with the matches that its "**" globs have on the
 * host at this moment. It does not wait: what would take long is left to be searched inside.
 */
int resolved_hidden_now(struct arena *arena, const struct resolved_policy *resolved,
                        const struct plan *plan, strings *hidden, sbx_error **err);

/* The plan of one sandbox, as the host is now. */
int plan_make(struct arena *arena, const struct resolved_policy *resolved, enum sandbox_use use,
              struct plan *plan, sbx_error **err);
/* The plan to send to the keeper. It is `plan` itself, unless the tier runs that in a guest. */
int plan_for_keeper(struct arena *arena, const struct resolved_policy *resolved,
                    const struct plan *plan, struct plan *out, sbx_error **err);
