/*
 * Generates a binary search over runs of syscall numbers that share a verdict.
 *
 * The kernel's cost of attaching a filter grows with its length, and is paid for each command.
 * Runs make the program several times shorter than libseccomp's, which tests numbers one by one.
 * BPF only jumps forward, so the code is emitted from its end, and a label counts from there.
 */
#include "caller/filter/compile.h"

#include <stddef.h>

enum { JUMP_MAX = 255 };

typedef size_t label;

struct run {
    uint32_t first;
    label target;
};

typedef VEC(struct run) run_list;

struct numbered_rule {
    uint32_t number;
    const struct rule *rule;
};

/* The code that judges one syscall's arguments, kept for reuse by other ABIs. */
struct decision {
    const struct syscall *syscall;
    bool narrow;
    label start;
};

struct compiler {
    struct arena *arena;
    const struct profile *profile;
    program reversed;
    VEC(struct decision) decisions;
};

static label emit(struct compiler *compiler, uint16_t code, uint32_t k)
{
    *vec_push(compiler->arena, &compiler->reversed) = (struct sock_filter){.code = code, .k = k};
    return compiler->reversed.count - 1;
}

static size_t distance(const struct compiler *compiler, label target)
{
    return compiler->reversed.count - 1 - target;
}

static label emit_return(struct compiler *compiler, uint32_t action)
{
    each (step, compiler->reversed)
        if (step->code == (BPF_RET | BPF_K) && step->k == action)
            return (label)(step - compiler->reversed.items);
    return emit(compiler, BPF_RET | BPF_K, action);
}

/* A label for `target` at most `reach` instructions away, through a long jump if need be. */
static label within_reach(struct compiler *compiler, label target, size_t reach)
{
    if (compiler->arena->failed || distance(compiler, target) <= reach)
        return target;
    for (label at = compiler->reversed.count - 1; distance(compiler, at) <= reach; at--) {
        const struct sock_filter *step = &compiler->reversed.items[at];
        if (step->code == (BPF_JMP | BPF_JA) && at - 1 - step->k == target)
            return at;
    }
    return emit(compiler, BPF_JMP | BPF_JA, (uint32_t)distance(compiler, target));
}

static label emit_branch(struct compiler *compiler, uint16_t test, uint32_t k, label yes, label no)
{
    yes = within_reach(compiler, yes, JUMP_MAX - 1);
    no = within_reach(compiler, no, JUMP_MAX);
    struct sock_filter branch = {(uint16_t)(BPF_JMP | test | BPF_K),
                                 (uint8_t)distance(compiler, yes), (uint8_t)distance(compiler, no),
                                 k};
    *vec_push(compiler->arena, &compiler->reversed) = branch;
    return compiler->reversed.count - 1;
}

/* Loads a word of seccomp_data, masks it, and goes on at `next`. */
static label emit_load(struct compiler *compiler, size_t offset, uint32_t mask, label next)
{
    within_reach(compiler, next, 0);
    if (mask != UINT32_MAX)
        emit(compiler, BPF_ALU | BPF_AND | BPF_K, mask);
    return emit(compiler, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset);
}

static label emit_condition(struct compiler *compiler, const struct condition *condition,
                            bool narrow, label yes, label no)
{
    static const struct {
        uint16_t test;
        bool negated;
    } forms[] = {
        [CMP_NE] = {BPF_JEQ, true},         [CMP_LT] = {BPF_JGE, true},
        [CMP_LE] = {BPF_JGT, true},         [CMP_EQ] = {BPF_JEQ, false},
        [CMP_GE] = {BPF_JGE, false},        [CMP_GT] = {BPF_JGT, false},
        [CMP_MASKED_EQ] = {BPF_JEQ, false},
    };
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the low half comes first");
    uint16_t test = forms[condition->comparison].test;
    label pass = forms[condition->comparison].negated ? no : yes;
    label miss = forms[condition->comparison].negated ? yes : no;
    size_t offset = offsetof(struct seccomp_data, args) + condition->index * sizeof(uint64_t);

    label low = emit_branch(compiler, test, (uint32_t)condition->value, pass, miss);
    low = emit_load(compiler, offset, (uint32_t)condition->mask, low);
    uint32_t high_mask = (uint32_t)(condition->mask >> 32);
    uint32_t high_value = (uint32_t)(condition->value >> 32);
    if (narrow || high_mask == 0)
        return low;
    label high = emit_branch(compiler, BPF_JEQ, high_value, low, miss);
    if (test != BPF_JEQ)
        high = emit_branch(compiler, BPF_JGT, high_value, pass, high);
    return emit_load(compiler, offset + 4, high_mask, high);
}

static bool widths_matter(const struct numbered_rule *rules, size_t count)
{
    for (size_t i = 0; i < count; i++)
        each (condition, rules[i].rule->conditions)
            if (condition->mask >> 32 &&
                !syscall_argument_is_int(rules[i].rule->syscall->name, condition->index))
                return true;
    return false;
}

/* `rules` are those of one syscall, the one that takes precedence first. */
static label emit_decision(struct compiler *compiler, const struct numbered_rule *rules,
                           size_t count, bool narrow)
{
    const struct syscall *syscall = rules[0].rule->syscall;
    narrow = narrow && widths_matter(rules, count);
    each (known, compiler->decisions)
        if (known->syscall == syscall && known->narrow == narrow)
            return known->start;

    size_t reachable = 0;
    while (reachable < count && rules[reachable].rule->conditions.count)
        reachable++;
    label next = emit_return(compiler, reachable < count ? rules[reachable].rule->action
                                                         : compiler->profile->default_action);
    while (reachable-- > 0) {
        const struct rule *rule = rules[reachable].rule;
        label start = emit_return(compiler, rule->action);
        each (condition, rule->conditions)
            if (start != next)
                start = emit_condition(compiler, condition,
                                       narrow ||
                                           syscall_argument_is_int(syscall->name, condition->index),
                                       start, next);
        next = start;
    }
    if (rules[0].rule->conditions.count)
        *vec_push(compiler->arena, &compiler->decisions) = (struct decision){syscall, narrow, next};
    return next;
}

static int compare_rules(const void *left, const void *right)
{
    const struct numbered_rule *a = left, *b = right;
    /* As signed numbers, the kernel's actions sort from the most restrictive. */
    int32_t a_rank = (int32_t)(a->rule->action & SECCOMP_RET_ACTION_FULL);
    int32_t b_rank = (int32_t)(b->rule->action & SECCOMP_RET_ACTION_FULL);
    if (a->number != b->number)
        return a->number < b->number ? -1 : 1;
    if (a_rank != b_rank)
        return a_rank < b_rank ? -1 : 1;
    return (a->rule > b->rule) - (a->rule < b->rule);
}

static void add_run(struct compiler *compiler, run_list *runs, uint32_t first, label target)
{
    if (runs->count && runs->items[runs->count - 1].first == first)
        runs->count--;
    if (!runs->count || runs->items[runs->count - 1].target != target)
        *vec_push(compiler->arena, runs) = (struct run){first, target};
}

static void add_abi_runs(struct compiler *compiler, run_list *runs, size_t abi)
{
    if (!compiler->profile->covers[abi]) {
        add_run(compiler, runs, abis[abi].first, emit_return(compiler, SECCOMP_RET_ERRNO | ENOSYS));
        return;
    }
    VEC(struct numbered_rule) rules = {0};
    each (rule, compiler->profile->rules)
        if (rule->syscall->numbers[abi] != NO_SYSCALL)
            *vec_push(compiler->arena, &rules) =
                (struct numbered_rule){(uint32_t)rule->syscall->numbers[abi], rule};
    if (rules.count)
        qsort(rules.items, rules.count, sizeof *rules.items, compare_rules);

    label otherwise = emit_return(compiler, compiler->profile->default_action);
    add_run(compiler, runs, abis[abi].first, otherwise);
    for (size_t start = 0, end = 0; start < rules.count; start = end) {
        uint32_t number = rules.items[start].number;
        while (end < rules.count && rules.items[end].number == number)
            end++;
        add_run(compiler, runs, number,
                emit_decision(compiler, rules.items + start, end - start, abis[abi].narrow));
        add_run(compiler, runs, number + 1, otherwise);
    }
}

static label emit_search(struct compiler *compiler, const struct run *runs, size_t count)
{
    if (count == 1)
        return runs[0].target;
    if (count == 3 && runs[0].target == runs[2].target && runs[1].first + 1 == runs[2].first)
        return emit_branch(compiler, BPF_JEQ, runs[1].first, runs[1].target, runs[0].target);
    /* An odd lower part tends to end in the single test above. */
    size_t half = count > 3 ? count / 2 | 1 : 1;
    label upper = emit_search(compiler, runs + half, count - half);
    label lower = emit_search(compiler, runs, half);
    return emit_branch(compiler, BPF_JGE, runs[half].first, upper, lower);
}

int profile_compile(struct arena *arena, const struct profile *profile, program *out,
                    sbx_error **err)
{
    struct compiler compiler = {.arena = arena, .profile = profile};
    label searches[ABI_MAX] = {0};
    for (size_t abi = 0; abi < abi_count; abi++) {
        run_list runs = {0};
        for (size_t part = abi; !abis[abi].first && part < abi_count; part++)
            if (abis[part].audit == abis[abi].audit)
                add_abi_runs(&compiler, &runs, part);
        if (runs.count)
            searches[abi] = emit_load(&compiler, offsetof(struct seccomp_data, nr), UINT32_MAX,
                                      emit_search(&compiler, runs.items, runs.count));
    }
    label next = emit_return(&compiler, SECCOMP_RET_ERRNO | ENOSYS);
    for (size_t abi = abi_count; abi-- > 0;)
        if (!abis[abi].first)
            next = emit_branch(&compiler, BPF_JEQ, abis[abi].audit, searches[abi], next);
    emit_load(&compiler, offsetof(struct seccomp_data, arch), UINT32_MAX, next);

    *out = (program){0};
    for (size_t i = compiler.reversed.count; i-- > 0;)
        *vec_push(arena, out) = compiler.reversed.items[i];
    if (arena->failed)
        return fail_memory(err);
    if (out->count > BPF_MAXINSNS)
        return fail(err, E2BIG,
                    "the profile needs %zu instructions and the kernel takes %d (use "
                    "fewer argument rules)",
                    out->count, BPF_MAXINSNS);
    return 0;
}
