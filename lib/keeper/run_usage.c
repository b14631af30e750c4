/* Works out one command's share of what the sandbox has used. */
#include "init/scope.h"
#include "keeper/keeper.h"
#include "keeper/stray_files.h"

void usage_begin(struct keeper *keeper, struct run *run)
{
    struct limiter *limiter = &keeper->limiter;
    keeper->cpu_time = run->cpu_time;
    if (keeper->plan.init.marks_commands && run->cpu_time)
        limiter->accounts.command_of = scope_of;
    /* What a waiting sandbox, or an earlier command, has used is not this command's. */
    if (keeper->state == SANDBOX_READY && !limiter->init_alone) {
        memory_folders_review(&keeper->folders);
        limiter_sample(limiter);
    }
    run->before = limiter->usage;
    run->charged_before = limiter->accounts.charged;
    limiter->init_alone = false;
}

/* The sandbox's total is the better figure, but is the command's only if nobody else has run. */
uint64_t usage_cpu(const struct keeper *keeper, struct run *run)
{
    const struct limiter *limiter = &keeper->limiter;
    const struct cpu_account *account = cpu_accounts_find(&limiter->accounts, run->id);
    if (account)
        run->own_cpu = account->total;
    if (limiter->accounts.charged - run->charged_before > run->own_cpu)
        return run->own_cpu;
    return limiter->usage.cpu - smaller(limiter->usage.cpu, run->before.cpu);
}

void usage_report(struct keeper *keeper, struct run *run)
{
    const struct usage *usage = &keeper->limiter.usage;
    struct result *result = &run->result;
    result->cpu = usage_cpu(keeper, run);
    result->peak_memory = usage->peak_memory;
    if (usage->oom_kills > run->before.oom_kills)
        result->limits_hit |= SBX_LIMIT_MEMORY;
    if (usage->pids_refusals > run->before.pids_refusals)
        result->limits_hit |= SBX_LIMIT_PIDS;
    if (keeper->background_killed)
        result->findings.flags |= FOUND_BACKGROUND_KILLED;
    keeper->background_killed = false;
    uint64_t newest_stray = stray_files_newest(&keeper->limiter);
    if (newest_stray > keeper->newest_stray)
        result->findings.flags |= FOUND_STRAY_FILES;
    keeper->newest_stray = newest_stray;
    if (keeper->state == SANDBOX_READY)
        memory_folders_review(&keeper->folders);
    memory_folders_report(&keeper->folders, &run->arena, result);
}
