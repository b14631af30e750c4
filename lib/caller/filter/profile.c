/* Reads Docker's seccomp JSON. */
#include "caller/filter/profile.h"

#include "common/base/json.h"
#include "common/base/text.h"

#include <linux/seccomp.h>

enum { ERRNO_MAX = 4095, ARGUMENT_COUNT = 6 };

struct profile_reader {
    struct arena *arena;
    struct profile_options options;
    struct profile *profile;
};

unsigned kernel_number(const char *release)
{
    char *end;
    unsigned long major = strtoul(release, &end, 10);
    if (*end != '.' || major > 999)
        return 0;
    return (unsigned)(major * 1000 + smaller(strtoul(end + 1, NULL, 10), 999));
}

static bool is_whole_number(json_object *value)
{
    return json_object_is_type(value, json_type_int) && json_object_get_int64(value) >= 0;
}

/* Leaves *out as it is if the key is absent. */
static int read_number(json_object *object, const char *key, uint64_t max, uint64_t *out,
                       sbx_error **err)
{
    json_object *value = json_member(object, key);
    if (!value)
        return 0;
    if (!is_whole_number(value) || json_object_get_uint64(value) > max)
        return fail(err, EINVAL, "\"%s\" must be a whole number from 0 to %llu", key,
                    (unsigned long long)max);
    *out = json_object_get_uint64(value);
    return 0;
}

/* Returns the position of the key's value in `choices`, or -1. */
static int read_choice(json_object *object, const char *key, const char *const *choices,
                       sbx_error **err)
{
    const char *word = json_text(json_member(object, key));
    if (!word)
        return fail(err, EINVAL, "\"%s\" is missing or not a string (such as \"%s\")", key,
                    choices[0]);
    int choice = index_of(choices, word);
    if (choice >= 0)
        return choice;
    const char *nearest = NULL;
    for (size_t i = 0; choices[i]; i++)
        text_nearest(word, choices[i], &nearest);
    return fail(err, EINVAL, "unknown %s \"%s\" (did you mean \"%s\"?)", key, word, nearest);
}

/* Podman's profiles name the errno; a number beside the name wins. */
static int read_errno_name(json_object *object, const char *key, uint64_t *code, sbx_error **err)
{
    json_object *value = json_member(object, key);
    if (!value)
        return 0;
    for (int number = 1; number < 256; number++) {
        if (equal(strerrorname_np(number), json_text(value))) {
            *code = (uint64_t)number;
            return 0;
        }
    }
    return fail(err, EINVAL, "\"%s\" must name an error, such as \"EPERM\"", key);
}

struct action_keys {
    const char *action;
    const char *errno_number;
    const char *errno_name;
};

static int read_action(const struct profile_reader *reader, json_object *object,
                       const struct action_keys *keys, uint32_t *action, sbx_error **err)
{
    static const char *const names[] = {"SCMP_ACT_ALLOW",        "SCMP_ACT_ERRNO",
                                        "SCMP_ACT_KILL",         "SCMP_ACT_KILL_THREAD",
                                        "SCMP_ACT_KILL_PROCESS", "SCMP_ACT_TRAP",
                                        "SCMP_ACT_TRACE",        "SCMP_ACT_LOG",
                                        "SCMP_ACT_NOTIFY",       NULL};
    static const uint32_t values[] = {
        SECCOMP_RET_ALLOW,       SECCOMP_RET_ERRNO,        SECCOMP_RET_KILL_THREAD,
        SECCOMP_RET_KILL_THREAD, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_TRAP,
        SECCOMP_RET_TRACE,       SECCOMP_RET_LOG,          SECCOMP_RET_USER_NOTIF};
    uint64_t code = EPERM;
    int choice = read_choice(object, keys->action, names, err);
    if (choice < 0)
        return -1;
    if (read_errno_name(object, keys->errno_name, &code, err) < 0)
        return -1;
    if (read_number(object, keys->errno_number, ERRNO_MAX, &code, err) < 0)
        return -1;
    *action = values[choice];
    /* sbx is the only listener, and it lets nothing through on a user's behalf. */
    if (*action == SECCOMP_RET_USER_NOTIF && !reader->options.keep_notify)
        *action = SECCOMP_RET_ERRNO;
    if (*action == SECCOMP_RET_ERRNO || *action == SECCOMP_RET_TRACE)
        *action |= (uint32_t)code;
    return 0;
}

static int read_list(json_object *object, const char *key, json_object **list, sbx_error **err)
{
    *list = json_member(object, key);
    if (*list && !json_object_is_type(*list, json_type_array))
        return fail(err, EINVAL, "\"%s\" must be a list", key);
    return 0;
}

/* Appends the ABIs that "archMap" lists for this machine. */
static int read_abi_map(struct arena *arena, json_object *map, strings *names, sbx_error **err)
{
    each_json (entry, map) {
        if (json_check_keys(entry, WORDS("architecture", "subArchitectures"), err) < 0)
            return fail_context(err, "archMap");
        if (!equal(json_text(json_member(entry, "architecture")), abis[0].name))
            continue;
        if (json_strings(arena, entry, "subArchitectures", names, err) < 0)
            return -1;
    }
    return 0;
}

static int read_abis(const struct profile_reader *reader, json_object *root, sbx_error **err)
{
    strings names = {0};
    json_object *map;
    if (json_strings(reader->arena, root, "architectures", &names, err) < 0)
        return -1;
    if (read_list(root, "archMap", &map, err) < 0)
        return -1;
    if (names.count && json_length(map))
        return fail(err, EINVAL, "use either \"architectures\" or \"archMap\", not both");
    if (read_abi_map(reader->arena, map, &names, err) < 0)
        return -1;
    each (name, names)
        if (!after(*name, "SCMP_ARCH_"))
            return fail(err, EINVAL, "unknown architecture \"%s\" (such as \"%s\")", *name,
                        abis[0].name);
    /* The native ABI is covered whether or not it is listed. */
    reader->profile->covers[0] = true;
    for (size_t i = 1; i < abi_count; i++)
        reader->profile->covers[i] = strings_have(&names, abis[i].name);
    return 0;
}

/* How the tests of an "includes" or "excludes" object came out on this machine. */
struct test_results {
    bool any_holds;
    bool any_fails;
};

static void add_result(struct test_results *results, bool holds)
{
    if (holds)
        results->any_holds = true;
    else
        results->any_fails = true;
}

static int read_tests(const struct profile_reader *reader, json_object *rule, const char *key,
                      struct test_results *results, sbx_error **err)
{
    json_object *tests = json_member(rule, key);
    strings capabilities = {0};
    strings machines = {0};
    if (!tests)
        return 0;
    if (json_check_keys(tests, WORDS("caps", "arches", "minKernel"), err) < 0)
        return fail_context(err, "%s", key);
    if (json_strings(reader->arena, tests, "caps", &capabilities, err) < 0)
        return fail_context(err, "%s", key);
    if (json_strings(reader->arena, tests, "arches", &machines, err) < 0)
        return fail_context(err, "%s", key);
    /* A command has no capability, so a test for one never holds. */
    if (capabilities.count)
        add_result(results, false);
    if (machines.count)
        add_result(results, strings_have(&machines, native_machine));

    json_object *kernel = json_member(tests, "minKernel");
    if (!kernel)
        return 0;
    unsigned needed = kernel_number(text_or(json_text(kernel), ""));
    if (!needed)
        return fail(err, EINVAL, "%s: \"minKernel\" must be a string such as \"4.8\"", key);
    add_result(results, reader->options.kernel >= needed);
    return 0;
}

static int read_condition(json_object *object, struct condition *condition, sbx_error **err)
{
    /* In the order of enum comparison. */
    static const char *const names[] = {"SCMP_CMP_NE",        "SCMP_CMP_LT", "SCMP_CMP_LE",
                                        "SCMP_CMP_EQ",        "SCMP_CMP_GE", "SCMP_CMP_GT",
                                        "SCMP_CMP_MASKED_EQ", NULL};
    uint64_t index = 0;
    uint64_t first = 0;
    uint64_t second = 0;
    if (json_check_keys(object, WORDS("index", "value", "valueTwo", "op"), err) < 0)
        return -1;
    if (read_number(object, "index", ARGUMENT_COUNT - 1, &index, err) < 0)
        return -1;
    if (read_number(object, "value", UINT64_MAX, &first, err) < 0)
        return -1;
    if (read_number(object, "valueTwo", UINT64_MAX, &second, err) < 0)
        return -1;
    int choice = read_choice(object, "op", names, err);
    if (choice < 0)
        return -1;
    *condition = (struct condition){.index = (unsigned)index,
                                    .comparison = (enum comparison)choice,
                                    .value = first,
                                    .mask = UINT64_MAX};
    if (choice == CMP_MASKED_EQ) {
        condition->mask = first;
        condition->value = second & first;
    }
    return 0;
}

static int read_conditions(struct arena *arena, json_object *object, struct rule *rule,
                           sbx_error **err)
{
    json_object *arguments;
    if (read_list(object, "args", &arguments, err) < 0)
        return -1;
    each_json (argument, arguments)
        if (read_condition(argument, vec_push(arena, &rule->conditions), err) < 0)
            return fail_context(err, "args[%zu]", argument_at);
    return 0;
}

static bool lets_through(uint32_t action)
{
    switch (action) {
    case SECCOMP_RET_ALLOW:
    case SECCOMP_RET_LOG:
    case SECCOMP_RET_USER_NOTIF:
        return true;
    default:
        return false;
    }
}

/*
 * On x86, a command could reach a refused call through socketcall or ipc. Their arguments lie in
 * memory, which a filter cannot read, so the call is refused there whatever the rule's conditions.
 */
static void close_multiplexer(const struct profile_reader *reader, const struct rule *rule)
{
    enum { SELECTOR_MASK = 0xffff }; /* ipc has a version in the bits above. */
    uint32_t selector;
    if (lets_through(rule->action))
        return;
    const struct syscall *multiplexer = syscall_multiplexer(rule->syscall->name, &selector);
    if (!multiplexer)
        return;
    struct rule closing = {.syscall = multiplexer, .action = rule->action};
    *vec_push(reader->arena, &closing.conditions) = (struct condition){
        .index = 0, .comparison = CMP_MASKED_EQ, .value = selector, .mask = SELECTOR_MASK};
    *vec_push(reader->arena, &reader->profile->rules) = closing;
}

static bool repeats_an_argument(const struct rule *rule)
{
    bool seen[ARGUMENT_COUNT] = {false};
    each (condition, rule->conditions) {
        if (seen[condition->index])
            return true;
        seen[condition->index] = true;
    }
    return false;
}

static void add_rule(const struct profile_reader *reader, struct rule rule)
{
    if (repeats_an_argument(&rule)) {
        /* As in runc, the conditions are then alternatives, so each makes a rule of its own. */
        each (condition, rule.conditions)
            *vec_push(reader->arena, &reader->profile->rules) =
                (struct rule){rule.syscall, rule.action, {condition, 1}};
    } else {
        *vec_push(reader->arena, &reader->profile->rules) = rule;
    }
    close_multiplexer(reader, &rule);
}

static int read_names(const struct profile_reader *reader, json_object *object, strings *names,
                      sbx_error **err)
{
    const char *single = json_text(json_member(object, "name"));
    if (single && *single)
        strings_add(reader->arena, names, single);
    if (json_strings(reader->arena, object, "names", names, err) < 0)
        return -1;
    if (!names->count && !json_member(object, "names"))
        return fail(err, EINVAL, "the rule names no syscall (add \"names\")");
    return 0;
}

static int refuse_unknown(const char *name, sbx_error **err)
{
    const char *nearest = NULL;
    for (size_t i = 0; i < syscall_count; i++)
        text_nearest(name, syscalls[i].name, &nearest);
    return fail(err, EINVAL, "cannot deny the unknown syscall \"%s\" (did you mean \"%s\"?)", name,
                nearest);
}

/* A misspelled name in a rule that refuses would leave the real call open, so it is an error. */
static int add_rule_for_each(const struct profile_reader *reader, const strings *names,
                             struct rule rule, sbx_error **err)
{
    each (name, *names) {
        rule.syscall = syscall_find(*name);
        if (rule.syscall)
            add_rule(reader, rule);
        else if (!lets_through(rule.action))
            return refuse_unknown(*name, err);
    }
    return 0;
}

static int read_rule(const struct profile_reader *reader, json_object *object, sbx_error **err)
{
    static const char *const keys[] = {"names", "name",    "action",   "errnoRet", "errno",
                                       "args",  "comment", "includes", "excludes", NULL};
    static const struct action_keys action_keys = {"action", "errnoRet", "errno"};
    struct rule rule = {0};
    strings names = {0};
    struct test_results includes = {0};
    struct test_results excludes = {0};
    if (json_check_keys(object, keys, err) < 0)
        return -1;
    if (read_names(reader, object, &names, err) < 0)
        return -1;
    if (read_action(reader, object, &action_keys, &rule.action, err) < 0)
        return -1;
    if (read_tests(reader, object, "includes", &includes, err) < 0)
        return -1;
    if (read_tests(reader, object, "excludes", &excludes, err) < 0)
        return -1;
    if (read_conditions(reader->arena, object, &rule, err) < 0)
        return -1;
    if (includes.any_fails || excludes.any_holds)
        return 0;
    return add_rule_for_each(reader, &names, rule, err);
}

int profile_parse(struct arena *arena, const char *text, struct profile_options options,
                  struct profile *profile, sbx_error **err)
{
    static const char *const keys[] = {"defaultAction",
                                       "defaultErrnoRet",
                                       "defaultErrno",
                                       "syscalls",
                                       "architectures",
                                       "archMap",
                                       "flags",
                                       "comment",
                                       "listenerPath",
                                       "listenerMetadata",
                                       NULL};
    static const struct action_keys action_keys = {"defaultAction", "defaultErrnoRet",
                                                   "defaultErrno"};
    struct profile_reader reader = {arena, options, profile};
    json_object *rules;
    *profile = (struct profile){0};
    cleanup_json json_object *root = json_parse(text, err);
    if (!root)
        return -1;
    if (json_check_keys(root, keys, err) < 0)
        return -1;
    if (read_action(&reader, root, &action_keys, &profile->default_action, err) < 0)
        return -1;
    if (read_abis(&reader, root, err) < 0)
        return -1;
    if (read_list(root, "syscalls", &rules, err) < 0)
        return -1;
    const char *listener = json_text(json_member(root, "listenerPath"));
    if (listener && *listener)
        return fail(err, ENOTSUP,
                    "\"listenerPath\" is not supported: sbx is the filter's only "
                    "listener (remove the key)");
    each_json (rule, rules)
        if (read_rule(&reader, rule, err) < 0)
            return fail_context(err, "syscalls[%zu]", rule_at);
    if (arena->failed)
        return fail_memory(err);
    return 0;
}
