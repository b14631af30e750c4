/* Policies through the public API: options, command lines, files, sizes and durations. */
#include "running.h"

static void policy_cleanup(sbx_policy **policy)
{
    sbx_policy_free(*policy);
}

#define scoped_policy __attribute__((cleanup(policy_cleanup))) sbx_policy *

static void set(sbx_policy *policy, const char *option, const char *value)
{
    scoped_error error = NULL;
    expect(sbx_policy_set(policy, option, value, &error) == 0, "%s", sbx_error_message(error));
}

/* Returns the index at which the options end, or -1. */
static int parse(sbx_policy *policy, const char *const words[], sbx_error **error)
{
    int count = 0;
    int index = 0;
    while (words[count])
        count++;
    for (;;) {
        int taken = sbx_policy_parse_argument(policy, count, (char *const *)words, &index, error);
        if (taken < 0)
            return -1;
        if (taken == 0)
            return index;
    }
}

TEST(a_flag_outranks_a_file_which_outranks_the_preset)
{
    scoped_policy policy = sbx_policy_new();
    enter_scratch_folder();
    put_file("policy.json", "{\"version\": 1, \"memory\": \"1g\", \"pids-limit\": 7}");
    ck_assert_str_eq(sbx_policy_get(policy, "memory"), "512m");
    set(policy, "preset", "build");
    ck_assert_str_eq(sbx_policy_get(policy, "memory"), "2g");
    set(policy, "pids-limit", "9");
    set(policy, "policy", "policy.json");
    ck_assert_str_eq(sbx_policy_get(policy, "memory"), "1g");
    ck_assert_str_eq(sbx_policy_get(policy, "pids-limit"), "9");
    ck_assert_ptr_null(sbx_policy_get(policy, "workspace"));
    ck_assert_ptr_null(sbx_policy_get(policy, "no-such-option"));
}

TEST(a_refused_value_or_file_leaves_the_policy_as_it_was)
{
    scoped_policy policy = sbx_policy_new();
    scoped_error error = NULL;
    enter_scratch_folder();
    put_file("policy.json", "{\"version\": 1, \"memory\": \"1g\", \"tty\": 1}");
    ck_assert_int_eq(sbx_policy_set(policy, "memory", "12", &error), -1);
    expect_error(error, EINVAL, "bad --memory '12': the least is 4m");
    ck_assert_int_eq(sbx_policy_set(policy, "policy", "policy.json", &error), -1);
    expect_error(error, EINVAL, "policy.json: \"tty\" must be true or false");
    ck_assert_str_eq(sbx_policy_get(policy, "memory"), "512m");
    ck_assert_ptr_null(sbx_policy_get(policy, "policy"));
}

TEST(an_error_does_not_repeat_a_variables_value)
{
    scoped_policy policy = sbx_policy_new();
    scoped_error error = NULL;
    ck_assert_int_eq(sbx_policy_set(policy, "env", "A B=secret", &error), -1);
    expect_error(error, EINVAL, "bad --env 'A B': ");
    ck_assert_ptr_null(strstr(sbx_error_message(error), "secret"));
}

TEST(a_relative_path_starts_at_the_current_directory_or_the_home)
{
    scoped_policy policy = sbx_policy_new();
    ck_assert_int_eq(chdir("/"), 0);
    ck_assert_int_eq(setenv("HOME", "/nonexistent/home", 1), 0);
    set(policy, "workspace", "./project:ro");
    set(policy, "volume", "~:/home");
    set(policy, "hide", "*.key");
    set(policy, "security-opt", "seccomp=profile.json");
    ck_assert_str_eq(sbx_policy_get(policy, "workspace"), "/project:ro");
    ck_assert_str_eq(sbx_policy_get(policy, "volume"), "/nonexistent/home:/home");
    ck_assert_str_eq(sbx_policy_get(policy, "hide"), "*.key");
    ck_assert_str_eq(sbx_policy_get(policy, "security-opt"), "seccomp=/profile.json");
}

TEST(a_printed_policy_reads_back_as_itself)
{
    scoped_policy policy = sbx_policy_new();
    scoped_policy copy = sbx_policy_new();
    enter_scratch_folder();
    set(policy, "env", "A=old");
    set(policy, "env", "A=new");
    set(policy, "tty", NULL);
    cleanup_free char *text = sbx_policy_to_json(policy);
    expect_contains(text, "A=new");
    ck_assert_ptr_null(strstr(text, "A=old"));
    put_file("policy.json", text);
    set(copy, "policy", "policy.json");
    cleanup_free char *again = sbx_policy_to_json(copy);
    ck_assert_str_eq(again, text);
}

TEST(a_command_line_takes_each_of_dockers_spellings)
{
    scoped_policy policy = sbx_policy_new();
    const char *const *words =
        WORDS("--cpus", "2", "--net=host", "-itm1g", "-w=/tmp", "-e", "A=1", "ls", "-l");
    ck_assert_int_eq(parse(policy, words, NULL), 7);
    ck_assert_str_eq(sbx_policy_get(policy, "cpus"), "2");
    ck_assert_str_eq(sbx_policy_get(policy, "network"), "host");
    ck_assert_str_eq(sbx_policy_get(policy, "tty"), "true");
    ck_assert_str_eq(sbx_policy_get(policy, "memory"), "1g");
    ck_assert_str_eq(sbx_policy_get(policy, "workdir"), "/tmp");
    ck_assert_str_eq(sbx_policy_get(policy, "env"), "A=1");
}

TEST(the_options_end_after_two_dashes_or_before_one)
{
    scoped_policy policy = sbx_policy_new();
    ck_assert_int_eq(parse(policy, WORDS("--rm", "--", "--tty"), NULL), 2);
    ck_assert_int_eq(parse(policy, WORDS("-", "--tty"), NULL), 0);
    ck_assert_int_eq(parse(policy, WORDS("--rm"), NULL), 1);
    ck_assert_ptr_null(sbx_policy_get(policy, "tty"));
}

TEST(a_bad_command_line_is_refused_with_advice)
{
    static const struct {
        const char *word;
        int code;
        const char *message;
    } cases[] = {
        {"--memroy=1g", EINVAL, "unknown option '--memroy' (did you mean '--memory'?)"},
        {"--memory", EINVAL, "--memory needs a value: SIZE"},
        {"-Z", EINVAL, "unknown option '-Z' (see --help)"},
        {"--privileged", ENOTSUP, "Docker's --privileged is not supported ("},
        {"--preset=fast", EINVAL, "expected default, build or strict"},
        {"--workspace=:ro", EINVAL, "the value is empty"},
        {"--ulimit=nofile=2:1", EINVAL, "with SOFT at most HARD"},
        {"--publish=80:0", EINVAL, "expected [ADDR:]HOST-PORT:PORT"},
        {"--rm=false", EINVAL, "always in force"},
    };
    scoped_policy policy = sbx_policy_new();
    for (size_t i = 0; i < COUNT(cases); i++) {
        scoped_error error = NULL;
        ck_assert_int_eq(parse(policy, WORDS(cases[i].word), &error), -1);
        expect_error(error, cases[i].code, cases[i].message);
    }
}

TEST(the_help_lists_only_options_that_exist)
{
    scoped_policy policy = sbx_policy_new();
    cleanup_free char *help = sbx_policy_help();
    expect_contains(help, "  -m, --memory SIZE ");
    expect_contains(help, "      --cap-drop ALL ");
    char *rest = NULL;
    for (char *line = strtok_r(help, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        scoped_error error = NULL;
        char name[32];
        ck_assert_int_eq(sscanf(strstr(line, "--"), "--%31s", name), 1);
        ck_assert_int_eq(sbx_policy_set(policy, name, "", &error), -1);
        expect_error(error, EINVAL, "the value is empty");
    }
}

TEST(a_size_counts_in_powers_of_two)
{
    uint64_t bytes = 0;
    ck_assert_int_eq(sbx_parse_size("512m", &bytes, NULL), 0);
    ck_assert_uint_eq(bytes, 512 * MIB);
    ck_assert_int_eq(sbx_parse_size("1.5g", &bytes, NULL), 0);
    ck_assert_uint_eq(bytes, 1536 * MIB);
    ck_assert_int_eq(sbx_parse_size("100", &bytes, NULL), 0);
    ck_assert_uint_eq(bytes, 100);
    for (const char *const *bad = WORDS("", "-1", "1x", "99999999999999999999g"); *bad; bad++) {
        scoped_error error = NULL;
        ck_assert_int_eq(sbx_parse_size(*bad, &bytes, &error), -1);
        expect_error(error, EINVAL, "expected a size such as");
    }
}

TEST(a_duration_counts_in_microseconds)
{
    uint64_t microseconds = 0;
    ck_assert_int_eq(sbx_parse_duration("15", &microseconds, NULL), 0);
    ck_assert_uint_eq(microseconds, 15000000);
    ck_assert_int_eq(sbx_parse_duration("500ms", &microseconds, NULL), 0);
    ck_assert_uint_eq(microseconds, 500000);
    ck_assert_int_eq(sbx_parse_duration("1.5m", &microseconds, NULL), 0);
    ck_assert_uint_eq(microseconds, 90000000);
    for (const char *const *bad = WORDS("", "-1", "soon", "99999999999999999999m"); *bad; bad++) {
        scoped_error error = NULL;
        ck_assert_int_eq(sbx_parse_duration(*bad, &microseconds, &error), -1);
        expect_error(error, EINVAL, "expected a duration such as");
    }
}
