/* What each use of a sandbox asks of init and the keeper. A tier may change that afterwards. */
#include "caller/plan/steps.h"

static const struct {
    enum guard_layer guards;
    struct init_duties init;
    struct keeper_duties keeper;
} uses[] = {
    [USE_AT_ONCE] = {.guards = GUARDS_BY_INIT},
    [USE_AS_SPARE] = {.guards = GUARDS_BY_KEEPER,
                      .init = {.seals_early = true,
                               .shares_filter = true,
                               .hands_over_namespaces = true}},
    [USE_AS_SESSION] = {.guards = GUARDS_BY_INIT,
                        .init = {.shares_filter = true,
                                 .hands_over_namespaces = true,
                                 .marks_commands = true,
                                 .avoids_oom_kill = true,
                                 .counts_own_cpu = true,
                                 .spreads_over_cpus = true,
                                 .refuses_leased_programs = true},
                        .keeper = {.outlives_commands = true,
                                   .survives_oom = true,
                                   .keeps_leftovers = true,
                                   .retries_copy_back = true,
                                   .freezes_folders = true,
                                   .announces_ready = true}},
};

void plan_set_use(struct plan *plan, enum sandbox_use use)
{
    plan->use = use;
    enum sandbox_use row = plan_is_session(plan) ? USE_AS_SESSION : use;
    plan->guards = uses[row].guards;
    plan->init = uses[row].init;
    plan->keeper = uses[row].keeper;
    /* As without a name, no part of the command goes on after another was killed for memory. */
    if (use == USE_AS_NAMED_RUN)
        plan->keeper.survives_oom = false;
    plan->keeper.serves_network = !plan->host_network;
    plan->keeper.protects_files = true;
}
