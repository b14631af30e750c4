/* Compares a compiled filter with what libseccomp makes of the same profile. */
#include "reference_filter.h"

#include <check.h>
#include <errno.h>
#include <inttypes.h>
#include <json-c/json.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define NO_RULE_MATCHED SCMP_ACT_TRACE(0xffff)
#define INVALID_PROGRAM 0x12345678U

enum { ARGUMENTS = 6, FILTERS_MAX = 32, RULES_MAX = 2048, NUMBERS = 1024, X32_BIT = 0x40000000 };

static const struct entry_point {
    const char *name;
    uint32_t token, audit, first_number;
} entry_points[] = {
#ifdef __x86_64__
#define MACHINE "amd64"
    {"SCMP_ARCH_X86_64", SCMP_ARCH_X86_64, AUDIT_ARCH_X86_64, 0},
    {"SCMP_ARCH_X32", SCMP_ARCH_X32, AUDIT_ARCH_X86_64, X32_BIT},
    {"SCMP_ARCH_X86", SCMP_ARCH_X86, AUDIT_ARCH_I386, 0},
#else
#define MACHINE "arm64"
    {"SCMP_ARCH_AARCH64", SCMP_ARCH_AARCH64, AUDIT_ARCH_AARCH64, 0},
    {"SCMP_ARCH_ARM", SCMP_ARCH_ARM, AUDIT_ARCH_ARM, 0},
    {"SCMP_ARCH_ARM", SCMP_ARCH_ARM, AUDIT_ARCH_ARM, 0xf0000}, /* ARM's private calls. */
#endif
    {"a machine that no profile covers", SCMP_ARCH_MIPS, AUDIT_ARCH_MIPS, 0},
};

struct reference_rule {
    const char *name;
    uint32_t action;
    unsigned count;
    struct scmp_arg_cmp conditions[ARGUMENTS];
};

struct exported {
    struct sock_filter code[BPF_MAXINSNS];
    size_t length;
};

struct reference {
    json_object *profile;
    enum reference_form form;
    uint32_t default_action;
    bool has_unknown_names;
    struct reference_rule rules[RULES_MAX];
    size_t rule_count;
    struct exported filters[FILTERS_MAX];
    size_t filter_count;
    unsigned seed;
    char difference[320];
};

/* The interpreter. */

static bool jump_is_taken(const struct sock_filter *step, uint32_t accumulator)
{
    switch (BPF_OP(step->code)) {
    case BPF_JEQ:
        return accumulator == step->k;
    case BPF_JGT:
        return accumulator > step->k;
    case BPF_JGE:
        return accumulator >= step->k;
    case BPF_JSET:
        return (accumulator & step->k) != 0;
    default:
        ck_abort_msg("unknown jump %#x", step->code);
        return false;
    }
}

static uint32_t interpret(const struct sock_filter *code, size_t length,
                          const struct seccomp_data *call)
{
    uint32_t words[sizeof *call / 4];
    uint32_t accumulator = 0;
    size_t counter = 0;
    memcpy(words, call, sizeof words);
    while (counter < length) {
        const struct sock_filter *step = &code[counter];
        counter++;
        if (step->code == (BPF_RET | BPF_K))
            return step->k;
        if (step->code == (BPF_LD | BPF_W | BPF_ABS)) {
            if (step->k % 4 != 0 || step->k >= sizeof words)
                return INVALID_PROGRAM;
            accumulator = words[step->k / 4];
        } else if (step->code == (BPF_ALU | BPF_AND | BPF_K)) {
            accumulator &= step->k;
        } else if (step->code == (BPF_JMP | BPF_JA)) {
            counter += step->k;
        } else if (BPF_CLASS(step->code) != BPF_JMP || BPF_SRC(step->code) != BPF_K) {
            return INVALID_PROGRAM;
        } else if (jump_is_taken(step, accumulator)) {
            counter += step->jt;
        } else {
            counter += step->jf;
        }
    }
    return INVALID_PROGRAM;
}

/* Reading a profile. */

static json_object *get(json_object *object, const char *key)
{
    return json_object_object_get(object, key);
}

static size_t items(json_object *list)
{
    if (!list)
        return 0;
    return json_object_array_length(list);
}

static bool is_word(json_object *value, const char *word)
{
    return value && strcmp(json_object_get_string(value), word) == 0;
}

static bool lists(json_object *list, const char *word)
{
    for (size_t i = 0; i < items(list); i++)
        if (is_word(json_object_array_get_idx(list, i), word))
            return true;
    return false;
}

#define NAMED(constant)                                                                            \
    {                                                                                              \
#constant, constant                                                                        \
    }

struct constant {
    const char *name;
    uint32_t value;
};

static uint32_t look_up(const struct constant *table, size_t count, json_object *name)
{
    for (size_t i = 0; i < count; i++)
        if (is_word(name, table[i].name))
            return table[i].value;
    ck_abort_msg("unknown constant %s", json_object_get_string(name));
    return 0;
}

/* A profile may give the error by number or by name. */
static uint32_t read_errno(json_object *number, json_object *name)
{
    static const struct constant errors[] = {NAMED(EACCES), NAMED(ENOSYS), NAMED(EPERM)};
    if (number)
        return (uint32_t)json_object_get_int(number);
    if (name)
        return look_up(errors, LENGTH(errors), name);
    return EPERM;
}

static uint32_t read_action(json_object *name, uint32_t code)
{
    static const struct constant actions[] = {
        NAMED(SCMP_ACT_ALLOW), NAMED(SCMP_ACT_LOG),         NAMED(SCMP_ACT_NOTIFY),
        NAMED(SCMP_ACT_TRAP),  NAMED(SCMP_ACT_KILL_THREAD), NAMED(SCMP_ACT_KILL_PROCESS),
        NAMED(SCMP_ACT_KILL),
    };
    if (is_word(name, "SCMP_ACT_ERRNO"))
        return SCMP_ACT_ERRNO(code);
    if (is_word(name, "SCMP_ACT_TRACE"))
        return SCMP_ACT_TRACE(code);
    return look_up(actions, LENGTH(actions), name);
}

/*
 * An intended difference: the kernel drops the upper half of these arguments, so sbx compares only
 * the lower half. libseccomp compares both, so it is given values and calls without the upper half.
 */
static uint64_t as_the_kernel_sees(const char *name, unsigned position, uint64_t value)
{
    static const char *const calls_by_position[ARGUMENTS] = {
        " arch_prctl clone fchmod fchmodat fchmodat2 fcntl fcntl64 getsockopt ioctl ioprio_set"
        " keyctl kill mkdirat mknodat openat personality prctl prlimit64 read sched_setaffinity"
        " seccomp sendto setns setpriority setsockopt socket socketcall socketpair tgkill tkill"
        " write ",
        " chmod creat fchmod fcntl fcntl64 getsockopt ioctl ioprio_set kill mkdir mknod open"
        " prlimit64 seccomp setns setpriority setsockopt socket socketpair tgkill tkill ",
        " fchmodat fchmodat2 getsockopt ioprio_set madvise mkdirat mknod mknodat open openat"
        " setpriority setsockopt socket socketpair tgkill ",
        " fchmodat2 mknodat openat sendto ",
        "",
        " sendto ",
    };
    char word[64];
    snprintf(word, sizeof word, " %s ", name);
    if (strstr(calls_by_position[position], word))
        return (uint32_t)value;
    return value;
}

static struct scmp_arg_cmp read_condition(const char *name, json_object *condition)
{
    static const struct constant comparisons[] = {
        NAMED(SCMP_CMP_NE), NAMED(SCMP_CMP_LT), NAMED(SCMP_CMP_LE),        NAMED(SCMP_CMP_EQ),
        NAMED(SCMP_CMP_GE), NAMED(SCMP_CMP_GT), NAMED(SCMP_CMP_MASKED_EQ),
    };
    unsigned position = (unsigned)json_object_get_int(get(condition, "index"));
    uint64_t first = json_object_get_uint64(get(condition, "value"));
    uint64_t second = json_object_get_uint64(get(condition, "valueTwo"));
    return (struct scmp_arg_cmp){
        .arg = position,
        .op = look_up(comparisons, LENGTH(comparisons), get(condition, "op")),
        .datum_a = as_the_kernel_sees(name, position, first),
        .datum_b = as_the_kernel_sees(name, position, second),
    };
}

static bool has_kernel(json_object *version)
{
    char *dot;
    long major = strtol(json_object_get_string(version), &dot, 10);
    if (major != REFERENCE_KERNEL_MAJOR)
        return major < REFERENCE_KERNEL_MAJOR;
    return strtol(dot + 1, NULL, 10) <= REFERENCE_KERNEL_MINOR;
}

/* As in Docker, for a container without capabilities. */
static bool applies_here(json_object *rule)
{
    json_object *includes = get(rule, "includes");
    json_object *excludes = get(rule, "excludes");
    if (items(get(includes, "caps")) > 0)
        return false;
    if (items(get(includes, "arches")) > 0 && !lists(get(includes, "arches"), MACHINE))
        return false;
    if (get(includes, "minKernel") && !has_kernel(get(includes, "minKernel")))
        return false;
    if (get(excludes, "minKernel") && has_kernel(get(excludes, "minKernel")))
        return false;
    return !lists(get(excludes, "arches"), MACHINE);
}

static bool repeats_a_position(json_object *conditions)
{
    bool seen[ARGUMENTS] = {false};
    for (size_t i = 0; i < items(conditions); i++) {
        int position = json_object_get_int(get(json_object_array_get_idx(conditions, i), "index"));
        if (seen[position])
            return true;
        seen[position] = true;
    }
    return false;
}

static void keep_rule(struct reference *reference, const struct reference_rule *rule)
{
    if (reference->rule_count == RULES_MAX)
        ck_abort_msg("too many rules");
    reference->rules[reference->rule_count] = *rule;
    reference->rule_count++;
}

/* As in runc, conditions become rules of their own if any two of them share an argument. */
static void read_rule(struct reference *reference, const char *name, json_object *object)
{
    json_object *conditions = get(object, "args");
    uint32_t code = read_errno(get(object, "errnoRet"), get(object, "errno"));
    struct reference_rule rule = {name, read_action(get(object, "action"), code)};
    if (seccomp_syscall_resolve_name(name) == __NR_SCMP_ERROR) {
        reference->has_unknown_names = true;
        return;
    }
    bool are_alternatives = repeats_a_position(conditions);
    for (size_t i = 0; i < items(conditions); i++) {
        rule.conditions[rule.count] =
            read_condition(name, json_object_array_get_idx(conditions, i));
        rule.count++;
        if (are_alternatives) {
            keep_rule(reference, &rule);
            rule.count = 0;
        }
    }
    if (!are_alternatives)
        keep_rule(reference, &rule);
}

static void read_rules(struct reference *reference)
{
    json_object *rules = get(reference->profile, "syscalls");
    for (size_t i = 0; i < items(rules); i++) {
        json_object *rule = json_object_array_get_idx(rules, i);
        json_object *names = get(rule, "names");
        if (!applies_here(rule))
            continue;
        for (size_t j = 0; j < items(names); j++)
            read_rule(reference, json_object_get_string(json_object_array_get_idx(names, j)), rule);
    }
}

static bool covers(json_object *profile, const char *abi)
{
    json_object *map = get(profile, "archMap");
    for (size_t i = 0; i < items(map); i++) {
        json_object *entry = json_object_array_get_idx(map, i);
        if (is_word(get(entry, "architecture"), entry_points[0].name))
            return lists(get(entry, "subArchitectures"), abi);
    }
    return lists(get(profile, "architectures"), abi);
}

/* Building libseccomp's filters. */

static scmp_filter_ctx new_context(json_object *profile, uint32_t default_action)
{
    scmp_filter_ctx context = seccomp_init(default_action);
    ck_assert_ptr_nonnull(context);
    /* An intended difference: by itself libseccomp would kill a call through another ABI. */
    ck_assert_int_eq(seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)), 0);
    for (size_t i = 1; i < LENGTH(entry_points); i++) {
        bool is_present = seccomp_arch_exist(context, entry_points[i].token) == 0;
        if (!is_present && covers(profile, entry_points[i].name))
            ck_assert_int_eq(seccomp_arch_add(context, entry_points[i].token), 0);
    }
    return context;
}

/* How many earlier rules name the same syscall. */
static size_t rank_of(const struct reference *reference, size_t index)
{
    size_t rank = 0;
    for (size_t i = 0; i < index; i++)
        if (strcmp(reference->rules[i].name, reference->rules[index].name) == 0)
            rank++;
    return rank;
}

static void add_rule(scmp_filter_ctx context, const struct reference_rule *rule)
{
    int number = seccomp_syscall_resolve_name(rule->name);
    int result =
        seccomp_rule_add_array(context, rule->action, number, rule->count, rule->conditions);
    if (result < 0)
        ck_abort_msg("libseccomp refuses a rule for %s: %s", rule->name, strerror(-result));
}

static void export_and_release(struct reference *reference, scmp_filter_ctx context)
{
    ck_assert_uint_lt(reference->filter_count, FILTERS_MAX);
    struct exported *filter = &reference->filters[reference->filter_count];
    int fd = memfd_create("filter", MFD_CLOEXEC);
    ck_assert_int_eq(seccomp_export_bpf(context, fd), 0);
    ssize_t size = pread(fd, filter->code, sizeof filter->code, 0);
    ck_assert_int_eq(size, lseek(fd, 0, SEEK_END));
    filter->length = (size_t)size / sizeof *filter->code;
    reference->filter_count++;
    close(fd);
    seccomp_release(context);
}

static void build_whole(struct reference *reference)
{
    scmp_filter_ctx context = new_context(reference->profile, reference->default_action);
    /* libseccomp refuses a rule that repeats the default, and runc leaves such a rule out. */
    for (size_t i = 0; i < reference->rule_count; i++)
        if (reference->rules[i].action != reference->default_action)
            add_rule(context, &reference->rules[i]);
    export_and_release(reference, context);
}

static void build_stacked(struct reference *reference)
{
    size_t added = 0;
    do {
        scmp_filter_ctx context = new_context(reference->profile, NO_RULE_MATCHED);
        for (size_t i = 0; i < reference->rule_count; i++) {
            if (rank_of(reference, i) != reference->filter_count)
                continue;
            add_rule(context, &reference->rules[i]);
            added++;
        }
        export_and_release(reference, context);
    } while (added < reference->rule_count);
}

struct reference *reference_new(const char *profile, enum reference_form form)
{
    enum { API_WITH_NOTIFY = 5 };
    struct reference *reference = calloc(1, sizeof *reference);
    ck_assert_ptr_nonnull(reference);
    /* No filter is loaded, so what this machine's kernel supports does not matter. */
    ck_assert_int_eq(seccomp_api_set(API_WITH_NOTIFY), 0);
    reference->profile = json_tokener_parse(profile);
    ck_assert_ptr_nonnull(reference->profile);
    uint32_t code = read_errno(get(reference->profile, "defaultErrnoRet"),
                               get(reference->profile, "defaultErrno"));
    reference->default_action = read_action(get(reference->profile, "defaultAction"), code);
    reference->form = form;
    read_rules(reference);
    if (form == REFERENCE_WHOLE)
        build_whole(reference);
    else
        build_stacked(reference);
    return reference;
}

void reference_free(struct reference *reference)
{
    json_object_put(reference->profile);
    free(reference);
}

/* Comparing. */

struct trial {
    struct reference *reference;
    const struct sock_filter *code;
    size_t length;
    const char *abi;
    const char *name; /* Empty if libseccomp knows no syscall of this number. */
    struct seccomp_data call;
};

/* The kernel takes the verdict whose action is the lowest as a signed number. */
static bool is_stricter(uint32_t verdict, uint32_t other)
{
    return (int32_t)(verdict & SECCOMP_RET_ACTION_FULL) <
           (int32_t)(other & SECCOMP_RET_ACTION_FULL);
}

static uint32_t libseccomp_verdict(const struct trial *trial)
{
    const struct reference *reference = trial->reference;
    struct seccomp_data call = trial->call;
    uint32_t strictest = NO_RULE_MATCHED;
    for (unsigned i = 0; i < ARGUMENTS; i++)
        if (call.args[i] > UINT32_MAX)
            call.args[i] = as_the_kernel_sees(trial->name, i, call.args[i]);
    for (size_t i = 0; i < reference->filter_count; i++) {
        uint32_t verdict =
            interpret(reference->filters[i].code, reference->filters[i].length, &call);
        if (verdict == NO_RULE_MATCHED)
            continue;
        if (strictest == NO_RULE_MATCHED || is_stricter(verdict, strictest))
            strictest = verdict;
    }
    if (strictest == NO_RULE_MATCHED)
        return reference->default_action;
    return strictest;
}

static bool lets_the_call_run(uint32_t verdict)
{
    return verdict == SCMP_ACT_ALLOW || verdict == SCMP_ACT_LOG || verdict == SCMP_ACT_NOTIFY;
}

static bool is_multiplexer(const char *name)
{
    return strcmp(name, "socketcall") == 0 || strcmp(name, "ipc") == 0;
}

static bool differs(struct trial *trial)
{
    uint32_t ours = interpret(trial->code, trial->length, &trial->call);
    uint32_t theirs = libseccomp_verdict(trial);
    if (ours == theirs)
        return false;
    /*
     * An intended difference: libseccomp opens socketcall and ipc for each call that a rule allows,
     * and applies conditions to arguments that are not there. sbx may refuse more, but never less.
     */
    if (is_multiplexer(trial->name) && ours != INVALID_PROGRAM) {
        if (!lets_the_call_run(ours) || lets_the_call_run(theirs))
            return false;
    }
    const __u64 *args = trial->call.args;
    snprintf(trial->reference->difference, sizeof trial->reference->difference,
             "%s %#x %s(%#llx, %#llx, %#llx, %#llx, %#llx, %#llx): %#x, but libseccomp has %#x",
             trial->abi, (unsigned)trial->call.nr, trial->name, args[0], args[1], args[2], args[3],
             args[4], args[5], ours, theirs);
    return true;
}

enum { NEIGHBOURS = 8, EDGES = NEIGHBOURS + 64 };

/* The condition's value, the values next to it in either half, and it with each bit flipped. */
static uint64_t edge_of(const struct scmp_arg_cmp *condition, unsigned which)
{
    const uint64_t half = UINT64_C(1) << 32;
    uint64_t value = condition->datum_a;
    if (condition->op == SCMP_CMP_MASKED_EQ)
        value = condition->datum_b;
    const uint64_t neighbours[NEIGHBOURS] = {
        value, value + 1, value - 1, value + half - 1, value - half + 1, ~value, 0, UINT64_MAX,
    };
    if (which < NEIGHBOURS)
        return neighbours[which];
    return value ^ UINT64_C(1) << (which - NEIGHBOURS);
}

/* One argument visits every edge. The rule's others stay close to theirs, where some hold. */
static bool differs_at_an_edge(struct trial *trial, const struct reference_rule *rule,
                               const struct scmp_arg_cmp *varied, unsigned rounds)
{
    for (unsigned round = 0; round < rounds; round++) {
        for (unsigned i = 0; i < rule->count; i++) {
            unsigned nearest = (unsigned)rand_r(&trial->reference->seed) % 3;
            trial->call.args[rule->conditions[i].arg] = edge_of(&rule->conditions[i], nearest);
        }
        trial->call.args[varied->arg] = edge_of(varied, round % EDGES);
        if (differs(trial))
            return true;
    }
    return false;
}

static bool differs_on_conditions_of(struct trial *trial, const char *name, unsigned rounds)
{
    for (size_t i = 0; i < trial->reference->rule_count; i++) {
        const struct reference_rule *rule = &trial->reference->rules[i];
        if (rule->count == 0 || strcmp(rule->name, name) != 0)
            continue;
        for (unsigned j = 0; j < rule->count; j++)
            if (differs_at_an_edge(trial, rule, &rule->conditions[j], rounds))
                return true;
    }
    return false;
}

static bool differs_on_syscall(struct trial *trial)
{
    enum { SELECTORS = 32 };
    if (differs(trial))
        return true;
    memset(trial->call.args, 0xff, sizeof trial->call.args);
    if (differs(trial))
        return true;
    for (unsigned selector = 0; is_multiplexer(trial->name) && selector < SELECTORS; selector++) {
        trial->call.args[0] = selector;
        if (differs(trial))
            return true;
    }
    return differs_on_conditions_of(trial, trial->name, 2 * EDGES);
}

/* A search that is off by one would judge a call by the conditions of the number next to it. */
static bool differs_on_conditions_next_to(struct trial *trial, uint32_t token, int64_t number)
{
    if (number < 0 || number > INT32_MAX)
        return false;
    char *name = seccomp_syscall_resolve_num_arch(token, (int)number);
    bool found = name && differs_on_conditions_of(trial, name, 2 * NEIGHBOURS);
    free(name);
    return found;
}

/* An intended difference: sbx knows these calls, from cachestat to file_setattr, by itself. */
static bool is_recent(uint32_t number)
{
    uint32_t plain = number & ~(uint32_t)X32_BIT;
    return plain >= 451 && plain <= 469;
}

/*
 * An intended difference: in one filter of libseccomp, a rule without conditions hides all others
 * for its syscall, even stricter ones. Only the stacked form can judge such a syscall.
 */
static bool has_hidden_rule(const struct reference *reference, const char *name)
{
    bool has_conditional = false;
    bool has_unconditional = false;
    for (size_t i = 0; i < reference->rule_count; i++) {
        if (strcmp(reference->rules[i].name, name) != 0)
            continue;
        if (reference->rules[i].count > 0)
            has_conditional = true;
        else
            has_unconditional = true;
    }
    return has_conditional && has_unconditional;
}

static bool can_be_judged(const struct reference *reference, const char *name, uint32_t number)
{
    if (!name)
        return !reference->has_unknown_names || !is_recent(number);
    return reference->form == REFERENCE_STACKED || !has_hidden_rule(reference, name);
}

static bool differs_on_number(struct trial trial, const struct entry_point *entry, uint32_t number)
{
    char *name = NULL;
    if (number <= INT32_MAX)
        name = seccomp_syscall_resolve_num_arch(entry->token, (int)number);
    trial.abi = entry->name;
    trial.name = name ? name : "";
    trial.call = (struct seccomp_data){.nr = (int)number, .arch = entry->audit};
    bool found = false;
    if (can_be_judged(trial.reference, name, number))
        found = differs_on_syscall(&trial) ||
                differs_on_conditions_next_to(&trial, entry->token, (int64_t)number - 1) ||
                differs_on_conditions_next_to(&trial, entry->token, (int64_t)number + 1);
    free(name);
    return found;
}

const char *reference_find_difference(struct reference *reference, const struct sock_filter *code,
                                      size_t length)
{
    /* Not -1, which is no syscall: a tracer sets it to skip one, and the result is always ENOSYS.
     */
    static const uint32_t far_numbers[] = {0xffff, X32_BIT - 1, 2U * X32_BIT, INT32_MAX,
                                           UINT32_MAX - 1};
    struct trial trial = {reference, code, length};
    reference->seed = 1;
    for (size_t i = 0; i < LENGTH(entry_points); i++) {
        const struct entry_point *entry = &entry_points[i];
        for (uint32_t offset = 0; offset < NUMBERS; offset++)
            if (differs_on_number(trial, entry, entry->first_number + offset))
                return reference->difference;
        for (size_t j = 0; j < LENGTH(far_numbers); j++)
            if (differs_on_number(trial, entry, far_numbers[j]))
                return reference->difference;
    }
    return NULL;
}
