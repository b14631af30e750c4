/* Counts CPU time by comparing each sample of the process tree with the one before. */
#include "keeper/limits/cpu_accounts.h"

#include "common/base/clock.h"

static int by_pid(const void *a, const void *b)
{
    return ((const struct sampled_process *)a)->facts.pid -
           ((const struct sampled_process *)b)->facts.pid;
}

static int by_command(const void *a, const void *b)
{
    uint32_t first = ((const struct cpu_account *)a)->command;
    uint32_t second = ((const struct cpu_account *)b)->command;
    if (first == second)
        return 0;
    return first < second ? -1 : 1;
}

static struct sampled_process *find_pid(const struct cpu_accounts *accounts, pid_t pid)
{
    struct sampled_process wanted = {.facts.pid = pid};
    if (!accounts->processes.count)
        return NULL;
    return bsearch(&wanted, accounts->processes.items, accounts->processes.count, sizeof wanted,
                   by_pid);
}

/* A pid can be reused, so the start time must match too. */
static struct sampled_process *find_same(const struct cpu_accounts *accounts,
                                         const struct process_facts *facts)
{
    struct sampled_process *found = find_pid(accounts, facts->pid);
    if (found && found->facts.started == facts->started)
        return found;
    return NULL;
}

struct cpu_account *cpu_accounts_find(const struct cpu_accounts *accounts, uint32_t command)
{
    struct cpu_account wanted = {.command = command};
    if (!accounts->commands.count)
        return NULL;
    return bsearch(&wanted, accounts->commands.items, accounts->commands.count, sizeof wanted,
                   by_command);
}

static void sort_processes(struct cpu_accounts *now)
{
    if (now->processes.count)
        qsort(now->processes.items, now->processes.count, sizeof *now->processes.items, by_pid);
}

/* Adds the processes of the last sample that still exist, though this walk did not meet them. */
static void add_missed_processes(struct cpu_accounts *now, const struct cpu_accounts *before)
{
    process_list missed = {0};
    each (old, before->processes) {
        struct process_facts facts;
        if (find_same(now, &old->facts))
            continue;
        if (process_read(old->facts.pid, &facts) < 0)
            continue;
        if (facts.started == old->facts.started)
            *vec_push(&now->arena, &missed) = facts;
    }
    each (facts, missed)
        vec_push(&now->arena, &now->processes)->facts = *facts;
    if (missed.count)
        sort_processes(now);
}

static void drop_repeated_processes(struct cpu_accounts *now)
{
    size_t distinct = 0;
    each (process, now->processes)
        if (!distinct || now->processes.items[distinct - 1].facts.pid != process->facts.pid)
            now->processes.items[distinct++] = *process;
    now->processes.count = distinct;
}

/* A walk of the tree can miss a process that changes parents, or meet it twice. */
static void list_processes(struct cpu_accounts *now, const struct cpu_accounts *before,
                           const process_list *tree)
{
    for (size_t i = 1; i < tree->count; i++)
        vec_push(&now->arena, &now->processes)->facts = tree->items[i];
    sort_processes(now);
    add_missed_processes(now, before);
    drop_repeated_processes(now);
}

/*
 * A process could change its mark (init/scope.h) to escape its command's CPU time. So it keeps the
 * command that it was first seen with, and its children get the same one.
 */
static uint32_t choose_command(const struct cpu_accounts *before, const struct process_facts *facts)
{
    if (!before->command_of)
        return 0;
    const struct sampled_process *known = find_same(before, facts);
    if (!known)
        known = find_pid(before, facts->parent);
    if (known && known->command)
        return known->command;
    return before->command_of(facts->pid);
}

static void drop_repeated_commands(struct cpu_accounts *now)
{
    size_t distinct = 0;
    each (account, now->commands)
        if (!distinct || now->commands.items[distinct - 1].command != account->command)
            now->commands.items[distinct++] = *account;
    now->commands.count = distinct;
}

static void list_commands(struct cpu_accounts *now, const struct cpu_accounts *before)
{
    each (process, now->processes) {
        process->command = choose_command(before, &process->facts);
        if (process->command && !cpu_accounts_find(before, process->command))
            vec_push(&now->arena, &now->commands)->command = process->command;
    }
    each (account, before->commands)
        if (account->has_processes)
            *vec_push(&now->arena, &now->commands) = *account;
    if (now->commands.count)
        qsort(now->commands.items, now->commands.count, sizeof *now->commands.items, by_command);
    drop_repeated_commands(now);
    each (account, now->commands)
        account->has_processes = false;
}

static void add_growth(struct cpu_account *account, const struct process_facts *old,
                       const struct process_facts *facts)
{
    account->seen += facts->own_cpu - old->own_cpu;
    account->reaped += facts->reaped_cpu - old->reaped_cpu;
    account->has_processes = true;
}

static void count_living(struct cpu_accounts *now, const struct cpu_accounts *before,
                         struct sampled_process *process)
{
    struct process_facts *facts = &process->facts;
    const struct sampled_process *known = find_same(before, facts);
    struct process_facts old = {0};
    if (known)
        old = known->facts;
    facts->own_cpu = larger(larger(facts->own_cpu, process_exact_cpu(facts->pid)), old.own_cpu);
    facts->reaped_cpu = larger(facts->reaped_cpu, old.reaped_cpu);
    add_growth(&now->all, &old, facts);
    struct cpu_account *account = cpu_accounts_find(now, process->command);
    if (account)
        add_growth(account, &old, facts);
}

static bool has_living_ancestor(const struct cpu_accounts *now, const struct cpu_accounts *before,
                                const struct sampled_process *process)
{
    /* Bounded, since reused pids could make a circle of the samples. */
    for (size_t steps = 0; steps < before->processes.count; steps++) {
        process = find_pid(before, process->facts.parent);
        if (!process)
            return false;
        if (find_same(now, &process->facts))
            return true;
    }
    return false;
}

/* The kernel drops the time of a child whose parent ignores SIGCHLD. */
static bool discards_children(const struct sampled_process *parent)
{
    if (!parent)
        return false;
    return parent->facts.ignores_children && process_alive(&parent->facts);
}

/* Whoever waited for the process has its whole time in `reaped`, of which a part is counted. */
static void count_ended(struct cpu_accounts *now, const struct cpu_accounts *before,
                        const struct sampled_process *process)
{
    const struct sampled_process *parent = find_pid(now, process->facts.parent);
    if (discards_children(parent)) {
        now->unreaped_at = clock_now();
        return;
    }
    uint64_t counted = process->facts.own_cpu + process->facts.reaped_cpu;
    now->all.repeated += counted;
    /* What the root waited for is in no command's account. */
    struct cpu_account *account = cpu_accounts_find(now, process->command);
    if (account && has_living_ancestor(now, before, process))
        account->repeated += counted;
}

/* Returns how much the total has grown. */
static uint64_t sum_up(struct cpu_account *account)
{
    uint64_t before = account->total;
    uint64_t unseen = account->reaped - smaller(account->reaped, account->repeated);
    account->total = larger(before, account->seen + unseen);
    return account->total - before;
}

void cpu_accounts_update(struct cpu_accounts *accounts, const process_list *tree)
{
    if (!tree->count)
        return;
    const struct process_facts *root = tree->items;
    struct cpu_accounts now = {.command_of = accounts->command_of,
                               .all = accounts->all,
                               .root_cpu =
                                   larger(accounts->root_cpu, root->own_cpu + root->reaped_cpu),
                               .charged = accounts->charged,
                               .unreaped_at = accounts->unreaped_at};
    list_processes(&now, accounts, tree);
    list_commands(&now, accounts);
    /* Out of memory. The next sample counts what this one would have. */
    if (now.arena.failed) {
        arena_free(&now.arena);
        return;
    }
    now.all.reaped += now.root_cpu - accounts->root_cpu;
    each (process, now.processes)
        count_living(&now, accounts, process);
    each (old, accounts->processes)
        if (!find_same(&now, &old->facts))
            count_ended(&now, accounts, old);
    sum_up(&now.all);
    each (account, now.commands)
        now.charged += sum_up(account);
    arena_free(&accounts->arena);
    *accounts = now;
}

void cpu_accounts_kill(const struct cpu_accounts *accounts, struct cpu_account *account)
{
    each (process, accounts->processes) {
        if (process->command != account->command || !process_alive(&process->facts))
            continue;
        if (process_signal_listed(&process->facts, SIGKILL) == 0)
            account->killed = true;
    }
}
