/* Reads Docker's seccomp JSON. */
#include "caller/filter/profile.h"

#include "common/base/json.h"
#include "common/base/text.h"

#include <linux/seccomp.h>

enum { ERRNO_MAX = 4095, ARGUMENT_COUNT = 6 };

struct reader {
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

static int read_number(json_object *object, const char *key, uint64_t max, uint64_t *out,
                       sbx_error **err)
{
    json_object *value = json_member(object, key);
    if (!value)
        return 0;
    if (!json_object_is_type(value, json_type_int) || json_object_get_int64(value) < 0 ||
        json_object_get_uint64(value) > max)
        return fail(err, EINVAL, "\"%s\" must be a whole number from 0 to %llu", key,
                    (unsigned long long)max);
    *out = json_object_get_uint64(value);
    return 0;
}

static int read_choice(json_object *object, const char *key, const char *const *choices,
                       sbx_error **err)
{
    const char *word = json_text(json_member(object, key)), *nearest = NULL;
    if (!word)
        return fail(err, EINVAL, "\"%s\" is missing or not a string (such as \"%s\")", key,
                    choices[0]);
    int choice = index_of(choices, word);
    if (choice >= 0)
        return choice;
    for (size_t i = 0; choices[i]; i++)
        text_nearest(word, choices[i], &nearest);
    return fail(err, EINVAL, "unknown %s \"%s\" (did you mean \"%s\"?)", key, word, nearest);
}

/* Podman's profiles name the errno; a number beside the name wins. */
static int read_errno_name(json_object *object, const char *key, uint64_t *code, sbx_error **err)
{
    json_object *value = json_member(object, key);
    for (int number = 1; value && number < 256; number++)
        if (equal(strerrorname_np(number), json_text(value))) {
            *code = (uint64_t)number;
            return 0;
        }
    return value ? fail(err, EINVAL, "\"%s\" must name an error, such as \"EPERM\"", key) : 0;
}

/* `keys` are those of the action, its errno's number and its errno's name. */
static int read_action(const struct reader *reader, json_object *object, const char *const *keys,
                       uint32_t *action, sbx_error **err)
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
    int choice = read_choice(object, keys[0], names, err);
    if (choice < 0 || read_errno_name(object, keys[2], &code, err) < 0 ||
        read_number(object, keys[1], ERRNO_MAX, &code, err) < 0)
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

static int read_abis(const struct reader *reader, json_object *root, sbx_error **err)
{
    strings names = {0};
    json_object *map;
    if (json_strings(reader->arena, root, "architectures", &names, err) < 0 ||
        read_list(root, "archMap", &map, err) < 0)
        return -1;
    if (names.count && json_length(map))
        return fail(err, EINVAL, "use either \"architectures\" or \"archMap\", not both");
    each_json (entry, map) {
        if (json_check_keys(entry, WORDS("architecture", "subArchitectures"), err) < 0)
            return fail_context(err, "archMap");
        if (equal(json_text(json_member(entry, "architecture")), abis[0].name) &&
            json_strings(reader->arena, entry, "subArchitectures", &names, err) < 0)
            return -1;
    }
    each (name, names)
        if (!after(*name, "SCMP_ARCH_"))
            return fail(err, EINVAL, "unknown architecture \"%s\" (such as \"%s\")", *name,
                        abis[0].name);
    for (size_t i = 0; i < abi_count; i++)
        reader->profile->covers[i] = i == 0 || strings_have(&names, abis[i].name);
    return 0;
}

/*
 * Counts the tests of an "includes" or "excludes" object that hold here and that do not.
 * A command has no capability, so a test for one never holds.
 */
static int read_tests(const struct reader *reader, json_object *rule, const char *key, int *holding,
                      int *failing, sbx_error **err)
{
    json_object *tests = json_member(rule, key);
    strings capabilities = {0}, machines = {0};
    if (!tests)
        return 0;
    if (json_check_keys(tests, WORDS("caps", "arches", "minKernel"), err) < 0 ||
        json_strings(reader->arena, tests, "caps", &capabilities, err) < 0 ||
        json_strings(reader->arena, tests, "arches", &machines, err) < 0)
        return fail_context(err, "%s", key);
    *failing += capabilities.count > 0;
    if (machines.count)
        ++*(strings_have(&machines, native_machine) ? holding : failing);
    json_object *kernel = json_member(tests, "minKernel");
    if (kernel) {
        unsigned needed = json_text(kernel) ? kernel_number(json_text(kernel)) : 0;
        if (!needed)
            return fail(err, EINVAL, "%s: \"minKernel\" must be a string such as \"4.8\"", key);
        ++*(reader->options.kernel >= needed ? holding : failing);
    }
    return 0;
}

static int read_condition(json_object *object, struct condition *condition, sbx_error **err)
{
    static const char *const names[] = {"SCMP_CMP_NE",        "SCMP_CMP_LT", "SCMP_CMP_LE",
                                        "SCMP_CMP_EQ",        "SCMP_CMP_GE", "SCMP_CMP_GT",
                                        "SCMP_CMP_MASKED_EQ", NULL};
    uint64_t index = 0, first = 0, second = 0;
    if (json_check_keys(object, WORDS("index", "value", "valueTwo", "op"), err) < 0 ||
        read_number(object, "index", ARGUMENT_COUNT - 1, &index, err) < 0 ||
        read_number(object, "value", UINT64_MAX, &first, err) < 0 ||
        read_number(object, "valueTwo", UINT64_MAX, &second, err) < 0)
        return -1;
    int choice = read_choice(object, "op", names, err);
    if (choice < 0)
        return -1;
    bool masked = choice == CMP_MASKED_EQ;
    *condition = (struct condition){(unsigned)index, (enum comparison)choice,
                                    masked ? second & first : first, masked ? first : UINT64_MAX};
    return 0;
}

static bool lets_through(uint32_t action)
{
    return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG ||
           action == SECCOMP_RET_USER_NOTIF;
}

/* socketcall and ipc hide their arguments, so a call that is ever refused is refused there. */
static void close_multiplexer(const struct reader *reader, const struct rule *rule)
{
    uint32_t selector;
    struct rule closing = {syscall_multiplexer(rule->syscall->name, &selector), rule->action, {0}};
    if (!closing.syscall || lets_through(rule->action))
        return;
    *vec_push(reader->arena, &closing.conditions) =
        (struct condition){0, CMP_MASKED_EQ, selector, 0xffff};
    *vec_push(reader->arena, &reader->profile->rules) = closing;
}

static void add_rule(const struct reader *reader, struct rule rule)
{
    unsigned seen = 0;
    bool repeats = false;
    each (condition, rule.conditions) {
        repeats |= seen >> condition->index & 1;
        seen |= 1U << condition->index;
    }
    /* As in runc, conditions that share an argument are alternatives. */
    for (size_t i = 0; i < (repeats ? rule.conditions.count : 1); i++) {
        struct rule *added = vec_push(reader->arena, &reader->profile->rules);
        *added = rule;
        if (repeats) {
            added->conditions.items += i;
            added->conditions.count = 1;
        }
    }
    close_multiplexer(reader, &rule);
}

static int read_names(const struct reader *reader, json_object *object, strings *names,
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

static int read_rule(const struct reader *reader, json_object *object, sbx_error **err)
{
    struct rule rule = {0};
    strings names = {0};
    json_object *arguments;
    int unmet = 0, excluded = 0, ignored = 0;
    if (json_check_keys(object,
                        WORDS("names", "name", "action", "errnoRet", "errno", "args", "comment",
                              "includes", "excludes"),
                        err) < 0 ||
        read_names(reader, object, &names, err) < 0 ||
        read_action(reader, object, WORDS("action", "errnoRet", "errno"), &rule.action, err) < 0 ||
        read_tests(reader, object, "includes", &ignored, &unmet, err) < 0 ||
        read_tests(reader, object, "excludes", &excluded, &ignored, err) < 0 ||
        read_list(object, "args", &arguments, err) < 0)
        return -1;
    each_json (argument, arguments)
        if (read_condition(argument, vec_push(reader->arena, &rule.conditions), err) < 0)
            return fail_context(err, "args[%zu]", argument_at);
    if (unmet || excluded)
        return 0;
    each (name, names) {
        rule.syscall = syscall_find(*name);
        if (rule.syscall)
            add_rule(reader, rule);
        else if (!lets_through(rule.action))
            return refuse_unknown(*name, err);
    }
    return 0;
}

int profile_parse(struct arena *arena, const char *text, struct profile_options options,
                  struct profile *profile, sbx_error **err)
{
    struct reader reader = {arena, options, profile};
    json_object *rules;
    cleanup_json json_object *root = json_parse(text, err);
    *profile = (struct profile){0};
    if (!root ||
        json_check_keys(root,
                        WORDS("defaultAction", "defaultErrnoRet", "defaultErrno", "syscalls",
                              "architectures", "archMap", "flags", "comment", "listenerPath",
                              "listenerMetadata"),
                        err) < 0 ||
        read_action(&reader, root, WORDS("defaultAction", "defaultErrnoRet", "defaultErrno"),
                    &profile->default_action, err) < 0 ||
        read_abis(&reader, root, err) < 0 || read_list(root, "syscalls", &rules, err) < 0)
        return -1;
    const char *listener = json_text(json_member(root, "listenerPath"));
    if (listener && *listener)
        return fail(err, ENOTSUP,
                    "\"listenerPath\" is not supported: sbx is the filter's only "
                    "listener (remove the key)");
    each_json (rule, rules)
        if (read_rule(&reader, rule, err) < 0)
            return fail_context(err, "syscalls[%zu]", rule_at);
    return arena->failed ? fail_memory(err) : 0;
}
