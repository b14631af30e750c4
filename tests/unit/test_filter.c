/* Compiled filters against a plain reading of their profiles. */
#include "caller/filter/compile.h"
#include "caller/filter/filter.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "unit.h"

#include <seccomp.h>

static const uint64_t edges[] = {
    0, 1, 2, 10, 16, 38, 40, 0x5412, 0x10000000, 0xffffffff, 0x100000000, 0x100000002, UINT64_MAX};

static bool holds(json_object *test, const char *name, bool narrow, const struct seccomp_data *call)
{
    unsigned index = (unsigned)json_object_get_int(json_member(test, "index"));
    uint64_t width = narrow || syscall_argument_is_int(name, index) ? UINT32_MAX : UINT64_MAX;
    uint64_t given = call->args[index] & width,
             value = json_object_get_uint64(json_member(test, "value")) & width;
    bool answers[] = {
        given != value, given<value, given <= value, given == value, given >= value, given> value,
        (given & value) == (json_object_get_uint64(json_member(test, "valueTwo")) & value)};
    return answers[index_of(WORDS("NE", "LT", "LE", "EQ", "GE", "GT", "MASKED_EQ"),
                            json_text(json_member(test, "op")) + 9)];
}

static bool names(json_object *list, const char *name)
{
    each_json (item, list)
        if (equal(json_text(item), name))
            return true;
    return false;
}

static uint32_t action_of(json_object *holder, const char *key, const char *errno_key)
{
    static const uint32_t values[] = {SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO,
                                      SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_TRAP, SECCOMP_RET_LOG};
    uint32_t action = values[index_of(WORDS("ALLOW", "ERRNO", "KILL_PROCESS", "TRAP", "LOG"),
                                      json_text(json_member(holder, key)) + 9)];
    json_object *code = json_member(holder, errno_key);
    return action | (action != SECCOMP_RET_ERRNO ? 0
                     : code                      ? (uint32_t)json_object_get_int(code)
                                                 : EPERM);
}

static bool matches(json_object *rule, const char *name, bool narrow,
                    const struct seccomp_data *call)
{
    json_object *includes = json_member(rule, "includes"),
                *arches = json_member(includes, "arches");
    if (json_member(includes, "caps") || (arches && !names(arches, native_machine)) ||
        names(json_member(json_member(rule, "excludes"), "arches"), native_machine) ||
        !names(json_member(rule, "names"), name))
        return false;
    bool all = true, any = false, repeats = false;
    unsigned seen = 0;
    each_json (test, json_member(rule, "args")) {
        unsigned bit = 1U << json_object_get_int(json_member(test, "index"));
        repeats |= (seen & bit) != 0;
        seen |= bit;
        all &= holds(test, name, narrow, call);
        any |= holds(test, name, narrow, call);
    }
    return repeats ? any : all;
}

static uint32_t plain_reading(json_object *profile, const char *name, size_t abi,
                              const struct seccomp_data *call)
{
    bool covered = abi == 0 || names(json_member(profile, "architectures"), abis[abi].name),
         found = false;
    each_json (entry, json_member(profile, "archMap"))
        covered |= names(json_member(entry, "subArchitectures"), abis[abi].name);
    uint32_t verdict = action_of(profile, "defaultAction", "defaultErrnoRet");
    each_json (rule, json_member(profile, "syscalls")) {
        if (!name || !matches(rule, name, abis[abi].narrow, call))
            continue;
        uint32_t action = action_of(rule, "action", "errnoRet");
        if (!found || (int32_t)(action & SECCOMP_RET_ACTION_FULL) <
                          (int32_t)(verdict & SECCOMP_RET_ACTION_FULL))
            verdict = action;
        found = true;
    }
    return covered ? verdict : SECCOMP_RET_ERRNO | ENOSYS;
}

static void check_agreement(const char *text, const program *built_in, int rounds)
{
    cleanup_arena struct arena arena = {0};
    cleanup_error sbx_error *error = NULL;
    cleanup_json json_object *json = json_parse(text, NULL);
    struct profile profile;
    program filter = {0};
    expect(profile_parse(&arena, text, (struct profile_options){.kernel = 6001}, &profile,
                         &error) == 0 &&
               profile_compile(&arena, &profile, &filter, &error) == 0,
           "%s", error_message(error));
    for (size_t abi = 0; abi < abi_count; abi++)
        for (int number = 0; number < 600; number++) {
            struct seccomp_data call = {.nr = (int)abis[abi].first + number,
                                        .arch = abis[abi].audit};
            const char *name = syscall_name(call.arch, call.nr);
            for (int round = 0; round < rounds && !equal(name, "socketcall") && !equal(name, "ipc");
                 round++) {
                for (size_t i = 0; i < COUNT(call.args); i++)
                    call.args[i] = edges[chance(COUNT(edges))] + chance(3) / 2;
                expect(program_run(built_in ? built_in : &filter, &call) ==
                           plain_reading(json, name, abi, &call),
                       "%s call %d", abis[abi].name, number);
            }
        }
}

TEST(built_in_filters_agree_with_their_profiles)
{
    for (const char *const *name = WORDS("default", "strict"); *name; name++) {
        cleanup_buf struct buf text = {0};
        char path[PATH_MAX];
        program filter = filter_builtin(*name);
        snprintf(path, sizeof path, SOURCE_DIR "/seccomp-profiles/%s.json", *name);
        ck_assert_int_eq(text_load(path, &text, NULL), 0);
        check_agreement(text.data, &filter, 20);
    }
}

static void add_random_rule(struct buf *text)
{
    static const char *const actions[] = {"ALLOW", "ERRNO", "KILL_PROCESS", "TRAP", "LOG"};
    static const char *const tests[] = {"NE", "LT", "LE", "EQ", "GE", "GT", "MASKED_EQ"};
    buf_printf(
        text,
        "{\"action\": \"SCMP_ACT_%s\", \"errnoRet\": %d, \"names\": [\"%s\", \"%s\"], \"args\": [",
        actions[chance(5)], (int)chance(4), syscalls[chance(syscall_count)].name,
        syscalls[chance(40)].name);
    for (uint64_t left = chance(4); left; left--)
        buf_printf(
            text, "{\"index\": %d, \"op\": \"SCMP_CMP_%s\", \"value\": %llu, \"valueTwo\": %llu}%s",
            (int)chance(6), tests[chance(7)], (unsigned long long)edges[chance(COUNT(edges))],
            (unsigned long long)edges[chance(COUNT(edges))], left > 1 ? "," : "");
    buf_puts(text, "]}");
}

TEST(random_profiles_agree_with_a_plain_reading)
{
    for (int round = 0; round < 30; round++) {
        cleanup_buf struct buf text = {0};
        buf_printf(&text,
                   "{\"defaultAction\": \"SCMP_ACT_%s\", \"architectures\": [\"%s\", \"%s\"], "
                   "\"syscalls\": [",
                   round % 2 ? "ALLOW" : "ERRNO", abis[chance(abi_count)].name,
                   abis[chance(abi_count)].name);
        for (uint64_t left = 1 + chance(90); left; left--) {
            add_random_rule(&text);
            buf_puts(&text, left > 1 ? "," : "]}");
        }
        check_agreement(text.data, NULL, 6);
    }
}

TEST(a_refused_socket_call_is_refused_through_socketcall_too)
{
    program filter = filter_builtin("pairs-only");
    for (size_t abi = 0; abi < abi_count; abi++) {
        struct seccomp_data call = {
            .nr = syscall_find("socketcall")->numbers[abi], .arch = abis[abi].audit, .args = {1}};
        ck_assert(call.nr == NO_SYSCALL ||
                  program_run(&filter, &call) == (SECCOMP_RET_ERRNO | EPERM));
    }
    ck_assert_int_eq(syscall_find("openat")->numbers[0], seccomp_syscall_resolve_name("openat"));
}

static int parse_denial_of(struct arena *arena, const char *name, struct profile *profile)
{
    const char *text = arena_printf(arena,
                                    "{\"defaultAction\": \"SCMP_ACT_ALLOW\", \"syscalls\": "
                                    "[{\"action\": \"SCMP_ACT_ERRNO\", \"names\": [\"%s\"]}]}",
                                    name);
    return profile_parse(arena, text, (struct profile_options){0}, profile, NULL);
}

TEST(a_profile_may_deny_a_call_of_any_machine_but_not_a_misspelled_one)
{
    cleanup_arena struct arena arena = {0};
    struct profile profile;
    for (const char *const *name =
             WORDS("swapcontext", "s390_runtime_instr", "riscv_flush_icache", "sysmips", "spu_run");
         *name; name++) {
        ck_assert_msg(parse_denial_of(&arena, *name, &profile) == 0, "%s", *name);
        for (size_t abi = 0; abi < abi_count; abi++)
            ck_assert_int_eq(profile.rules.items[0].syscall->numbers[abi], NO_SYSCALL);
    }
    ck_assert_int_lt(parse_denial_of(&arena, "swapcontex", &profile), 0);
}

TEST(a_damaged_profile_is_compiled_or_explained)
{
    cleanup_buf struct buf text = {0};
    ck_assert_int_eq(text_load(SOURCE_DIR "/seccomp-profiles/parts/no-setuid.json", &text, NULL),
                     0);
    for (int round = 0; round < 1500; round++) {
        cleanup_arena struct arena arena = {0};
        cleanup_error sbx_error *error = NULL;
        cleanup_free char *damaged = mutate(text.data, &(size_t){text.length});
        struct profile profile;
        program filter;
        expect(
            (profile_parse(&arena, damaged, (struct profile_options){0}, &profile, &error) == 0 &&
             profile_compile(&arena, &profile, &filter, &error) == 0) ||
                *error_message(error),
            "%s", damaged);
    }
}
