/*
 * Compiles a profile to a binary search over ranges of syscall numbers that share a verdict.
 *
 * The kernel's cost of attaching a filter grows with its length, and is paid for each command.
 * Ranges make the program several times shorter than libseccomp's, which tests numbers one by one.
 *
 * BPF only jumps forward, so the code is emitted from its end: a jump's target always exists before
 * the jump does. A label is a position counted from that end.
 */
#include "caller/filter/compile.h"

#include <stddef.h>

enum { JUMP_MAX = 255 }; /* A conditional jump has eight bits for its distance. */

#define NOT_COVERED (SECCOMP_RET_ERRNO | ENOSYS)

typedef size_t label;

/* The numbers from `first` up to the next range's `first`. */
struct number_range {
    uint32_t first;
    label target;
};

typedef VEC(struct number_range) range_list;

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

/* How many instructions the next one to be emitted must skip to reach `target`. */
static size_t distance(const struct compiler *compiler, label target)
{
    return compiler->reversed.count - 1 - target;
}

/* An earlier return of the same action is reused. */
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
    /* A long jump for `no` would put `yes` one instruction further away. */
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
    /* A load falls through, so unless `next` comes next, a jump must. */
    within_reach(compiler, next, 0);
    if (mask != UINT32_MAX)
        emit(compiler, BPF_ALU | BPF_AND | BPF_K, mask);
    return emit(compiler, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset);
}

/* BPF has 32 bits. The high halves are compared first, and the low ones if those are equal. */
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
    label pass = yes;
    label miss = no;
    if (forms[condition->comparison].negated) {
        pass = no;
        miss = yes;
    }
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

static bool reads_high_half(const struct rule *rule, const struct condition *condition)
{
    if (condition->mask >> 32 == 0)
        return false;
    return !syscall_argument_is_int(rule->syscall->name, condition->index);
}

/* Whether the code for these rules differs between 32-bit and 64-bit ABIs. */
static bool widths_matter(const struct numbered_rule *rules, size_t count)
{
    for (size_t i = 0; i < count; i++)
        each (condition, rules[i].rule->conditions)
            if (reads_high_half(rules[i].rule, condition))
                return true;
    return false;
}

/* Returns the rule's action if all its conditions hold, and else goes on at `otherwise`. */
static label emit_rule(struct compiler *compiler, const struct rule *rule, bool narrow,
                       label otherwise)
{
    label start = emit_return(compiler, rule->action);
    if (start == otherwise)
        return start;
    each (condition, rule->conditions) {
        bool is_int = syscall_argument_is_int(rule->syscall->name, condition->index);
        start = emit_condition(compiler, condition, narrow || is_int, start, otherwise);
    }
    return start;
}

/* `rules` are those of one syscall, the one that takes precedence first. */
static label emit_decision(struct compiler *compiler, const struct numbered_rule *rules,
                           size_t count, bool narrow)
{
    const struct syscall *syscall = rules[0].rule->syscall;
    if (!widths_matter(rules, count))
        narrow = false;
    each (known, compiler->decisions)
        if (known->syscall == syscall && known->narrow == narrow)
            return known->start;

    /* The first rule without conditions always matches, so no later rule is reached. */
    size_t conditional = 0;
    while (conditional < count && rules[conditional].rule->conditions.count)
        conditional++;
    uint32_t last_action = compiler->profile->default_action;
    if (conditional < count)
        last_action = rules[conditional].rule->action;

    label start = emit_return(compiler, last_action);
    for (size_t i = conditional; i > 0; i--)
        start = emit_rule(compiler, rules[i - 1].rule, narrow, start);
    if (conditional > 0)
        *vec_push(compiler->arena, &compiler->decisions) =
            (struct decision){syscall, narrow, start};
    return start;
}

static int compare_numbers(int64_t a, int64_t b)
{
    if (a == b)
        return 0;
    return a < b ? -1 : 1;
}

/* As signed numbers, the kernel's actions sort from the most restrictive. */
static int32_t rank_of(const struct rule *rule)
{
    return (int32_t)(rule->action & SECCOMP_RET_ACTION_FULL);
}

/* By syscall number, then by precedence, then by the order in the profile. */
static int compare_rules(const void *left, const void *right)
{
    const struct numbered_rule *a = left;
    const struct numbered_rule *b = right;
    if (a->number != b->number)
        return compare_numbers(a->number, b->number);
    if (rank_of(a->rule) != rank_of(b->rule))
        return compare_numbers(rank_of(a->rule), rank_of(b->rule));
    return compare_numbers(a->rule - b->rule, 0);
}

/* An empty range before the new one is dropped, and one with the same target is extended. */
static void add_range(struct compiler *compiler, range_list *ranges, uint32_t first, label target)
{
    if (ranges->count && ranges->items[ranges->count - 1].first == first)
        ranges->count--;
    if (!ranges->count || ranges->items[ranges->count - 1].target != target)
        *vec_push(compiler->arena, ranges) = (struct number_range){first, target};
}

static void add_abi_ranges(struct compiler *compiler, range_list *ranges, size_t abi)
{
    if (!compiler->profile->covers[abi]) {
        add_range(compiler, ranges, abis[abi].first, emit_return(compiler, NOT_COVERED));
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
    add_range(compiler, ranges, abis[abi].first, otherwise);
    size_t end = 0;
    while (end < rules.count) {
        size_t start = end;
        uint32_t number = rules.items[start].number;
        while (end < rules.count && rules.items[end].number == number)
            end++;
        label decision =
            emit_decision(compiler, rules.items + start, end - start, abis[abi].narrow);
        add_range(compiler, ranges, number, decision);
        add_range(compiler, ranges, number + 1, otherwise);
    }
}

/* Whether the middle one of three ranges is a single number amid one verdict. */
static bool is_lone_exception(const struct number_range *ranges)
{
    return ranges[0].target == ranges[2].target && ranges[1].first + 1 == ranges[2].first;
}

static label emit_search(struct compiler *compiler, const struct number_range *ranges, size_t count)
{
    if (count == 1)
        return ranges[0].target;
    if (count == 3 && is_lone_exception(ranges))
        return emit_branch(compiler, BPF_JEQ, ranges[1].first, ranges[1].target, ranges[0].target);
    /* A lower part of odd length more often ends in lone exceptions, which take one test each. */
    size_t half = count / 2 | 1;
    label upper = emit_search(compiler, ranges + half, count - half);
    label lower = emit_search(compiler, ranges, half);
    return emit_branch(compiler, BPF_JGE, ranges[half].first, upper, lower);
}

/* Judges the calls of one `seccomp_data.arch`. x86-64 and x32 share one, and differ in numbers. */
static label emit_architecture(struct compiler *compiler, uint32_t audit)
{
    range_list ranges = {0};
    for (size_t abi = 0; abi < abi_count; abi++)
        if (abis[abi].audit == audit)
            add_abi_ranges(compiler, &ranges, abi);
    /* Memory ran out, which profile_compile reports. */
    if (ranges.count == 0)
        return 0;
    label search = emit_search(compiler, ranges.items, ranges.count);
    return emit_load(compiler, offsetof(struct seccomp_data, nr), UINT32_MAX, search);
}

/* Each architecture has one ABI whose numbers start at 0, and is emitted for that one. */
static void emit_program(struct compiler *compiler)
{
    label starts[ABI_MAX] = {0};
    for (size_t abi = 0; abi < abi_count; abi++)
        if (abis[abi].first == 0)
            starts[abi] = emit_architecture(compiler, abis[abi].audit);
    label next = emit_return(compiler, NOT_COVERED);
    for (size_t left = abi_count; left > 0; left--) {
        size_t abi = left - 1;
        if (abis[abi].first == 0)
            next = emit_branch(compiler, BPF_JEQ, abis[abi].audit, starts[abi], next);
    }
    emit_load(compiler, offsetof(struct seccomp_data, arch), UINT32_MAX, next);
}

int profile_compile(struct arena *arena, const struct profile *profile, program *out,
                    sbx_error **err)
{
    struct compiler compiler = {.arena = arena, .profile = profile};
    emit_program(&compiler);
    *out = (program){0};
    for (size_t i = compiler.reversed.count; i > 0; i--)
        *vec_push(arena, out) = compiler.reversed.items[i - 1];
    if (arena->failed)
        return fail_memory(err);
    if (out->count > BPF_MAXINSNS)
        return fail(err, E2BIG,
                    "the profile needs %zu instructions and the kernel takes %d (use "
                    "fewer argument rules)",
                    out->count, BPF_MAXINSNS);
    return 0;
}
