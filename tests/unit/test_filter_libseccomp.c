/* sbx's filter compiler against libseccomp. reference_filter.c names the intended differences. */
#include "caller/filter/compile.h"
#include "caller/filter/filter.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "reference_filter.h"
#include "unit.h"

#include <glob.h>
#include <inttypes.h>
#include <seccomp.h>

static program compile(struct arena *arena, const char *text)
{
    cleanup_error sbx_error *error = NULL;
    struct profile_options options = {.kernel =
                                          REFERENCE_KERNEL_MAJOR * 1000 + REFERENCE_KERNEL_MINOR};
    struct profile profile;
    program filter;
    expect(profile_parse(arena, text, options, &profile, &error) == 0, "%s", error_message(error));
    expect(profile_compile(arena, &profile, &filter, &error) == 0, "%s", error_message(error));
    return filter;
}

static void expect_agreement(const char *label, const char *text, program filter,
                             enum reference_form form)
{
    struct reference *reference = reference_new(text, form);
    const char *difference = reference_find_difference(reference, filter.items, filter.count);
    expect(!difference, "%s: %s", label, difference);
    reference_free(reference);
}

TEST(built_in_filters_agree_with_libseccomp)
{
    cleanup_arena struct arena arena = {0};
    glob_t found;
    ck_assert_int_eq(glob(SOURCE_DIR "/seccomp-profiles/{,parts/}*.json", GLOB_BRACE, NULL, &found),
                     0);
    ck_assert_uint_ge(found.gl_pathc, 8);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        cleanup_buf struct buf text = {0};
        const char *file = strrchr(found.gl_pathv[i], '/') + 1;
        program filter = filter_builtin(arena_slice(&arena, file, strcspn(file, ".")));
        ck_assert_int_eq(file_read(AT_FDCWD, found.gl_pathv[i], &text, MIB), 0);
        expect_agreement(file, text.data, filter, REFERENCE_STACKED);
        if (!equal(file, "default.json"))
            expect_agreement(file, text.data, filter, REFERENCE_WHOLE);
    }
    globfree(&found);
}

TEST(the_filters_of_sbxs_own_processes_agree_with_libseccomp)
{
    cleanup_arena struct arena arena = {0};
    glob_t found;
    ck_assert_int_eq(glob(SOURCE_DIR "/seccomp-profiles/own/*.json", 0, NULL, &found), 0);
    ck_assert_uint_ge(found.gl_pathc, 4);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        cleanup_buf struct buf text = {0};
        const char *path = found.gl_pathv[i];
        ck_assert_int_eq(file_read(AT_FDCWD, path, &text, MIB), 0);
        program filter = compile(&arena, text.data);
        expect_agreement(path, text.data, filter, REFERENCE_STACKED);
        expect_agreement(path, text.data, filter, REFERENCE_WHOLE);
    }
    globfree(&found);
}

/* With x86, libseccomp refuses the whole profile: its rules for socket collide in socketcall. */
TEST(the_default_profile_for_the_native_abi_agrees_with_one_filter_of_libseccomp)
{
    cleanup_arena struct arena arena = {0};
    cleanup_json json_object *profile =
        json_load(SOURCE_DIR "/seccomp-profiles/default.json", NULL);
    ck_assert_ptr_nonnull(profile);
    json_object_object_del(profile, "archMap");
    cleanup_free char *text = json_print(profile, false);
    expect_agreement("default", text, compile(&arena, text), REFERENCE_WHOLE);
}

TEST(dockers_profile_agrees_with_libseccomp)
{
    static const char path[] = SOURCE_DIR "/../shared/seccomp/docker-default.json";
    cleanup_arena struct arena arena = {0};
    cleanup_buf struct buf text = {0};
    if (file_read(AT_FDCWD, path, &text, MIB) < 0) {
        fprintf(stderr, "skipped: the third-party file %s is not beside the checkout\n", path);
        return;
    }
    program filter = compile(&arena, text.data);
    expect_agreement("stacked", text.data, filter, REFERENCE_STACKED);
    expect_agreement("whole", text.data, filter, REFERENCE_WHOLE);
}

static const char *any_of(const char *const *words)
{
    size_t count = 0;
    while (words[count])
        count++;
    return words[chance(count)];
}

static const char *random_action(void)
{
    return any_of(WORDS("ALLOW", "ALLOW", "ERRNO", "ERRNO", "KILL", "KILL_THREAD", "KILL_PROCESS",
                        "TRAP", "TRACE", "LOG"));
}

/* Each half is often at an edge of its own, since the halves are compared one after the other. */
static uint64_t random_value(void)
{
    const uint64_t halves[] = {0, 0, 1, 2, 0x7fffffff, 0x80000000, 0xffffffff, chance(UINT32_MAX)};
    uint64_t high = halves[chance(COUNT(halves))];
    return high << 32 | halves[chance(COUNT(halves))];
}

static void add_random_conditions(struct buf *text, bool may_repeat)
{
    uint64_t position = chance(6);
    for (uint64_t left = chance(4); left > 0; left--) {
        const char *comparison = any_of(WORDS("NE", "LT", "LE", "EQ", "GE", "GT", "MASKED_EQ"));
        buf_printf(text, "{\"index\": %" PRIu64 ", \"op\": \"SCMP_CMP_%s\"", position, comparison);
        buf_printf(text, ", \"value\": %" PRIu64, random_value());
        buf_printf(text, ", \"valueTwo\": %" PRIu64 "}", random_value());
        if (left > 1)
            buf_puts(text, ",");
        position = may_repeat ? chance(6) : (position + 1) % 6;
    }
}

/* A name from libseccomp's own table, or NULL. */
static const char *random_name(struct arena *arena, uint64_t numbers)
{
    cleanup_free char *name =
        seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, (int)chance(numbers));
    return arena_copy(arena, name);
}

/* For the whole form no two rules share a syscall. For the stacked form many do. */
static void add_random_rules(struct buf *text, enum reference_form form)
{
    cleanup_arena struct arena arena = {0};
    strings used = {0};
    for (uint64_t left = 1 + chance(70); left > 0; left--) {
        const char *name = random_name(&arena, left % 2 ? 451 : 20);
        if (!name)
            continue;
        if (form == REFERENCE_WHOLE && strings_have(&used, name))
            continue;
        if (used.count > 0)
            buf_puts(text, ",");
        strings_add(&arena, &used, name);
        buf_printf(text, "{\"names\": [\"%s\"], \"action\": \"SCMP_ACT_%s\"", name,
                   random_action());
        buf_printf(text, ", \"errnoRet\": %" PRIu64 ", \"args\": [", chance(4));
        add_random_conditions(text, form == REFERENCE_STACKED);
        buf_puts(text, "]}");
    }
}

static void check_random_profiles(enum reference_form form)
{
    int rounds = getenv("SBX_FULL_SIZE") ? 200 : 12;
    for (int round = 0; round < rounds; round++) {
        cleanup_arena struct arena arena = {0};
        cleanup_buf struct buf text = {0};
        buf_printf(&text, "{\"defaultAction\": \"SCMP_ACT_%s\"", random_action());
        buf_printf(&text, ", \"architectures\": [\"SCMP_ARCH_%s\"", any_of(WORDS("X86", "ARM")));
        buf_printf(&text, ", \"SCMP_ARCH_%s\"], \"syscalls\": [", any_of(WORDS("X86", "X32")));
        add_random_rules(&text, form);
        buf_puts(&text, "]}");
        expect_agreement(arena_printf(&arena, "profile %d", round), text.data,
                         compile(&arena, text.data), form);
    }
}

TEST(random_profiles_agree_with_libseccomp)
{
    check_random_profiles(REFERENCE_WHOLE);
}

TEST(random_profiles_with_overlapping_rules_agree_with_a_stack_of_libseccomps_filters)
{
    check_random_profiles(REFERENCE_STACKED);
}

TEST(the_comparison_with_libseccomp_notices_a_change_to_any_instruction)
{
    static const char text[] =
        "{\"defaultAction\": \"SCMP_ACT_ERRNO\", \"architectures\": "
        "[\"SCMP_ARCH_X86\", \"SCMP_ARCH_X32\", \"SCMP_ARCH_ARM\"], \"syscalls\": ["
        "{\"names\": [\"read\", \"write\", \"getpid\"], \"action\": \"SCMP_ACT_ALLOW\"},"
        "{\"names\": [\"mmap\"], \"action\": \"SCMP_ACT_TRAP\", \"args\": ["
        "{\"index\": 1, \"op\": \"SCMP_CMP_GT\", \"value\": 8589934600},"
        "{\"index\": 2, \"op\": \"SCMP_CMP_MASKED_EQ\", \"value\": 6, \"valueTwo\": 4}]}]}";
    cleanup_arena struct arena arena = {0};
    program filter = compile(&arena, text);
    struct reference *reference = reference_new(text, REFERENCE_WHOLE);
    ck_assert_ptr_null(reference_find_difference(reference, filter.items, filter.count));
    each (step, filter) {
        step->k ^= 1;
        expect(reference_find_difference(reference, filter.items, filter.count),
               "instruction %td: %#x %#x", step - filter.items, step->code, step->k);
        step->k ^= 1;
    }
    reference_free(reference);
}
